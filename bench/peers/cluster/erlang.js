// Three Erlang nodes, with a port mapper and a cookie of their own. `cluster_bench.erl` has the workloads.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { OTHER_NODES, start } from './nodes.js';

const probe = createServer().listen(0, '127.0.0.1');
await once(probe, 'listening');
const env = { ERL_EPMD_PORT: probe.address().port, ERL_EPMD_ADDRESS: '127.0.0.1' };
await once(probe.close(), 'close');
await start('epmd', ['-d'], /epmd running/, env);

const { SCHEDULERS } = process.env;
const common = [
  ...['-noshell', '-start_epmd', 'false', '-setcookie', randomUUID()],
  ...['-kernel', 'inet_dist_use_interface', '{127,0,0,1}'],
  ...(SCHEDULERS ? ['+S', `${SCHEDULERS}:${SCHEDULERS}`] : []),
];
const startNode = (name, args, ready) => start('erl', [...common, '-name', `${name}@127.0.0.1`, ...args], ready, env);
await Promise.all(OTHER_NODES.map((name) => startNode(name, ['-eval', 'io:format("joined~n")'], /joined/)));
const { match } = await startNode('a', ['-run', 'cluster_bench', 'main', ...process.argv.slice(2)], /^{"ms".*/);
console.log(match[0]);
process.exit();
