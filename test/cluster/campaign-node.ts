// A node of the fault campaign. For each line of its stdin, it answers once all its workloads are making progress.
import { createInterface } from 'node:readline';
import { joinCluster } from 'heddle/cluster';
import { owners } from './owners.ts';
import { streams } from './streams.ts';
import { wanderers } from './wanderers.ts';

/**
 * Each starts its load, and prints a line with VIOLATION for a broken promise. It gives the check that follows a fault,
 * which returns counts of what this program has done so far.
 */
const WORKLOADS = [streams, wanderers, owners];

const cluster = await joinCluster(JSON.parse(process.env.JOIN));
cluster.on('fault', (error) => console.log(`VIOLATION: ${error.stack}`));
const others = ['a', 'b', 'c'].filter((name) => name !== cluster.node.name);
const checks = await Promise.all(WORKLOADS.map((start) => start(cluster, others)));
console.log('joined');
for await (const round of createInterface({ input: process.stdin })) {
  const counts = await Promise.all(checks.map((check) => check()));
  console.log(`well after ${round}: ${JSON.stringify(Object.assign({}, ...counts))}`);
}
process.exit();
