// Three nodes under load, and a seeded fault in each round. No message may be skipped, repeated or reordered without a
// `noconnection`, no name may have two living owners, and all must work again afterwards. For the long run: CAMPAIGN_ROUNDS=200 CAMPAIGN_SEED=2.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { startProxy } from './cluster/proxy.ts';
import { seeded, startBroker, startNode, withNats } from './support/cluster.ts';
import { folderWith } from './support/run.ts';

const ROUNDS = Number(process.env.CAMPAIGN_ROUNDS ?? 4);
const SEED = Number(process.env.CAMPAIGN_SEED ?? 1);
/** Short, so that about half of the faults outlast it. A node that a loaded machine cuts off is only one more fault. */
const DEAD_AFTER = 700;
const HANG = 60_000;
const NAMES = ['a', 'b', 'c'];

test(`${ROUNDS} rounds of faults from the seed ${SEED}`, withNats, async (context) => {
  const below = seeded(SEED);
  await using broker = await startBroker({ config: 'max_payload: 64KB' });
  const proxies = await Promise.all(NAMES.map(() => startProxy(broker.port)));
  const folder = folderWith({});
  const start = (index) =>
    startNode(
      {
        servers: proxies[index].servers,
        cluster: 'campaign',
        name: NAMES[index],
        deadAfter: DEAD_AFTER,
        timeout: HANG,
      },
      { script: join(import.meta.dirname, 'cluster/campaign-node.ts'), env: { CAMPAIGN_FOLDER: folder } },
    );
  const nodes = await Promise.all(NAMES.map((_, index) => start(index)));
  const everyNode = [...nodes];
  context.after(async () => {
    await Promise.all(nodes.map((node) => node.kill()));
    for (const proxy of proxies) proxy[Symbol.dispose]();
  });

  const FAULTS = {
    async 'kill a node'(index) {
      await nodes[index].kill();
      nodes[index] = await start(index);
      everyNode.push(nodes[index]);
    },
    async 'cut and refuse links'(index, ms) {
      proxies[index].refuse();
      proxies[index].cut();
      await pause(ms);
      proxies[index].heal();
    },
    async 'restart the broker'(_, ms) {
      await broker.kill();
      await pause(ms);
      await broker.start();
    },
    async 'pause a node'(index, ms) {
      nodes[index].pause();
      await pause(ms);
      nodes[index].resume();
    },
    async 'stall one link, and cut it'(index, ms, link) {
      proxies[index].stall(link);
      await pause(ms);
      proxies[index].cut(link);
    },
    async 'stall links'(index, ms) {
      proxies[index].stall();
      await pause(ms);
      proxies[index].heal();
    },
  };

  const counts = new Map();
  const history = [];
  async function check(round) {
    const hang = pause(HANG, undefined, { ref: false });
    for (const node of nodes) node.child.stdin.write(`${round}\n`);
    for (const node of nodes) {
      const answer = await Promise.race([node.printed(new RegExp(`^well after ${round}: (.*)|VIOLATION`)), hang]);
      assert.ok(answer, `${node.name} hangs after:\n${history.slice(-3).join('\n')}`);
      if (answer[1]) counts.set(node, JSON.parse(answer[1]));
    }
    const unexpected = everyNode
      .flatMap(({ output }) => output.split('\n'))
      .filter((line) => !/^(joined|well)/.test(line));
    assert.deepEqual(unexpected, [], `after:\n${history.slice(-3).join('\n')}\n${unexpected.join('\n')}`);
  }

  await check(0);
  const kinds = Object.keys(FAULTS);
  for (let round = 1; round <= ROUNDS; round++) {
    // The first rounds take each kind in turn. Later, a fault may come while the nodes recover from another.
    for (let left = round > kinds.length && below(4) === 0 ? 2 : 1; left > 0; left--) {
      const kind = kinds[round <= kinds.length ? round - 1 : below(kinds.length)];
      const details = [below(NAMES.length), below(1.5 * DEAD_AFTER), below(2)];
      history.push(`round ${round}: ${kind} ${details}`);
      await FAULTS[kind](...details);
    }
    await check(round);
  }
  const totals = {};
  for (const [name, count] of [...counts.values()].flatMap(Object.entries)) totals[name] = (totals[name] ?? 0) + count;
  assert.ok(totals.messages > 0 && totals.brokenStreams > 0 && totals.moves > 0 && totals.owners > 0);
  context.diagnostic(`${history.length} faults: ${JSON.stringify(totals)}`);
});
