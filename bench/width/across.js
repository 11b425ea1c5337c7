// Times each operation that starts a process, with that process on another node. It prints JSON as `time.js` does.
// With $BROKER it is that other node.
import { isolate } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { start, startBroker } from '../peers/cluster/nodes.js';
import { HEDDLE_CLI } from '../runner/commands.js';
import { OPERATIONS } from './operations.js';
import { timeAll } from './timing.js';

const { BROKER } = process.env;
const servers = BROKER ?? (await startBroker());
const cluster = await joinCluster({ servers, cluster: 'bench', timeout: 30_000 });

if (BROKER) console.error('joined');
else {
  await start(process.execPath, [HEDDLE_CLI, 'run', import.meta.filename], /joined/, { BROKER: servers });
  const [on] = await cluster.peers({ atLeast: 1 });
  const placed = Object.entries(OPERATIONS).filter(([, run]) => run.length === 2);
  await timeAll(placed, { 'a process to another node': (run, n) => isolate(() => run(n, { on })) });
  process.exit();
}
