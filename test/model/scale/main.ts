// Prints the figures as JSON: node --import ./dist/register.js test/model/scale/main.ts PROCESSORS COUNT WORKLOAD…
import { simulate } from './simulate.ts';

const [processors, count, ...workloads] = process.argv.slice(2);
console.log(JSON.stringify(await simulate({ processors: Number(processors), count: Number(count), workloads })));
