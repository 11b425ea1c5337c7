// What a process keeps when it moves.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  after,
  currentThread,
  go,
  isolate,
  registered,
  scope,
  select,
  sleep,
  spawn,
  TimedOut,
  taskLocal,
  ticker,
  yieldNow,
} from 'heddle';
import { answerWhere, where } from '../support/moving.ts';

const LONG = 3_600_000;

export function testWhatItKeeps({ a, b, c, onA, onB, onC, move, tour, me, parent }) {
  describe('a process keeps', () => {
    test('its pid, wherever it goes and when it comes back', async () => {
      const pid = spawn(async (it) => [await answerWhere(it), it.pid]);
      const joined = pid.join();
      for (const [node, id] of [
        [b, onB],
        [c, onC],
        [c, onC],
        [a, onA],
        [a, onA],
        [b, onB],
      ]) {
        await move(pid, node);
        assert.equal(await pid.ask('where'), id);
        assert.ok((await isolate(() => pid, { on: c })) === pid);
      }
      pid.send('end');
      const [last, own] = await joined;
      assert.ok(last === 'end' && own === pid);
    });

    test('its heap: aliases, cycles, private fields, closures and bytes', async () => {
      class Account {
        #balance = 0;
        add(amount) {
          this.#balance += amount;
          return this.#balance;
        }
      }
      const pid = spawn(async (it) => {
        const account = new Account();
        const key = Symbol('key');
        const ring = { account, bytes: new Uint8Array(1_200_000).fill(7), map: new Map([[key, account]]) };
        ring.next = ring;
        let calls = 0;
        const count = () => ++calls;
        for await (const question of it) {
          const isWhole = ring.next === ring && ring.map.get(key) === account && ring.account instanceof Account;
          question.reply([isWhole, account.add(10), count(), calls, ring.bytes.at(-1)]);
        }
      });
      for (const [index, node] of [b, c, a].entries()) {
        await move(pid, node);
        assert.deepEqual(await pid.ask(), [true, 10 * index + 10, index + 1, index + 1, 7]);
      }
      pid.kill();
    });

    test('its stack in the middle of a loop, deep in calls, with its finally blocks', async () => {
      function spin(depth, isDone) {
        if (depth > 0) return spin(depth - 1, isDone) + 1;
        let [turns, sum] = [0, 0];
        do for (let i = 0; i < 10_000; i++, turns++) sum += 2;
        while (!isDone());
        return sum - 2 * turns;
      }
      const pid = spawn((it) => {
        try {
          parent.send('spinning');
          return spin(500, () => it.tryReceive() !== undefined);
        } finally {
          parent.send(where());
        }
      });
      await me.receive();
      await tour(pid);
      pid.send('stop');
      assert.deepEqual([await pid.join(), await me.receive()], [500, onC]);
    });

    test('its mailbox, and a wait for a match', async () => {
      const pid = spawn(async (it) => {
        await it.receive({ match: (mail) => mail === 'go', timeout: LONG });
        return [it.tryReceive().value, it.tryReceive().value, it.tryReceive()];
      });
      pid.send(1);
      pid.send({ two: 2 });
      await tour(pid);
      pid.send('go');
      assert.deepEqual(await pid.join(), [1, { two: 2 }, undefined]);
    });

    test('its task-locals and its name', async () => {
      const user = taskLocal();
      const pid = user.run('ada', () =>
        spawn(async (it) => {
          it.register('traveller');
          await answerWhere(it);
          return [user.get(), registered('traveller') === it.pid];
        }),
      );
      await pid.ask();
      await tour(pid);
      assert.ok(registered('traveller') === pid);
      pid.send('end');
      assert.deepEqual(await pid.join(), ['ada', true]);
      assert.equal(registered('traveller'), undefined);
    });

    test('its timers: sleep, timeouts, after and ticker', async () => {
      // Each waits again and again, so one is under way at every move, and must ring after the last.
      const waits = {
        sleep: () => sleep(30),
        receive: (it) => it.receive({ match: () => false, timeout: 30 }),
        select: () => select({ late: after(LONG), soon: after(30) }),
        scope: () => scope(() => sleep(LONG), { timeout: 30 }),
      };
      const pids = Object.values(waits).map((wait) =>
        spawn(async (it) => {
          while (it.tryReceive() === undefined) {
            try {
              await wait(it);
            } catch (error) {
              if (!(error instanceof TimedOut)) throw error;
            }
          }
          return where();
        }),
      );
      pids.push(
        spawn(async (it) => {
          using ticks = ticker(30);
          for await (const _ of ticks) if (it.tryReceive()) return where();
        }),
      );
      await Promise.all(pids.map(tour));
      for (const pid of pids) pid.send('end');
      assert.deepEqual(await Promise.all(pids.map((pid) => pid.join())), Array(5).fill(onC));
    });

    test('a long sleep, which does not end early, and its own timeout', async () => {
      const sleeper = spawn(() => sleep(LONG));
      await tour(sleeper);
      sleeper.exit('shutdown');
      await assert.rejects(sleeper.join(), { reason: 'shutdown' });
      const limited = spawn((it) => answerWhere(it), { timeout: 400 });
      // On a slow machine the time is up first.
      await move(limited, b).catch(() => {});
      await assert.rejects(limited.join(), { reason: 'timeout' });
    });

    test('its tasks, async calls and scopes, and what waits for them', async () => {
      const pid = spawn(async (it) => {
        const log = [];
        const take = (word) => it.receive({ match: (mail) => mail === word });
        const note = async (word) => log.push(await take(word));
        const [early, failed] = [go(() => 'early'), go(() => Promise.reject(new RangeError('failed')))];
        await Promise.allSettled([early, failed]);
        const idle = go(async () => {
          try {
            await sleep(LONG);
          } finally {
            parent.send('cleaned up');
          }
        });
        const call = note('call');
        const both = go(() => Promise.all([call, go(() => note('task')), early]));
        const scoped = scope(
          async (tasks) => {
            tasks.go(() => note('first'));
            tasks.go(() => note('held'));
            await take('body');
            tasks.go(() => note('late'));
            return 'scope';
          },
          { limit: 1 },
        );
        parent.send('ready');
        const results = [await scoped, await both, (await Promise.allSettled([failed]))[0].reason.message];
        idle.cancel();
        return [log, ...results];
      });
      await me.receive();
      await tour(pid);
      for (const word of ['late', 'held', 'body', 'first']) pid.send(word);
      await move(pid, b);
      for (const word of ['call', 'task']) {
        await sleep(1);
        pid.send(word);
      }
      const [log, scoped, both, failure] = await pid.join();
      assert.deepEqual(
        log.filter((word) => word !== 'call' && word !== 'task'),
        ['first', 'held', 'late'],
      );
      assert.deepEqual([log.length, scoped, both.length, both[2], failure], [5, 'scope', 3, 'early', 'failed']);
      assert.equal(await me.receive(), 'cleaned up');
    });

    test('a task that has gone to another thread', async () => {
      const pid = spawn(
        async (it) => {
          const [own, home] = [it.pid, currentThread()];
          const workers = [1, 2, 3].map(() =>
            go(() => {
              let hasTold = false;
              for (;;) {
                for (let i = 0; i < 100_000; i++);
                if (!hasTold && currentThread() !== home) own.send('away');
                hasTold ||= currentThread() !== home;
              }
            }),
          );
          await it.receive();
          parent.send('spread');
          await it.receive({ match: (mail) => mail === 'end' });
          for (const worker of workers) worker.cancel();
          return (await Promise.allSettled(workers)).map(({ reason }) => reason.name);
        },
        { on: b },
      );
      await me.receive();
      await move(pid, c);
      pid.send('end');
      assert.deepEqual(await pid.join(), ['Cancelled', 'Cancelled', 'Cancelled']);
    });

    test('its heap to itself while one of its tasks is between two awaits', async () => {
      const pid = spawn(async (it) => {
        const pair = { left: 0, right: 0, torn: 0 };
        go(async () => {
          for (;;) {
            pair.torn += pair.left === pair.right ? 0 : 1;
            await yieldNow();
          }
        });
        while (it.tryReceive() === undefined) {
          for (let i = 0; i < 300_000; i++) pair.left++;
          pair.right = pair.left;
          await yieldNow();
        }
        return pair.torn;
      });
      await tour(pid);
      pid.send('end');
      assert.equal(await pid.join(), 0);
    });

    test('a thread of its own, and its limit', async () => {
      const pid = spawn(
        async (it) => {
          await answerWhere(it);
          for (const kept = []; ; ) kept.push(new Array(10_000).fill(0));
        },
        { maxHeap: 2 ** 23 },
      );
      await move(pid, b);
      pid.send('grow');
      await assert.rejects(pid.join(), { reason: 'heap_limit' });
    });
  });
}
