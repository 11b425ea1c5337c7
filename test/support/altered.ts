// Runs a program on a copy of the build whose runtime has been altered, to reach in a moment what would take days.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { folderWith, node, ROOT } from './run.ts';

export type Edit = [from: string | RegExp, to: string];

/** Runs the code on each thread, in the runtime's own scope, once that has loaded. */
export const atStart = (code: string): Edit => [/return \{ [^\n]* \};\n\}\)\(\);\n/, `${code};\n$&`];

/** Returns the path of the copy's `heddle` command. */
export function alteredCommand(edits: Edit[]): string {
  const copy = folderWith({ 'package.json': readFileSync(join(ROOT, 'package.json')) });
  cpSync(join(ROOT, 'dist'), join(copy, 'dist'), { recursive: true, filter: (path) => !path.endsWith('dist/types') });
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  const runtime = join(copy, 'dist/runtime.js');
  let text = readFileSync(runtime, 'utf8');
  for (const [from, to] of edits) {
    assert.ok(text.replace(from, to) !== text, `The runtime no longer contains ${from}`);
    text = text.replace(from, to);
  }
  writeFileSync(runtime, text);
  return join(copy, 'dist/cli.js');
}

/** Defines a test for each case. They run one after another in one program, with `between` after each. */
export function testInOneProgram(command: string, prelude: string, cases: object, threads: number, between = '') {
  const titles = Object.keys(cases);
  const steps = titles.map(
    (title, index) => `await (async () => { ${cases[title]} })(); ${between}; console.log(${index});`,
  );
  const cwd = folderWith({ 'app.ts': [prelude, ...steps].join('\n') });
  let outcome: ReturnType<typeof node> | undefined;
  for (const [index, title] of titles.entries()) {
    test(title, async (context) => {
      outcome ??= node([command, 'run', '--threads', String(threads), 'app.ts'], { cwd, timeout: 240_000 });
      const { code, stdout, stderr } = await outcome;
      const passed = stdout.split('\n').length - 1;
      if (index > passed) return context.skip('an earlier case has failed');
      assert.ok(index < passed && (code === 0 || index < titles.length - 1), `Exit code ${code}\n${stderr}`);
    });
  }
}
