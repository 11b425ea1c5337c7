// Checks programs against the declarations that the package ships, as a project that has installed it would.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { folderWith, node, ROOT } from './support/run.ts';

const TSC = join(ROOT, 'node_modules/typescript/bin/tsc');

test('the shipped types accept the examples and a correct program, and refuse each misuse', async () => {
  const program = readFileSync(join(import.meta.dirname, 'otp/typed-program.txt'), 'utf8');
  const compilerOptions = {
    strict: true,
    noEmit: true,
    target: 'es2023',
    lib: ['es2023', 'esnext.disposable'],
    module: 'nodenext',
    types: ['node'],
    allowImportingTsExtensions: true,
  };
  const cwd = folderWith({
    'app.ts': program,
    'tsconfig.json': JSON.stringify({ compilerOptions }),
    'node_modules/heddle/package.json': readFileSync(join(ROOT, 'package.json')),
  });
  cpSync(join(ROOT, 'examples'), join(cwd, 'examples'), { recursive: true });
  for (const name of ['@nats-io', '@types', 'marked'])
    symlinkSync(join(ROOT, 'node_modules', name), join(cwd, 'node_modules', name));
  const emitted = await node([TSC, '--outDir', join(cwd, 'node_modules/heddle/dist/types')]);
  assert.deepEqual([emitted.code, emitted.stdout], [0, '']);

  const { stdout } = await node([TSC, '--pretty', 'false'], { cwd });
  const refused = new Set(stdout.match(/^\S+?\(\d+(?=,\d+\): error)/gm));
  const misuses = program
    .split('\n')
    .flatMap((line, index) => (line.endsWith('// misuse') ? `app.ts(${index + 1}` : []));
  assert.deepEqual([...refused], misuses, stdout);
});
