// Builds one pile in a task, and prints JSON: its time, and the growth of the program's memory. Arguments: its name and size.
import { go, isolate } from 'heddle';
import { PILES } from './piles.js';

const [name, size] = process.argv.slice(2);
const build = PILES[name];
const run = (n) => go(async () => void (await build(n)));

await isolate(() => {});
await run(10);
const before = process.resourceUsage().maxRSS;
const start = performance.now();
await run(Number(size));
console.log(JSON.stringify({ ms: performance.now() - start, kB: process.resourceUsage().maxRSS - before }));
