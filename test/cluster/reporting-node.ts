// A node that prints every fault.
import { joinCluster } from 'heddle/cluster';

const cluster = await joinCluster(JSON.parse(process.env.JOIN));
cluster.on('fault', (error) => console.log(`fault: ${JSON.stringify((error.cause ?? error).message)}`));
console.log('joined');
process.stdin.on('end', () => process.exit()).resume();
