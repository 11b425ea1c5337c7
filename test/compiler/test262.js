// Runs test262's `language/` tests inside tasks, normally and under stress, and compares with plain Node.
//
//   node test/compiler/test262.js CHECKOUT [--sloppy] [PATH ...]      each PATH is a folder or a file under test/language
//
// A test's text becomes the body of a function in a module, so it is strict. With `--sloppy`, the tests that must not be
// strict run instead, in CommonJS files. Left out are those that need a module of their own, those that must not parse,
// and those that plain Node fails in this wrapping.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({
  options: { sloppy: { type: 'boolean', default: false } },
  allowPositionals: true,
});
const [checkout, ...paths] = positionals;
if (!checkout) throw new Error('Usage: node test/compiler/test262.js CHECKOUT [--sloppy] [PATH ...]');
const language = join(checkout, 'test/language');
const CLI = join(import.meta.dirname, '../../dist/cli.js');
const BATCH = 400;
/** The exit code of a process whose last test has changed `Array.prototype` for good. */
const SPOILT = 3;
const scratch = mkdtempSync(join(tmpdir(), 'heddle-test262-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

const listIn = (text, key) => new RegExp(`^${key}: *\\[(.*)\\]`, 'm').exec(text)?.[1].split(/, */) ?? [];

/** One module for each set of harness files. Gives the statement that imports all that it declares. */
const harnesses = new Map();
function importOf(includes) {
  const key = includes.join();
  if (!harnesses.has(key)) {
    const text = includes.map((name) => readFileSync(join(checkout, 'harness', name), 'utf8')).join('\n');
    const declared = text.matchAll(/^(?:async )?(?:function\*?|var|let|const) ([\w$]+)/gm);
    const names = [...new Set(Array.from(declared, (match) => match[1]))];
    const file = `./harness${harnesses.size}.${values.sloppy ? 'cjs' : 'mjs'}`;
    writeFileSync(join(scratch, file), `${text}\n${values.sloppy ? 'module.exports =' : 'export'} { ${names} };`);
    harnesses.set(
      key,
      values.sloppy ? `const { ${names} } = require('${file}');` : `import { ${names} } from '${file}';`,
    );
  }
  return harnesses.get(key);
}

function wrap(name, index) {
  const text = readFileSync(join(language, name), 'utf8');
  const flags = listIn(text, 'flags');
  if (/^negative:/m.test(text) || flags.some((flag) => ['module', 'raw'].includes(flag))) return [];
  if (flags.includes('noStrict') !== values.sloppy) return [];
  const harness = importOf(['sta.js', 'assert.js', ...listIn(text, 'includes')]);
  const [file, exports] = values.sloppy ? [`./${index}.cjs`, 'module.exports ='] : [`./${index}.mjs`, 'export default'];
  writeFileSync(join(scratch, file), `${harness}${exports} function () {${text}\n}`);
  return [{ name, file, isAsync: flags.includes('async') }];
}

// Some tests replace built-ins, so the driver puts them back, and does not rely on them meanwhile.
const driver = (imports, start) => `${imports}
import { readFileSync, writeSync } from 'node:fs';
globalThis.$DONE = (error) => settle(error ? String(error) : '');
const { defineProperty, deleteProperty, ownKeys } = Reflect;
const prototypesOf = (object) => (object ? [object, ...prototypesOf(Object.getPrototypeOf(object))] : []);
const builtins = [Object, Array, Function, String, Number, Boolean, Symbol, BigInt, Promise]
  .flatMap((type) => [type, type.prototype]).concat(globalThis, prototypesOf([].values()), prototypesOf((async function* () {})()));
const originals = builtins.map((object) => Object.setPrototypeOf(Object.getOwnPropertyDescriptors(object), null));
function restore() {
  for (let i = 0; i < builtins.length; i++) {
    ownKeys(builtins[i]).forEach((key) => key in originals[i] || deleteProperty(builtins[i], key));
    ownKeys(originals[i]).forEach((key) => defineProperty(builtins[i], key, originals[i][key]));
  }
}
const isRestored = () => ownKeys(Array.prototype).every((key) => key in originals[builtins.indexOf(Array.prototype)]);
let settle;
process.on('unhandledRejection', () => {});
const attempt = (test) => () => { try { test(); return ''; } catch (error) { return String(error); } };
for (const { file, isAsync } of JSON.parse(readFileSync(new URL('batch.json', import.meta.url), 'utf8'))) {
  let timer;
  const moves = migrations();
  const failure = await new Promise((resolve) => {
    settle = resolve;
    timer = setTimeout(() => { console.error('it never finished'); process.exit(1); }, 2000);
    import(file)
      .then((module) => ${start})
      .then((failure) => (failure || !isAsync) && resolve(failure), (error) => resolve(String(error)));
  });
  restore();
  clearTimeout(timer);
  writeSync(3, JSON.stringify({ failure, moved: migrations() > moves }) + '\\n');
  if (!isRestored()) process.exit(${SPOILT});
}
process.exit();`;
writeFileSync(join(scratch, 'plain.mjs'), driver('const migrations = () => 0;', 'attempt(module.default)()'));
writeFileSync(
  join(scratch, 'task.mjs'),
  driver(
    "import { go, stats } from 'heddle'; const migrations = () => stats().migrations;",
    'go(attempt(module.default))',
  ),
);

/** A test that ends its process fails, and a new process takes the rest. */
function run(tests, args, env) {
  const results = [];
  while (results.length < tests.length) {
    const batch = tests.slice(results.length, results.length + BATCH);
    writeFileSync(join(scratch, 'batch.json'), JSON.stringify(batch));
    const { output, status } = spawnSync(process.execPath, args, {
      cwd: scratch,
      env: { ...process.env, HEDDLE_CACHE_DIR: join(scratch, 'cache'), ...env },
      stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
      encoding: 'utf8',
      timeout: 60_000,
      killSignal: 'SIGKILL',
    });
    const lines = output[3].split('\n').filter(Boolean);
    results.push(...lines.map((line) => JSON.parse(line)));
    if (lines.length < batch.length && status !== SPOILT) results.push({ failure: `The process ended: ${output[2]}` });
  }
  return results;
}

const filesIn = (path) =>
  path.endsWith('.js') ? [path] : readdirSync(join(language, path), { recursive: true }).map((f) => join(path, f));
const wrapped = (paths.length > 0 ? paths : ['.'])
  .flatMap(filesIn)
  .filter((name) => /(?<!_FIXTURE)\.js$/.test(name))
  .sort()
  .flatMap(wrap);
const plain = run(wrapped, ['plain.mjs']);
const tests = wrapped.filter((_, index) => !plain[index].failure);
console.log(`plain Node passes ${tests.length} of ${wrapped.length}`);

for (const [mode, env] of Object.entries({ normal: { HEDDLE_STRESS: '' }, stress: { HEDDLE_STRESS: '1' } })) {
  const results = run(tests, [CLI, 'run', '--threads', '1', 'task.mjs'], env);
  for (const [index, { failure }] of results.entries()) {
    if (failure) console.log(`FAIL ${mode} ${tests[index].name} ${failure.replace(/\s+/g, ' ').slice(0, 200)}`);
  }
  const passed = results.filter(({ failure }) => !failure).length;
  const moved = results.filter((result) => result.moved).length;
  console.log(
    `${mode}: ${passed} of ${tests.length} pass (${((100 * passed) / tests.length).toFixed(2)}%), ${moved} moved`,
  );
  if (passed < 0.99 * tests.length) process.exitCode = 1;
}
