// Runs a table of expressions in one program, on several numbers of threads and from several places.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { runProgram } from '../support/run.ts';

const PLACES = {
  main: (source) => `async () => ${source}`,
  task: (source) => `() => go(async () => ${source})`,
  process: (source) => `() => isolate(async () => ${source})`,
};

const PRELUDE = `import * as heddle from 'heddle';
import { chan, currentThread, freeze, go, isolate, IsolationError, perThread, sleep, spawn } from 'heddle';
async function report(index, place, line, run) {
  const outcome = await run().then((value) => ({ value }), (error) => ({ error: String(error) }));
  console.log('@' + JSON.stringify({ index, place, line, ...outcome }));
}`;

/** Matches the text of an IsolationError after "Cannot …: ". */
export const refused = (pattern) => ({ refused: pattern });
export const throws = (pattern) => ({ throws: pattern });

function check({ value, error, line }, expected) {
  if (!expected?.refused && !expected?.throws) return assert.deepEqual(error ?? value, expected);
  assert.match(error ?? `It gave ${JSON.stringify(value)}`, expected.throws ?? /^IsolationError: Cannot [^:]+: /);
  assert.doesNotMatch(error, /\$h_/);
  if (expected.throws) return;
  assert.match(error.replace(/^.*?: .*?: /, ''), expected.refused);
  assert.match(error, new RegExp(`\\. [A-Z].*\\. \\(at .*app\\.ts:${line}:\\d+\\)$`));
}

/** A case is `[title, expression, expected, places]`. */
export function testCases(title, { setup = '', files, threads = [1, 2, 8], places = Object.keys(PLACES), cases }) {
  const lines = `${PRELUDE}\n${setup}`.split('\n');
  for (const [index, [, source, , own = places]] of cases.entries()) {
    for (const place of own) {
      const run = PLACES[place](source.replace(/\n\s*/g, ' '));
      lines.push(`await report(${index}, '${place}', ${lines.length + 1}, async () => (${run})());`);
    }
  }
  let runs = null;
  async function runAll() {
    const outcomes = [];
    for (const count of threads) {
      const { stdout, stderr, code } = await runProgram(lines.join('\n'), { threads: count, files });
      assert.deepEqual({ code, stderr }, { code: 0, stderr: '' }, stderr + stdout.slice(-300));
      for (const [, json] of stdout.matchAll(/^@(.*)$/gm)) outcomes.push(JSON.parse(json));
    }
    return outcomes;
  }
  describe(title, () => {
    for (const [index, [name, , expected, own = places]] of cases.entries()) {
      test(name, async () => {
        runs ??= runAll();
        const outcomes = (await runs).filter((outcome) => outcome.index === index);
        assert.equal(outcomes.length, threads.length * own.length);
        for (const outcome of outcomes) check(outcome, expected);
        const texts = new Set(outcomes.map(({ error }) => error?.replace(/\/\S+\/|:\d+:\d+/g, '')));
        assert.equal(texts.size, 1, [...texts].join('\n'));
      });
    }
  });
}

/** The files of a package in the program's node_modules. */
export function packageOf(name, manifest, files) {
  const all = { 'package.json': JSON.stringify({ name, main: 'index.js', ...manifest }), ...files };
  return Object.fromEntries(Object.entries(all).map(([file, text]) => [`node_modules/${name}/${file}`, text]));
}
