// Stack traces and error messages show the user's code, and nothing of Heddle's.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { describe, test } from 'node:test';
import { chan, go, sleep } from 'heddle';
import { onWorker, twoThreads } from './support/on-worker.ts';
import { CLI, folderWith, node, runProgram } from './support/run.ts';

const LINES = readFileSync(import.meta.filename, 'utf8').split('\n');
const files = { 'on-worker.ts': readFileSync(new URL('./support/on-worker.ts', import.meta.url)) };

/** Each frame of this file as its name and the source text at its position, up to the first bracket. */
function framesOf(stack) {
  assert.doesNotMatch(stack, /\$h_|dist\/|heddle-twins|<computed>|eval/);
  return Array.from(stack.matchAll(/at (?:(.*) \()?file:.*diagnostics-stacks\.test\.ts:(\d+):(\d+)/g), (match) => {
    const [, name = '', line, column] = match;
    return `${name}: ${/^[^(;]*/.exec(LINES[line - 1].slice(column - 1))[0].replace('await ', '')}`;
  });
}

type Step = () => unknown;
async function innermost(before: Step, fail: Step): Promise<void> {
  await before();
  await fail();
}
class Service {
  async handle(before: Step, fail: Step): Promise<void> {
    await this.#check(before, fail);
  }
  async #check(before: Step, fail: Step): Promise<void> {
    await innermost(before, fail);
  }
}
async function stackAfter(before: Step, fail: Step): Promise<string> {
  try {
    await new Service().handle(before, fail);
  } catch (error) {
    return error.stack;
  }
}
const CALLERS = ['innermost: fail', 'Service.#check: innermost', 'Service.handle: #check', 'stackAfter: handle'];

function raise(): never {
  throw new Error('raised');
}
function spin(): number {
  let sum = 0;
  for (let i = 0; i < 5_000_000; i++) sum += i % 7;
  return sum;
}

const BEFORE = { 'no wait': () => {}, 'a wait': () => sleep(1), preemption: spin };
for (const [name, before] of Object.entries(BEFORE)) {
  test(`a stack shows the task's callers after ${name}`, async () => {
    const frames = framesOf(await go(() => stackAfter(before, raise)));
    assert.deepEqual(frames.slice(0, 5), ['raise: new Error', ...CALLERS]);
  });
}

test('a stack shows the callers that a task had before it moved to another thread', twoThreads, async () => {
  const frames = framesOf(await onWorker(() => stackAfter(() => sleep(1), raise)));
  assert.deepEqual(frames.slice(0, 5), ['raise: new Error', ...CALLERS]);
  assert.match(await onWorker(() => new Error().stack), /\n +at contend \(file:.*on-worker\.ts:\d+/);
});

const FAILURES = {
  'a call inside Promise.all throws': () => Promise.all([innermost(() => sleep(1), raise)]),
  'V8 throws': () => null.field,
  'a built-in throws': () => JSON.parse('{'),
  'assert throws, which reads the stack at once': () => assert.equal(1, 2),
  'a promise is rejected': () => readFile('/no/such/file'),
  'a channel is closed': () => {
    const channel = chan();
    channel.close();
    return channel.send(1);
  },
};
for (const [name, fail] of Object.entries(FAILURES)) {
  test(`a stack shows the task's callers when ${name}`, async () => {
    const frames = framesOf(await go(() => stackAfter(() => sleep(1), fail)));
    const start = frames.lastIndexOf(CALLERS[0]);
    assert.deepEqual(frames.slice(start, start + 4), CALLERS);
  });
}

test('a stack outside every task has exact positions', async () => {
  const frames = framesOf(await stackAfter(() => {}, raise)).map((frame) => frame.replace(/^.*: /, ''));
  assert.deepEqual(frames.slice(0, 2), ['new Error', 'fail']);
});

const five = 5;
const nothing = undefined;
const same = async (value) => value;
const QUOTING = {
  'five is not a constructor': async () => new five(),
  'five.push is not a function': async () => five.push(1),
  'five is not iterable': async () => [...five],
  "Cannot destructure property 'a' of 'nothing' as it is undefined.": async () => {
    const { a } = nothing;
    return a;
  },
  '(intermediate value).trim is not a function': async () => (await same(1)).trim(),
  'shared is not iterable': async () => {
    let shared = 1;
    setImmediate(() => shared++);
    return [...shared];
  },
};
for (const [message, body] of Object.entries(QUOTING))
  test(`a task's error says: ${message}`, () => assert.rejects(go(body), { message }));

test('assert.ok quotes the expression that was written, wherever it runs', twoThreads, async () => {
  const check = (limit: number = 1): void => {
    for (const item of [1, 2]) assert.ok((item as number) <= [')'].length * limit);
  };
  const message =
    "The expression evaluated to a falsy value:\n\n  assert.ok((item as number) <= [')'].length * limit)\n";
  assert.throws(check, { message, generatedMessage: true });
  await assert.rejects(go(check), { message, generatedMessage: true });
  await assert.rejects(onWorker(check), { message, generatedMessage: true });
  assert.throws(() => assert.ok(0, 'my own'), { message: 'my own' });
});

describe('stack traces', { concurrency: 2 }, () => {
  test('can still be taken over by a library, as depd does', async () => {
    const { stdout } = await runProgram(
      `import { go } from 'heddle';
      import sites from './sites.cjs';
      console.log(sites()[0].getFileName() === import.meta.url, await go(async () => sites().length > 0));
      console.log(/app\\.ts:4:37/.test(new Error().stack));`.replaceAll(/^ +/gm, '    '),
      {
        files: {
          'sites.cjs': `module.exports = () => {
            const { prepareStackTrace } = Error, holder = {};
            Error.prepareStackTrace = (_, sites) => sites;
            Error.captureStackTrace(holder);
            const sites = holder.stack.slice(1);
            Error.prepareStackTrace = prepareStackTrace;
            return sites;
          };`,
        },
      },
    );
    assert.equal(stdout, 'true true\ntrue\n');
  });

  test("follow another tool's source map under --enable-source-maps, on any thread", async () => {
    const cwd = folderWith({
      ...files,
      'app.ts': `import { onWorker } from './on-worker.ts';
        import { where } from './out/built.js';
        type Moved = 1;
        for (const stack of [where(), await onWorker(where), new Error().stack]) console.log(/[\\w.]+\\/[\\w.]+:\\d+/.exec(stack)[0]);`,
      'out/built.js': 'export const where = () => new Error().stack;\n//# sourceMappingURL=built.js.map\n',
      'out/built.js.map': '{"version":3,"sources":["../src/written.ts"],"names":[],"mappings":"AASA"}',
    });
    const { stdout } = await node(['--enable-source-maps', CLI, 'run', '--threads', '2', 'app.ts'], { cwd });
    assert.match(stdout, /^src\/written\.ts:10\nsrc\/written\.ts:10\n\w+\/app\.ts:4\n$/);
  });
});
