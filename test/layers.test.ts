// The shape of src/: imports point only down the layers, and what Node does not promise is checked.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { folderWith, node, ROOT } from './support/run.ts';

const SOURCE = join(ROOT, 'src');
const FILES = readdirSync(SOURCE, { recursive: true })
  .filter((name) => name.endsWith('.ts'))
  .map((name) => ({ name, text: readFileSync(join(SOURCE, name), 'utf8') }));

/** Lowest first. The other files at the top of src/ are entry points, above all of these. */
const LAYERS =
  'abi errors.ts platform code heap threads scheduler sync process nodes net link diagnostics guard testing monitor trace observer loader cluster coverage vitest'.split(
    ' ',
  );

function mayImport(file, target) {
  const [from, to] = [file, target].map((path) => path.split('/')[0]);
  if (from === 'compiler') return to === 'compiler' || to === 'abi';
  // The library stands on the public API alone, which it imports by name.
  if (from === 'library') return to === 'library';
  if (to === 'library') return from === 'index.ts';
  if (to === 'compiler') return from === 'loader' || from === 'coverage';
  // The loader is an entry point's body, and so loads the whole runtime.
  if (!LAYERS.includes(from) || to === 'runtime.ts')
    return from.endsWith('.ts') || from === 'loader' || from === 'vitest';
  return LAYERS.includes(to) && LAYERS.indexOf(to) <= LAYERS.indexOf(from);
}

const withoutComments = (text) => text.replace(/\/\*[\s\S]*?\*\/|(^|\s)\/\/.*/g, '');
const filesThatMatch = (pattern) =>
  FILES.filter(({ text }) => pattern.test(withoutComments(text))).map(({ name }) => name);

test('imports point only down the layers', () => {
  const imports = FILES.flatMap(({ name, text }) =>
    Array.from(text.matchAll(/\b(?:from |import ?\(?)'(\.[^']*)'/g), ([, path]) => [name, join(dirname(name), path)]),
  );
  assert.ok(imports.length > FILES.length);
  assert.deepEqual(
    imports.filter(([file, target]) => !mayImport(file, target)),
    [],
  );
});

test('only platform/atomics.ts uses Atomics', () => {
  assert.deepEqual(filesThatMatch(/\bAtomics\s*[.[;,)]/), ['platform/atomics.ts']);
});

test('the runtime does not load what only other nodes need, which leaves shared memory laid out as it was', () => {
  const built = (name) => readFileSync(join(ROOT, 'dist', name), 'utf8');
  assert.doesNotMatch(built('runtime.js'), /class Peer\b|peers\.js/);
  assert.match(built('peers.js'), /class Peer\b/);
  assert.doesNotMatch(built('peers.js'), /\b(reserve|define(Letter\w*|Message|RecordKind|RuntimeShape|Primitive))\(/);
});

describe('Node still has the undocumented', { concurrency: 2 }, () => {
  async function printed(source, files = {}) {
    const { stdout, stderr } = await node(['app.js'], { cwd: folderWith({ 'app.js': source, ...files }) });
    assert.equal(stderr, '');
    return stdout.trim();
  }

  test('setBlocking on the handle of a piped stdout (platform/output.ts)', async () => {
    const source = "process.stdout._handle.setBlocking(true); console.log('x'.repeat(3_000_000)); process.exit();";
    assert.equal((await printed(source)).length, 3_000_000);
  });

  test("process.binding('natives'), with the text of its functions (heap/originals.ts)", async () => {
    const source = `import { join } from 'node:path'; process.noDeprecation = true;
      console.log(process.binding('natives').path.includes(String(join)));`;
    assert.equal(await printed(source), 'true');
  });

  test('process.moduleLoadList (heap/builtins.ts)', async () => {
    const source = `const has = () => process.moduleLoadList.includes('NativeModule zlib');
      const before = has(); process.getBuiltinModule('zlib'); console.log(before, has());`;
    assert.equal(await printed(source), 'false true');
  });

  test('default Error.prepareStackTrace, first called when the stack is read (diagnostics/stack-traces.ts)', async () => {
    const source = `const error = new Error('a'), format = Error.prepareStackTrace;
      Error.prepareStackTrace = (error) => 'late ' + format(error, []); console.log(error.stack);`;
    assert.equal(await printed(source), 'late Error: a');
  });

  test('run of promise callbacks after the exit event (diagnostics/deadlock.ts)', async () => {
    assert.equal(await printed("process.on('exit', () => Promise.resolve().then(() => console.log('ran')));"), 'ran');
  });

  test('receiveMessageOnPort on a BroadcastChannel (heap/shared-buffers.ts)', async () => {
    const source = `import { receiveMessageOnPort } from 'node:worker_threads';
      const [a, b] = [new BroadcastChannel('c'), new BroadcastChannel('c')];
      a.postMessage('now'); console.log(receiveMessageOnPort(b).message); a.close(); b.close();`;
    assert.equal(await printed(source), 'now');
  });

  test('chance to load a module while register() starts its thread (loader/install.ts)', async () => {
    const source = `import { createRequire, register } from 'node:module';
      class Overlap extends URL { toString() { createRequire(import.meta.url)('./early.js'); return this.href; } }
      process.noDeprecation = true;
      register('data:text/javascript,', new Overlap(import.meta.url));
      console.log('registered'); await import('./early.js');`;
    assert.equal(await printed(source, { 'early.js': "console.log('once');" }), 'once\nregistered');
  });
});
