// Names and moves when nodes die. A loaded machine may cut off any node at any time, which each test must bear.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { Exited, sleep, spawn, whereis } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { serverPool } from 'heddle/otp';
import { audit, createOwner } from './cluster/owners.ts';
import { startBroker, startNode, withNats } from './support/cluster.ts';
import { answerWhere, until } from './support/moving.ts';
import { folderWith } from './support/run.ts';

const LONG = 3_600_000;

/** Tries again for as long as connections are lost. */
async function persistently(attempt) {
  for (; ; await sleep(20)) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Exited && error.reason === 'noconnection') && !/cut off/.test(error.message)) throw error;
    }
  }
}

describe('when a node', { ...withNats, timeout: 240_000 }, async () => {
  const broker = await startBroker();
  const options = { servers: broker.servers, cluster: 'test', timeout: 60_000, deadAfter: 1000 };
  const script = join(import.meta.dirname, 'cluster/stuck-node.ts');
  const [cluster, ...programs] = await Promise.all([
    joinCluster({ ...options, name: 'a' }),
    ...['killed', 'paused'].map((name) => startNode({ ...options, name }, { script })),
  ]);
  after(async () => {
    await cluster.leave({ drain: false });
    await Promise.all([broker, ...programs].map((each) => each.kill()));
  });

  /** Gives this node's pool, once the key's server is on the other and both have used it. */
  async function serverOn({ name, pid }) {
    const file = join(folderWith({}), 'owners');
    const pool = await serverPool((_key, token) => ({ ...createOwner(file, token), where: () => process.pid }), {
      name,
      global: true,
      maxRestarts: 1000,
    });
    const server = pool.get('key').withTimeout(LONG);
    await until(() =>
      persistently(async () => {
        await server.call.token();
        const owner = await whereis(`${name}/key`, { timeout: LONG });
        // The owner may be fenced, or the broker slow, at any step of it.
        if (owner) await cluster.move(owner, { name }, { timeout: LONG }).catch(() => {});
        return (await server.call.where()) === pid;
      }),
    );
    return { pool, server, file, owners: audit(file).owners };
  }

  test('is killed, its pool servers start elsewhere unasked, and a move to it fails safely', async () => {
    const { pool, server, file, owners } = await serverOn(programs[0]);
    const pid = spawn((it) => answerWhere(it));
    await persistently(() => cluster.move(pid, programs[0], { timeout: LONG })).catch(({ reason }) =>
      assert.equal(reason, 'noproc'),
    );
    const stayer = spawn((it) => answerWhere(it));
    await programs[0].kill();
    await assert.rejects(cluster.move(stayer, programs[0], { timeout: LONG }), { reason: 'noconnection' });
    assert.equal(await stayer.ask(), process.pid);
    await assert.rejects(pid.join(), { reason: 'noconnection' });

    await until(() => audit(file).owners > owners);
    assert.equal(await persistently(() => server.call.where()), process.pid);
    assert.deepEqual(audit(file).faults, []);
    stayer.kill();
    await pool.stop();
  });

  test('wakes from a pause, its servers are stopped before they run, though its main thread is stuck', async () => {
    const { pool, file, owners } = await serverOn(programs[1]);
    programs[1].child.stdin.write('\n');
    await programs[1].printed(/stuck/);
    programs[1].pause();
    await until(() => audit(file).owners > owners);
    programs[1].resume();
    await sleep(300);
    assert.deepEqual(audit(file).faults, []);
    await pool.stop();
  });
});
