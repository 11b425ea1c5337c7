// `explore` on planted bugs, and on the same programs put right.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { explore, simulate } from 'heddle/testing';
import { BUGS } from './simulation/bugs.ts';
import { runProgram } from './support/run.ts';

const failureOf = (running) =>
  running.then(
    () => assert.fail('It has not failed'),
    (error) => error,
  );
const found = [];

for (const [bug, kind, options] of BUGS) {
  test(`finds ${bug.name} within 1,000 runs, replays it 100 times, and passes its fix`, async () => {
    const { seed, interleaving, code, name } = await failureOf(explore(() => bug(false), { runs: 1000, ...options }));
    assert.match(`${code ?? name}`, new RegExp(kind));
    assert.ok(interleaving.split('\n').length <= 41);
    for (let replay = 0; replay < 100; replay++)
      assert.equal((await failureOf(simulate(() => bug(false), { seed }))).interleaving, interleaving);
    await explore(() => bug(true), { runs: 300, ...options });
    found.push([bug.name, seed, interleaving]);
  });
}

test('a seed means the same in a new program, on another number of threads', async () => {
  const source = `import { simulate } from 'heddle/testing';
    import { BUGS } from '${pathToFileURL(join(import.meta.dirname, 'simulation/bugs.ts'))}';
    process.chdir(${JSON.stringify(process.cwd())});
    const replayed = [];
    for (const [name, seed] of ${JSON.stringify(found.map(([name, seed]) => [name, seed]))}.reverse()) {
      const [bug] = BUGS.find(([each]) => each.name === name);
      replayed.unshift([name, seed, await simulate(() => bug(false), { seed }).catch((error) => error.interleaving)]);
    }
    console.log(JSON.stringify(replayed));`;
  const { code, stdout, stderr } = await runProgram(source, { threads: 7 });
  assert.equal(code, 0, stderr);
  assert.ok(found.length > 0);
  assert.deepEqual(JSON.parse(stdout), found);
});
