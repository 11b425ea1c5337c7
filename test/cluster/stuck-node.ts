// A node whose main thread stops for good at the first line of its stdin.
import { joinCluster } from 'heddle/cluster';

await joinCluster(JSON.parse(process.env.JOIN));
console.log('joined');
process.stdin.once('data', () => {
  console.log('stuck');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600_000);
  process.exit();
});
process.stdin.on('end', () => process.exit());
