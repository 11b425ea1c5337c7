// `--trace`. The files are read by the trace engine of Chrome's DevTools.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { analyzeEvents } from '@paulirish/trace_engine/analyze-trace.mjs';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const PRELUDE = `import { chan, currentThread, go, perThread, sleep, spawn, stats, yieldNow } from 'heddle';
  function spin(ms) { for (const end = performance.now() + ms; performance.now() < end; ); }
  function stick() { return /^(a+)+$/.test('a'.repeat(50) + 'b'); }`;
const ARGUMENTS = [CLI, 'run', '--threads', '2', '--trace', 'the trace.json', 'app.ts'];

const folderFor = (source) => folderWith({ 'app.ts': `${PRELUDE}\n${source}` });
const eventsIn = (cwd, file = 'the trace.json') => JSON.parse(readFileSync(join(cwd, file), 'utf8'));
const named = (events, name) => events.filter((event) => event.name === name);

/** The engine keeps its state in its modules, so it reads one trace at a time. */
let reading = Promise.resolve();

/** Gives the lanes that the engine finds, each with its name and its events. */
async function lanesOf(events) {
  const parsed = reading.then(() => analyzeEvents(structuredClone(events)));
  reading = parsed.catch(() => {});
  const [{ threads }, ...others] = (await parsed).parsedTrace.data.Renderer.processes.values();
  assert.deepEqual(others, []);
  return [...threads.values()];
}

/** Perfetto drops a slice that is partly inside another, and draws a task inside another as its callee. */
function assertNested(events) {
  const slices = events.filter(({ ph }) => ph === 'X').sort((a, b) => a.tid - b.tid || a.ts - b.ts || b.dur - a.dur);
  const open = [];
  for (const slice of slices) {
    while (open.length > 0 && (open.at(-1).tid !== slice.tid || open.at(-1).ts + open.at(-1).dur <= slice.ts))
      open.pop();
    const outer = open.at(-1);
    if (outer && (slice.cat === 'task' || slice.ts + slice.dur > outer.ts + outer.dur + 0.01))
      assert.fail(`${JSON.stringify(slice)} overlaps ${JSON.stringify(outer)}`);
    open.push(slice);
  }
}

async function traced(source, expectedCode = 0) {
  const cwd = folderFor(source);
  const { code, stdout, stderr } = await node(ARGUMENTS, { cwd });
  assert.equal(code, expectedCode, stderr);
  const events = eventsIn(cwd);
  assertNested(events);
  return { events, stdout, stderr };
}

describe('a trace', { concurrency: 2 }, () => {
  test('has a lane for each thread, with its slices and all that stats() has counted', async () => {
    const { events, stdout } = await traced(`
      function crunch() {
        for (let kept = []; !(stats().steals && stats().migrations); spin(1)) kept = Array.from({ length: 500 }, () => ({}));
      }
      await Promise.all([go(crunch), go(crunch), go(crunch), go(crunch)]);
      await go(() => spin(1));
      await go(() => {}, { name: 'a "named" task, ü 🧵' });
      await spawn(function litter() { for (let i = 0, kept; i < 2000; i++) kept = new Array(10_000).fill(i); }).join();
      const hog = spawn(stick, { name: 'matcher' });
      for (const before = stats().handoffs; stats().handoffs === before; ) await sleep(2);
      hog.kill();
      await hog.join().catch(() => {});
      await spawn(() => { throw new Error('planned'); }, { name: 'crasher' }).join().catch(() => {});
      process.on('exit', () => console.log(JSON.stringify(stats())));`);
    const lanes = await lanesOf(events);
    assert.deepEqual(
      lanes.slice(0, 2).map(({ name }) => name.replace(/\((?!main).*/, '(…)')),
      ['thread 0 (main)', 'thread 1 (…)'],
    );
    const entries = lanes.flatMap((lane) => lane.entries);
    const counted = JSON.parse(stdout);
    for (const [name, key] of Object.entries({ steal: 'steals', migration: 'migrations', preemption: 'preemptions' }))
      assert.ok(counted[key] > 0 && named(entries, name).length === counted[key], name);
    assert.ok(named(entries, 'hand-off').some(({ tid }) => tid > 1));
    assert.ok(lanes.slice(0, 2).every((lane) => named(lane.entries, 'crunch').length > 0));
    assert.match(named(entries, 'crunch')[0].args.at, /app\.ts:5:\d+$/);
    assert.equal(named(entries, 'migration')[0].args.task, 'crunch');
    for (const name of ['app.ts:9', 'a "named" task, ü 🧵', 'matcher'])
      assert.ok(named(entries, name).length > 0, name);
    assert.deepEqual(named(entries, 'crash')[0].args, { process: 'crasher' });

    // The engine puts a collection inside the task that it paused.
    const inLitter = lanes.flatMap(({ tree }) => [...tree.roots].filter(({ entry }) => entry.name === 'litter'));
    assert.ok(inLitter.some(({ children }) => children.some(({ entry }) => entry.cat === 'gc')));

    const sends = new Map(named(events, 'send').map((send) => [send.bind_id, send]));
    assert.equal(sends.size, named(events, 'send').length);
    assert.equal(sends.size, named(events, 'receive').length);
    for (const { bind_id, ts, args } of named(events, 'receive'))
      assert.ok(sends.get(bind_id).ts <= ts && sends.get(bind_id).args.tasks === args.tasks);
  });

  test('accounts for each of very many runs and names, and joins the short ones', async () => {
    const { events } = await traced(`
      const pinned = [];
      for (let i = 0; i < 20_000; i++) await go(() => spin(0.004, pinned), { name: 'job number ' + i });
      await Promise.all(Array.from({ length: 100 }, () => go(async function turns() {
        for (let i = 0; i < 2000; i++) await yieldNow(pinned);
      })));`);
    const jobs = new Set(events.map(({ name }) => name).filter((name) => name.startsWith('job')));
    assert.deepEqual(
      [...jobs],
      Array.from({ length: 20_000 }, (_, i) => `job number ${i}`),
    );
    const slices = events.filter(({ cat }) => cat === 'task');
    const runs = slices.reduce((sum, { args }) => sum + (args?.runs ?? 1), 0);
    assert.ok(runs >= 220_000, `${runs}`);
    assert.ok(named(slices, 'turns').some(({ args }) => args.runs > 1));
  });

  test('names a request by its method and path, without the query', async () => {
    const { events } = await traced(`
      import { serve } from 'heddle/net';
      const listener = await serve(() => (request, response) => response.end(), { port: 0, host: '127.0.0.1' });
      await fetch('http://127.0.0.1:' + listener.port + '/orders?token=secret');
      await listener.close();`);
    const serving = (await lanesOf(events)).filter(({ name }) => name.endsWith('(serving)'));
    assert.ok(serving.some(({ entries }) => named(entries, 'GET /orders').length > 0));
    assert.doesNotMatch(JSON.stringify(events), /secret/);
  });

  for (const [end, code, ending] of [
    ['process.exit in a task', 3, 'process.exit(3)'],
    ['an error', 1, "throw new Error('planned')"],
  ]) {
    test(`is whole after ${end}, with the slice of a worker that has died and of one that is stuck`, async () => {
      const { events } = await traced(
        `import { readFileSync } from 'node:fs';
        const exit = perThread(() => process.reallyExit(7));
        await spawn(function dying() { exit(); }, { maxHeap: 2 ** 28 }).join().catch(() => {});
        const flag = new Int32Array(new SharedArrayBuffer(4));
        spawn(function stuck() { Atomics.store(flag, 0, 1); stick(); });
        while (Atomics.load(flag, 0) === 0 || !/"stuck".*"unfinished"/.test(readFileSync('the trace.json'))) await sleep(10);
        await go(function last() { ${ending}; });`,
        code,
      );
      const [{ entries }] = await lanesOf(events);
      assert.ok(named(entries, 'last').length > 0);
      assert.ok(named(events, 'dying').length > 0 && named(events, 'dying').every(({ args }) => !args.unfinished));
      assert.equal(named(events, 'stuck').filter(({ args }) => args.unfinished).length, 1);
    });
  }

  for (const [signal, source, exit] of [
    ['SIGINT', 'spawn(async function last() { for (;;) await sleep(1); });', [130, null]],
    ['SIGKILL', 'go(function last() { stick(); });', [null, 'SIGKILL']],
  ]) {
    test(`can be read while the program runs, and after ${signal}`, async (context) => {
      const cwd = folderFor(source);
      const child = spawn(process.execPath, ARGUMENTS, { cwd, stdio: 'ignore' });
      context.after(() => child.kill('SIGKILL'));
      const exited = once(child, 'exit');
      const hasSlice = () =>
        readdirSync(cwd).includes('the trace.json') && readFileSync(join(cwd, 'the trace.json')).includes('"last"');
      while (child.exitCode === null && !hasSlice()) await delay(10);
      child.kill(signal);
      assert.deepEqual(await exited, exit);
      const slices = (await lanesOf(eventsIn(cwd))).flatMap(({ entries }) => named(entries, 'last'));
      assert.equal(slices.at(-1).args.unfinished, signal === 'SIGKILL' ? true : undefined);
    });
  }

  test('that can no longer be written stays whole, and the program goes on', async () => {
    const cwd = folderFor(`
      const pinned = [];
      for (let i = 0; i < 30_000; i++) await go(() => pinned.length);
      console.log('done');`);
    // The first run fills the compile cache, which the limit would not allow.
    await node([CLI, 'build'], { cwd });
    const limited = ['-c', 'ulimit -f 400 && exec "$@"', 'sh', process.execPath, ...ARGUMENTS];
    const { stdout, stderr } = await promisify(execFile)('sh', limited, { cwd });
    assert.equal(stdout, 'done\n');
    assert.match(stderr, /^heddle: the trace has stopped: EFBIG[^\n]*\n$/);
    assert.ok(eventsIn(cwd).length > 100);
  });

  test('is asked for by HEDDLE_TRACE, which reaches child processes only with %p in it', async () => {
    const source = `import { fork } from 'node:child_process';
      await go(() => {}, { name: process.send ? 'child' : 'parent' });
      if (!process.send) fork('app.ts');`;
    for (const [name, expected] of [
      ['one.json', ['parent']],
      ['%p.json', ['child', 'parent']],
    ]) {
      const cwd = folderFor(source);
      const { code, stderr } = await node(['--import', join(ROOT, 'dist/register.js'), 'app.ts'], {
        cwd,
        env: { HEDDLE_TRACE: name },
      });
      assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
      const files = readdirSync(cwd).filter((file) => /^(one|\d+)\.json$/.test(file));
      const names = files.flatMap((file) => eventsIn(cwd, file).map((event) => event.name));
      assert.deepEqual([...new Set(names.filter((each) => each === 'parent' || each === 'child'))].sort(), expected);
    }
  });

  test('that cannot be written is refused before the program runs, and harms no program', async () => {
    const cwd = folderWith({ 'app.js': "console.log('ran');", 'other.js': '' });
    for (const [path, reason] of [
      ['missing/trace.json', 'ENOENT: no such file or directory'],
      ['.', 'it is not an ordinary file'],
      ['app.js', 'that is the name of a program'],
    ]) {
      const { code, stdout, stderr } = await node([CLI, 'run', '--trace', path, 'other.js'], { cwd });
      assert.deepEqual([code, stdout], [9, '']);
      assert.ok(stderr.startsWith(`heddle: Cannot write the trace to "${path}": ${reason}`), stderr);
    }
    assert.equal(readFileSync(join(cwd, 'app.js'), 'utf8'), "console.log('ran');");
  });
});

test('the runtime does not load the trace, which leaves shared memory laid out as it was', () => {
  const built = (name) => readFileSync(join(ROOT, 'dist', name), 'utf8');
  assert.doesNotMatch(built('runtime.js'), /class Recorder\b/);
  assert.match(built('trace.js'), /class Recorder\b/);
  assert.doesNotMatch(built('trace.js'), /\b(reserve|define[A-Z]\w*)\(/);
});
