// Arguments: COMMAND… Times a whole process, with its observer's page open if it has one, and prints the figures.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { openPage } from './open-page.js';

const [file, ...args] = process.argv.slice(2);
const start = performance.now();
const child = spawn(file, args, { stdio: ['ignore', 'pipe', 'pipe'], timeout: 100_000, killSignal: 'SIGKILL' });
const page = openPage(child);
const [result, [code, signal]] = await Promise.all([text(child.stdout), once(child, 'exit')]);
if (code !== 0) throw new Error(`exit ${code ?? signal}`);
console.log(JSON.stringify({ ms: performance.now() - start, result, pageAnswers: page.answers }));
