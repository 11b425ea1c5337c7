// Runs cases under plain Node and under Heddle in each of its ways, and compares what they log.
//
// A case is the body of an async function. It sees `log(…)`, `attempt(action)`, which logs the result or the error's
// name, and three functions that log their value and return it: `p` cannot wait, `t` can be preempted, `a` is async.
// `w` is `t` without the log. A class that logs captures the trace, and a heap with such a class cannot move.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { CLI, folderWith, node } from '../support/run.ts';

const PRELUDE = `import { inspect } from 'node:util';
function p(trace, value) { trace.push(inspect(value, { depth: 4, breakLength: Infinity })); return value; }
function w(value) { for (let i = 0; i < 2; i++); return value; }
function t(trace, value) { for (let i = 0; i < 2; i++); return p(trace, value); }
async function a(trace, value) { await 0; return t(trace, value); }
`;

const functionOf = ({ body }, index) => `export async function case${index}(T) {
${/\blog\(/.test(body) ? 'const log = (...values) => void p(T, values);' : ''}
${/\battempt\(/.test(body) ? 'const attempt = (action) => { try { p(T, action()); } catch (error) { p(T, error.name); } };' : ''}
${body.replace(/(?<![\w$.#])([pta])\(/g, '$1(T,')}
}`;

/** Each way of running is an expression for one case's result, given `body`, a function that runs it. */
const driverOf = (cases, imports, setUp, each) => `${imports}
import * as cases from './cases.EXTENSION';
async function traceOf(body) {
  const trace = [];
  try { await body(trace); } catch (error) { trace.push('uncaught ' + (error?.name ?? error)); }
  return trace;
}
${setUp}
const results = [];
for (let index = 0; index < ${cases.length}; index++) {
  const body = cases['case' + index];
  results.push(await (${each}));
}
process.stdout.write(JSON.stringify(results));`;

const HEDDLE = "import { currentThread, go, stats, yieldNow } from 'heddle';";
const DIRECTLY = 'traceOf(body).then((trace) => ({ trace }))';
const IN_TASK = `(async () => {
  const before = stats().migrations;
  return { trace: await go(() => traceOf(body)), moves: stats().migrations - before };
})()`;
// The case's task waits to be stolen from the main thread, which a task that cannot move keeps busy.
const ELSEWHERE = `function ifFree(body) { try { return freeze(body); } catch {} }
async function elsewhere(bodies) {
  let done = false;
  go(async () => { while (!done) { for (let i = 0; i < 1e5; i++); await yieldNow(); } });
  const results = await go(async () => {
    const results = [];
    for (const body of bodies) {
      while (currentThread() === 0);
      results.push({ trace: body && await traceOf(body) });
    }
    return results;
  }, { parallel: true });
  done = true;
  return results;
}`;

async function resultsOf(args, cwd, env = {}) {
  const { code, stdout, stderr } = await node(args, { cwd, env: { HEDDLE_CACHE_DIR: join(cwd, 'cache'), ...env } });
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

/**
 * Gives, for each case, its results by way of running. It has no trace on a worker if it `stays` or is not free.
 * With `lowered`, the cases are TypeScript, and esbuild makes the JavaScript for plain Node.
 */
export async function runEveryWay(cases, { lowered = false } = {}) {
  const all = [...cases, { body: '' }];
  const source = PRELUDE + all.map(functionOf).join('\n');
  const extension = lowered ? 'ts' : 'js';
  const driver = (...parts) => driverOf(all, ...parts).replace('EXTENSION', extension);
  const movable = all.map(({ stays }, index) => (stays ? 'undefined' : `ifFree(cases.case${index})`));
  const cwd = folderWith({
    [`cases.${extension}`]: source,
    'cases.mjs': lowered ? transformSync(source, { loader: 'ts', target: 'node20' }).code : source,
    'plain.js': driverOf(all, '', '', DIRECTLY).replace('EXTENSION', 'mjs'),
    'outside.js': driver('', '', DIRECTLY),
    'task.js': driver(HEDDLE, '', IN_TASK),
    'worker.js': driver(
      `${HEDDLE} import { freeze } from 'heddle';`,
      `${ELSEWHERE} const found = await elsewhere(freeze([${movable}]));`,
      'found[index]',
    ),
  });
  const heddle = (file, threads, env) => resultsOf([CLI, 'run', '--threads', threads, file], cwd, env);
  const plain = await resultsOf(['plain.js'], cwd);
  const outside = await heddle('outside.js', '1');
  const task = await heddle('task.js', '1');
  const stress = await heddle('task.js', '1', { HEDDLE_STRESS: '1' });
  const worker = await heddle('worker.js', '2');
  return cases.map((_, index) => ({
    expected: plain[index].trace,
    // Beyond those of the empty case, which the driver causes.
    moves: stress[index].moves - stress.at(-1).moves,
    traces: {
      'outside tasks': outside[index].trace,
      'in a task': task[index].trace,
      'under stress': stress[index].trace,
      'on a worker': worker[index].trace,
    },
  }));
}

export function assertSameTraces({ body, outsideOnly }, { expected, traces }) {
  for (const [way, trace] of Object.entries(traces)) {
    if (trace === undefined || (outsideOnly && way !== 'outside tasks')) continue;
    const at = [...expected, undefined].findIndex((line, index) => line !== trace[index]);
    assert.ok(at < 0, `${way}, line ${at} of the log is ${trace[at]} and not ${expected[at]}, for:\n${body}`);
  }
}
