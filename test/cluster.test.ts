// Processes across three nodes, of which this program is the first.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { isolate, Question, self, spawn } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { PATIENT, startBroker, startNode, withNats } from './support/cluster.ts';

describe('three nodes', { ...withNats, timeout: 120_000 }, async () => {
  const broker = await startBroker();
  const options = { servers: broker.servers, cluster: 'test', ...PATIENT };
  const [cluster, ...programs] = await Promise.all([
    joinCluster({ ...options, name: 'a' }),
    ...['b', 'c'].map((name) => startNode({ ...options, name })),
  ]);
  const [b, c] = await cluster.peers({ atLeast: 2 });
  after(async () => {
    await cluster.leave();
    await Promise.all([broker, ...programs].map((each) => each.kill()));
    assert.deepEqual(
      programs.map(({ output }) => output),
      ['joined', 'joined'],
    );
  });

  test('a closure runs on the node that is named', async () => {
    assert.deepEqual([b.name, c.name], ['b', 'c']);
    const n = 20;
    assert.deepEqual(await spawn(() => [process.pid, n + 1], { on: b }).join(), [programs[0].pid, 21]);
    assert.equal(await isolate(() => process.pid, { on: c }), programs[1].pid);
    assert.equal(await isolate(() => process.pid, { on: cluster.node }), process.pid);
  });

  test('a pid that has come by a third node is the same pid', async () => {
    const me = self().pid;
    const echo = spawn(
      async (it) => {
        for await (const mail of it) if (mail instanceof Question) mail.reply(mail.message);
      },
      { on: c },
    );
    const back = await isolate(
      async () => [await echo.ask(echo), await echo.ask(me), echo === (await echo.ask(echo))],
      { on: b },
    );
    assert.ok(back[0] === echo && back[1] === me && back[2]);
    echo.kill();
    await assert.rejects(echo.join(), { reason: 'killed' });
  });
});
