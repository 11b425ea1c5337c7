// What keeps a process from moving.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { chan, go, isolate, Mutex, self, sleep, spawn, Table, TimedOut, yieldNow } from 'heddle';
import { answerWhere } from '../support/moving.ts';

const LONG = 3_600_000;

export function testRefusals({ cluster, a, b, onA, onB, move, me, parent }) {
  describe('a process goes on where it was, and the error says why, if it', () => {
    const holding = {
      'holds a channel': [() => ({ jobs: chan() }), /`jobs` is a Channel, which cannot leave/],
      'holds a lock': [() => new Mutex(), /is a Mutex, which cannot leave/],
      'holds shared memory': [() => ({ cells: new SharedArrayBuffer(8) }), /`cells` is a SharedArrayBuffer/],
      'holds a WeakMap': [() => ({ cache: new WeakMap() }), /`cache` is a WeakMap, which cannot be copied/],
      'owns a table': [() => void new Table(), /it owns a Table/],
      "has a timer of Node's": [() => void setTimeout(() => {}, LONG), /it has a Timeout/],
      'has a task that waits on a channel': [() => void go(() => chan().recv()), /it waits for a value from a channel/],
      'has given a promise a callback': [() => void sleep(LONG).then(() => {}), /it has given a promise a callback/],
    };
    for (const [title, [make, message]] of Object.entries(holding)) {
      test(title, async () => {
        const pid = spawn(async (it) => {
          const held = make();
          await answerWhere(it);
          return typeof held;
        });
        await pid.ask();
        // The first try may be too short for a slow machine.
        for (let timeout = 100; ; timeout *= 4) {
          const error = await cluster.move(pid, b, { timeout }).then(assert.fail, (thrown) => thrown);
          if (error instanceof TimedOut) continue;
          assert.equal(error.name, 'IsolationError');
          assert.match(error.message, message);
          break;
        }
        assert.equal(await pid.ask(), onA);
        pid.kill();
      });
    }

    test('is pinned, bounded, isolated, the main program, or in a subprocess', async () => {
      const pids = [{ pinned: true }, { mailbox: 5 }, { on: 'subprocess' }].map((how) =>
        spawn((it) => answerWhere(it), how),
      );
      const isolated = isolate(() => {
        parent.send(self().pid);
        return answerWhere(self());
      });
      pids.push(await me.receive(), parent);
      for (const [index, message] of [/pinned/, /bounded mailbox/, /subprocess/, /isolated/, /main program/].entries())
        await assert.rejects(move(pids[index], b), { name: 'IsolationError', message });
      for (const pid of pids.slice(0, 4)) pid.send('end');
      assert.deepEqual(
        await Promise.all([isolated, ...pids.slice(0, 3).map((pid) => pid.join())]),
        Array(4).fill('end'),
      );
    });

    test('has a name that is taken there', async () => {
      const named = async (it) => {
        it.register('twin');
        await answerWhere(it);
      };
      const twins = [a, b].map((on) => spawn(named, { on }));
      await Promise.all(twins.map((twin) => twin.ask()));
      await assert.rejects(move(twins[0], b), /the node "b" has another process named "twin"/);
      assert.equal(await twins[0].ask(), onA);
      for (const twin of twins) twin.kill();
    });

    test('is sent a channel as it stops', async () => {
      const pid = spawn(async (it) => {
        let count = 0;
        for await (const mail of it)
          if (mail === 'end') return count;
          else count++;
      });
      const sender = spawn(async (it) => {
        let count = 0;
        for (; it.tryReceive() === undefined; await yieldNow()) {
          try {
            pid.send(chan());
            count++;
          } catch (error) {
            assert.equal(error.name, 'IsolationError');
          }
        }
        pid.send('end');
        return count;
      });
      // It may find a moment with no channel in the mailbox.
      await cluster
        .move(pid, b, { timeout: 200 })
        .catch((error) => assert.match(error.name, /IsolationError|TimedOut/));
      sender.send('stop');
      assert.equal(await pid.join(), await sender.join());
    });
  });

  test('what keeps a process here for a moment only delays its move', async () => {
    const pid = spawn(async (it) => {
      parent.send('waiting');
      await new Promise((resolve) => setTimeout(resolve, 60));
      await isolate(() => sleep(30));
      await answerWhere(it);
    });
    await me.receive();
    await move(pid, b);
    assert.equal(await pid.ask(), onB);
    pid.kill();
  });

  test('the handle of an isolate that has ended goes with it, and keeps its outcome', async () => {
    const pid = spawn(async (it) => {
      const handles = [isolate(() => 7), isolate(() => assert.fail('planned'))];
      await Promise.allSettled(handles);
      (await it.receive()).reply();
      const question = await it.receive();
      const [first, second] = await Promise.allSettled(handles);
      question.reply([process.pid, first.value, second.reason.message]);
    });
    await pid.ask();
    await move(pid, b);
    assert.deepEqual(await pid.ask(), [onB, 7, 'planned']);
  });

  test('a callback that it has left behind unseen crashes it, and is not lost in silence', async () => {
    const pid = spawn(async (it) => {
      const channel = new BroadcastChannel('left behind');
      channel.unref();
      channel.onmessage = () => parent.send('ran');
      await answerWhere(it);
    });
    await pid.ask();
    const failed = assert.rejects(pid.join(), /left behind a callback/);
    await move(pid, b);
    await move(pid, a);
    const channel = new BroadcastChannel('left behind');
    channel.postMessage('now');
    await failed;
    channel.close();
  });
}
