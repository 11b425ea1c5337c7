// Written samples log the same under plain Node, outside tasks, in a task, under stress and on a worker.
import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { assertSameTraces, runEveryWay } from './compiler/differential.ts';
import { samplesIn } from './compiler/samples.ts';

const SUITES = {
  JavaScript: { files: ['expressions', 'statements', 'scopes', 'functions', 'classes', 'arrays'], lowered: false },
  'TypeScript and `using`': { files: ['lowered'], lowered: true },
};

for (const [name, { files, lowered }] of Object.entries(SUITES)) {
  describe(name, () => {
    const samples = files.flatMap((file) => samplesIn(`${file}.txt`));
    const all = samples.flatMap(({ cases }) => cases);
    let results = [];
    before(async () => {
      results = await runEveryWay(all, { lowered });
    });

    for (const { title, cases } of samples) {
      test(title, () => {
        assert.ok(results[all.indexOf(cases.at(-1))].expected.length > 0, 'the sample must log');
        for (const each of cases) {
          const result = results[all.indexOf(each)];
          assert.doesNotMatch(result.expected.at(-1) ?? '', /^uncaught/, 'the sample must run to its end');
          assertSameTraces(each, result);
          assert.ok(each.stays || result.traces['on a worker'], 'a worker must run the sample');
        }
        if (!cases[0].stays)
          assert.ok(
            cases.some((each) => results[all.indexOf(each)].moves > 0),
            'stress must serialise the task',
          );
      });
    }
  });
}
