// Activities of the main program: on servers that live through the whole run, and on threads that get stuck or die.
import assert from 'node:assert/strict';
import { get } from 'node:http';
import { isolate, registered, scope, sleep, spawn, Table } from 'heddle';
import { dial, listen, serve } from 'heddle/net';
import { Refusal, serverNamed, serverPool, startServer, supervise } from 'heddle/otp';
import { type Dice, PLANNED, range, unlessInterrupted, work } from './dice.ts';

const HOST = '127.0.0.1';
const NAMES = ['north', 'south', 'east'];

class Calculator {
  #calls = 0;

  sum(turns: number) {
    return { sum: work(turns), calls: ++this.#calls };
  }

  refuse() {
    throw new Refusal(PLANNED);
  }
}

const hits = new Table();

async function respond(request, response) {
  const turns = Number(request.url.slice(1));
  hits.update('http', (count = 0) => count + 1);
  response.end(String(turns % 3 === 0 ? await isolate(() => work(turns)) : work(turns)));
}

async function echo(connection) {
  for await (const line of connection.lines()) await connection.write(`${work(Number(line))}\n`);
}

export async function startServices() {
  const child = (name: string) => ({ id: name, start: () => startServer(() => new Calculator(), { name }) });
  const supervisor = await supervise({
    strategy: 'rest_for_one',
    maxRestarts: 1e6,
    within: 100,
    children: NAMES.map(child),
  });
  const pool = await serverPool(() => new Calculator(), { idle: 20 });
  const web = await serve(() => respond, { port: 0, host: HOST });
  const tcp = await listen(echo, { port: 0, host: HOST });

  /** Its server may be killed under a call, and is restarted. */
  async function supervised(dice: Dice) {
    const [name, turns] = [dice.oneOf(NAMES), dice.below(50_000)];
    const { call } = serverNamed(name).withTimeout(Infinity);
    const answer = unlessInterrupted(() => call.sum(turns));
    if (dice.below(4) === 0) registered(dice.oneOf(NAMES))?.kill();
    assert.equal((await answer)?.sum ?? work(turns), work(turns));
    await assert.rejects(
      call.refuse(),
      (error) => error instanceof Refusal || ['killed', 'shutdown'].includes(error.reason),
    );
    assert.equal((await supervisor.children()).length, NAMES.length);
  }

  async function pooled(dice: Dice) {
    const { call } = pool.get(`key ${dice.below(50)}`).withTimeout(Infinity);
    const answers = await Promise.all(range(4).map((turns) => call.sum(turns)));
    assert.deepEqual(
      answers.map(({ sum }) => sum),
      range(4).map(work),
    );
  }

  /** Some clients hang up early. */
  async function http(dice: Dice) {
    const turns = dice.below(300_000);
    const signal = dice.below(4) === 0 ? AbortSignal.timeout(dice.below(3)) : undefined;
    try {
      const response = await new Promise((resolve, reject) =>
        get({ host: HOST, port: web.port, path: `/${turns}`, signal }, resolve).on('error', reject),
      );
      assert.equal((await response.toArray()).join(''), String(work(turns)));
    } catch (error) {
      if (!signal?.aborted || error instanceof assert.AssertionError) throw error;
    }
  }

  async function lines(dice: Dice) {
    const [{ port }, asked] = [tcp, range(1 + dice.below(10)).map(() => dice.below(20_000))];
    const talk = async () => {
      await using connection = await dial({ host: HOST, port });
      await connection.write(`${asked.join('\n')}\n`);
      await connection.closeWrite();
      const answers = [];
      for await (const line of connection.lines()) answers.push(Number(line));
      assert.deepEqual(answers, asked.map(work));
    };
    if (dice.below(4) === 0) await unlessInterrupted(() => scope(() => isolate(talk), { timeout: dice.below(3) }));
    else await isolate(talk);
  }

  async function stop() {
    await Promise.all([web.close(), tcp.close(), pool.stop(), supervisor.stop()]);
  }

  return { activities: { supervised, pooled, http, lines }, stop };
}

/** Its thread is handed off, its neighbours are rescued, and its code is terminated. */
export async function stuck(dice: Dice) {
  const pid = spawn(() => /^(a+)+$/.test(`${'a'.repeat(60)}!`));
  await sleep(20 + dice.below(30));
  pid.kill();
  await assert.rejects(pid.join(), { reason: 'killed' });
}

/** With a `maxHeap` the process has a thread of its own, so it takes nobody with it. */
export async function threadDeath() {
  const die = () => {
    new Table().set('key', range(1000));
    process.reallyExit(1);
  };
  await assert.rejects(spawn(die, { maxHeap: 2 ** 28 }).join(), ({ reason }) => reason.code === 'HEDDLE_THREAD_DIED');
}
