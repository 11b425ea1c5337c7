// Installs the package as a new user would. Packing rebuilds dist/, so it packs a copy of the checkout.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { before, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { checkPackage, createPackageFromTarballData } from '@arethetypeswrong/core';
import { publint } from 'publint';
import { folderWith, ROOT } from './support/run.ts';

/** Nothing of the npm or git that runs this test may lead back to the checkout. */
const inherited = Object.entries(process.env).filter(
  ([name]) =>
    !/^(NODE_TEST_CONTEXT|GIT_(DIR|INDEX_FILE|WORK_TREE)|npm_(package|lifecycle)_.*|npm_config_local_prefix)$/.test(
      name,
    ),
);
const env = {
  ...Object.fromEntries(inherited),
  PATH: dirname(process.execPath) + delimiter + process.env.PATH,
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
};

async function run(cwd, command, ...args) {
  try {
    return (await promisify(execFile)(command, args, { cwd, env, timeout: 400_000 })).stdout;
  } catch (error) {
    assert.fail(`${error.message}\n${error.stdout}`);
  }
}

function copyOfCheckout() {
  const folder = folderWith({});
  for (const name of 'package.json package-lock.json tsconfig.json README.md LICENSE scripts src'.split(' '))
    cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  return folder;
}

const APP = `import { go, isolate } from 'heddle';
import { serve } from 'heddle/net';
import { startServer } from 'heddle/otp';
const server = await startServer(() => ({ double: (n: number) => 2 * n }));
const results: number[] = [await go(() => 1), await isolate(() => 2), await server.call.double(2)];
await server.stop();
console.log(results.join(), typeof serve);`;

async function installAndRun(specifier, files = {}) {
  const cwd = folderWith({ 'app.ts': APP, ...files });
  await run(cwd, 'npm', 'install', specifier);
  assert.equal(await run(cwd, 'npx', '--no', 'heddle', 'run', 'app.ts'), '1,2,4 function\n');
  assert.equal(await run(cwd, process.execPath, '--import', 'heddle/register', 'app.ts'), '1,2,4 function\n');
  return cwd;
}

/** The errors show that the types are not `any`. */
const TYPED = `import 'heddle/register';
import { isolate } from 'heddle';
import { serve } from 'heddle/net';
import { startServer } from 'heddle/otp';
export const result: PromiseLike<number> = isolate(() => 1);
// @ts-expect-error
isolate(1);
// @ts-expect-error
serve(1);
// @ts-expect-error
startServer(1);`;

const TYPED_CONFIG = `import { heddle } from 'heddle/vitest';
import { defineConfig } from 'vitest/config';
export default defineConfig({ plugins: [heddle()] });
// @ts-expect-error
heddle(1);`;

describe('installing', { concurrency: 2 }, () => {
  test('from a git URL', async () => {
    const copy = copyOfCheckout();
    const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((each) => [
      '-c',
      each,
    ]);
    for (const command of ['init', 'add --all', 'commit --no-verify --message=copy'])
      await run(copy, 'git', ...settings, ...command.split(' '));
    await installAndRun(`git+${pathToFileURL(copy)}`);
  });

  describe('from npm pack', { concurrency: 1 }, () => {
    let tarball: string;
    before(async () => {
      const copy = copyOfCheckout();
      symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'), 'junction');
      tarball = join(copy, (await run(copy, 'npm', 'pack')).trim().split('\n').pop());
    });

    test('runs, and has types under nodenext and bundler, also for CommonJS', async () => {
      const cwd = await installAndRun(tarball, { 'a.mts': TYPED, 'b.cts': TYPED, 'config.mts': TYPED_CONFIG });
      const tsc = (...args) =>
        run(
          cwd,
          join(ROOT, 'node_modules/.bin/tsc'),
          '--noEmit',
          '--strict',
          '--target',
          'es2022',
          '--types',
          'node',
          '--typeRoots',
          join(ROOT, 'node_modules/@types'),
          ...args,
        );
      await tsc('--module', 'nodenext', 'a.mts', 'b.cts', 'app.ts');
      await tsc('--module', 'preserve', '--moduleResolution', 'bundler', 'a.mts', 'b.cts', 'app.ts');
      symlinkSync(join(ROOT, 'node_modules/vitest'), join(cwd, 'node_modules/vitest'), 'junction');
      await tsc('--module', 'nodenext', '--skipLibCheck', 'config.mts');
    });

    test('publint finds nothing', async () => {
      const { messages } = await publint({
        pack: { tarball: new Uint8Array(readFileSync(tarball)).buffer },
        level: 'warning',
      });
      assert.deepEqual(messages, []);
    });

    test('Are the Types Wrong finds nothing that holds for a Node that can require an ES module', async () => {
      const { problems, entrypoints } = await checkPackage(createPackageFromTarballData(readFileSync(tarball)));
      const isOutdated = ({ kind, resolutionKind }) => kind === 'CJSResolvesToESM' || resolutionKind === 'node10';
      assert.deepEqual(
        problems.filter((problem) => !isOutdated(problem)),
        [],
      );
      assert.deepEqual(Object.keys(entrypoints), [
        '.',
        './cluster',
        './net',
        './otp',
        './testing',
        './vitest',
        './register',
        './package.json',
      ]);
    });
  });
});
