// A node that only joins. It leaves when its stdin ends, so it does not outlive its test.
import { joinCluster } from 'heddle/cluster';

const cluster = await joinCluster(JSON.parse(process.env.JOIN));
console.log('joined');
process.stdin.on('end', () => cluster.leave({ timeout: 60_000 }).finally(() => process.exit())).resume();
