// Runs the programs in the docs. A block of text after one is what it prints, with `…` for anything.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const read = (page) => readFileSync(join(ROOT, page), 'utf8');
const pagesIn = (folder) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));

const fails = ([, , text]) => Number(text?.startsWith('IsolationError') === true);
const SEPARATOR = '-----\n';
const patternOf = (text) => new RegExp(`^${text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replaceAll('…', '.*')}$`);

describe('the programs print what the page says', { concurrency: 2 }, () => {
  for (const page of [
    'README.md',
    ...pagesIn('docs/guides'),
    'docs/errors.md',
    'docs/net.md',
    'docs/simulation.md',
    'docs/metrics.md',
  ]) {
    test(page, async () => {
      const programs = [...read(page).matchAll(/```ts\n(.*?)```(?:\s*```text\n(.*?)```)?/gs)];
      assert.ok(programs.length > 0);
      // One after another in one process, which loads the compiler once. One that fails may have spoilt a package.
      programs.sort((a, b) => fails(a) - fails(b));
      const cwd = folderWith({
        ...Object.fromEntries(programs.map(([, source], index) => [`${index}.ts`, source])),
        'main.js': `for (let index = 0; index < ${programs.length}; index++) {
          await import('./' + index + '.ts').catch((error) => console.log(String(error)));
          process.stdout.write(${JSON.stringify(SEPARATOR)});
        }`,
      });
      symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
      const { code, stdout, stderr } = await node([CLI, 'run', 'main.js'], { cwd });
      assert.equal(code, 0, stderr);
      const outputs = stdout.split(SEPARATOR);
      for (const [index, [, source, text = '']] of programs.entries())
        assert.match(outputs[index], patternOf(text), `${source}\nprinted ${outputs[index]}`);
    });
  }
});

test('the reference has every name that is exported', () => {
  const reference = read('docs/reference.md');
  const exports = ['api.ts', 'cluster.ts', 'index.ts', 'library/otp.ts', 'net/api.ts'].flatMap((file) =>
    Array.from(read(`src/${file}`).matchAll(/export (?:type )?{(.*?)}/gs), ([, names]) =>
      names.match(/\w+(?=,|\s*$)/g),
    ),
  );
  assert.ok(exports.flat().length > 70);
  assert.deepEqual(
    exports.flat().filter((name) => !new RegExp(`\`${name}[\`(]`).test(reference)),
    [],
  );
});

test('every link leads to a file, and to a heading that it has', () => {
  const anchorsOf = (page) =>
    Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = ['README.md', 'ARCHITECTURE.md', ...pagesIn('docs')].flatMap((page) =>
    Array.from(
      read(page)
        .replace(/```.*?```/gs, '')
        .matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g),
    )
      .filter(([, file, anchor]) => {
        const target = file ? join(dirname(page), file) : page;
        return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page} ${link}`),
  );
  assert.deepEqual(broken, []);
});
