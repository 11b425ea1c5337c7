// Each gives the same result under Vitest, in a simulation and on real threads.
import { deepStrictEqual } from 'node:assert';
import { basename } from 'node:path';
import { tokenizer } from 'acorn';
import { chan, go, isolate, parallelMap, perThread, sleep, spawn } from 'heddle';
import { startServer, Table } from 'heddle/otp';
import { simulate } from 'heddle/testing';
import { findUser } from './db.ts';

const seen: number[] = [];
let hits = 0;
const hit = () => ++hits;
const encoder = perThread(() => new TextEncoder());
const failure = async (run: () => unknown) => {
  try {
    return ['no error', await run()];
  } catch (error) {
    return [error.name, error.reason ?? error.message.replace(/\(at .*\//, '(at ')];
  }
};

class Counter {
  #total = 0;
  add(n: number) {
    this.#total += n;
    return this.#total;
  }
}

const scenarios = {
  async captures() {
    const list = [1];
    const length = await isolate(() => (list.includes(1) ? list.push(2) : 0));
    return [length, list];
  },
  async moduleData() {
    seen.push(1);
    const copy = isolate(async () => {
      await sleep(5);
      return [seen.length, hits, await isolate(() => seen.length)];
    });
    seen.push(2);
    hit();
    return [await copy, [...seen]];
  },
  async messages() {
    const sent = { n: 1 };
    const pid = spawn(async (me) => {
      const message = await me.receive();
      message.n++;
      return message;
    });
    pid.send(sent);
    return [await pid.join(), sent];
  },
  writtenData: () => failure(() => isolate(() => hit())),
  assignedCapture() {
    let total = 0;
    return failure(() => isolate(() => total++));
  },
  uncopyable() {
    const promise = Promise.resolve();
    return failure(() => isolate(() => promise.then(String)));
  },
  mainThreadOnly: () => failure(() => isolate(() => process.stdin.isTTY)),
  notParallel: () => failure(() => go(() => hit(), { parallel: true })),
  thrown: () => failure(() => isolate(() => findUser(3))),
  timeout: () =>
    failure(() =>
      isolate(
        () => {
          for (;;);
        },
        { timeout: 20 },
      ),
    ),
  kill() {
    const pid = spawn(() => {
      for (;;);
    });
    pid.kill();
    return failure(() => pid.join());
  },
  link: () =>
    failure(() =>
      isolate(async () => {
        spawn(() => sleep(60_000), { link: true }).kill();
        await sleep(60_000);
      }),
    ),
  callbackError: () =>
    failure(() =>
      isolate(async () => {
        setTimeout(() => {
          throw new RangeError('in a callback');
        });
        await sleep(60_000);
      }),
    ),
  rejection: () =>
    failure(() =>
      isolate(async () => {
        Promise.reject(new RangeError('not handled'));
        await sleep(60_000);
      }),
    ),
  async timersEnd() {
    const ticks = chan<number>(1000);
    await isolate(() => void setInterval(() => ticks.trySend(1), 1));
    const before = ticks.length;
    await sleep(20);
    return ticks.length - before;
  },
  packages: () => isolate(() => [basename('/a/b'), [...tokenizer('a + 1', { ecmaVersion: 2020 })].length]),
  perThread: () => isolate(() => encoder().encode('é').length),
  parallelMap: () => parallelMap([1, 2, 3], (n) => n * n),
  async table() {
    const table = new Table<string, number[]>();
    await isolate(() => void table.set('a', [1]));
    return table.get('a');
  },
  async server() {
    const counter = await startServer(() => new Counter());
    await counter.call.add(2);
    const total = await counter.call.add(3);
    await counter.stop();
    return total;
  },
  places: () =>
    Promise.all(
      [{ on: 'dirty-cpu' }, { on: 'dirty-io' }, { on: 'subprocess' }, { maxHeap: 2 ** 28 }].map((options) =>
        isolate(() => 1, options),
      ),
    ),
  dynamicImport: () => isolate(async () => (await import('./db.ts')).REGION),
};

export async function runScenarios() {
  const results = {};
  for (const [name, run] of Object.entries(scenarios)) {
    const result = await run();
    results[name] = result;
    hits = 0;
    seen.length = 0;
    if (name !== 'dynamicImport') deepStrictEqual(await simulate(run, { seed: 1 }), result, `${name}, simulated`);
  }
  return results;
}
