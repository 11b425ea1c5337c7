// Captures, messages and results give the same copy, or the same error, in place and between threads.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chan } from 'heddle';
import { testCases } from './isolation/cases.ts';

const values = `import { inspect } from 'node:util';
import { chan, isolate, IsolationError, spawn } from 'heddle';
class Box { #held; constructor(held) { this.#held = held; } [Symbol.for('nodejs.util.inspect.custom')]() { return ['Box', this.#held]; } }
class Fault extends RangeError {}

/** Gives the value, and whether it holds something that cannot be copied. */
export function generate(seed) {
  const below = (n) => (seed = (seed * 48271 + 11) % 2147483647) % n;
  const pick = (...choices) => choices[below(choices.length)]();
  const made = [];
  let isBad = false;
  const bad = (value) => ((isBad = true), value);
  const leaf = () => pick(() => below(1e9) - 5e8, () => -0, () => NaN, () => below(99) / 7, () => 2n ** 70n, () => undefined, () => null,
    () => 'é世\\ud800'.repeat(below(20)), () => Symbol.for('s'), () => new Date(below(1e9)), () => /a/gi, () => Buffer.from('abc'),
    () => new Float64Array([1.5]), () => made[below(made.length + 1)], () => Object.assign(new Fault('f'), { stack: 's', code: below(9) }),
    () => (below(6) ? true : bad(pick(() => new WeakSet(), () => Symbol('u'), () => ({ get x() { return 1; } }), () => new Proxy({}, {})))));
  const hide = (holder, depth) => Object.defineProperty(holder, 'hidden', { value: value(depth) });
  function value(depth) {
    if (depth === 0) return leaf();
    const items = () => Array.from({ length: below(4) }, () => value(depth - 1));
    const fields = () => Object.fromEntries(items().map((item, i) => ['abc'[i], item]));
    const result = pick(leaf, items, items, fields, fields, () => new Map(items().entries()), () => new Set(items()), () => new Box(value(depth - 1)),
      () => hide(fields(), depth - 1), () => hide(items(), depth - 1), () => hide(Array(60).fill(1), depth - 1), () => Object.assign(items(), { 5: 1 }),
      () => Object.assign(items(), { extra: 1 }), () => ({ [Symbol.for('k')]: value(depth - 1) }), () => Object.assign(Object.create(null), fields()),
      () => { const loop = fields(); loop.self = loop; return loop; });
    made.push(result);
    return result;
  }
  const root = value(3);
  return { root, isBad };
}

export const show = (value) => inspect(value, { depth: 12, showHidden: true }).replace(/\\s*(\\[byteOffset\\]|\\[buffer\\]): (\\d+|ArrayBuffer {[^}]*})/g, '')
  // The stack heads the error too. V8 may keep it behind an accessor, and the lines then break elsewhere.
  .replaceAll('[stack]: [Getter/Setter]', "[stack]: 's'").replace(/\\s+/g, ' ');
const refusal = (error) => (error instanceof IsolationError ? 'refused' : String(error));

export async function differences(from, to) {
  const echo = spawn(async (me) => { for await (const [value, reply] of me) await reply.send(show(value)); });
  const found = [];
  for (let seed = from; seed < to; seed++) {
    const { root, isBad } = generate(seed * 7919);
    const reply = chan(1);
    const ways = {
      capture: () => isolate(() => show(root)),
      message: () => (echo.send([root, reply]), reply.recv()),
      result: async () => show(await isolate(() => generate(seed * 7919).root)),
    };
    for (const [way, cross] of Object.entries(ways)) {
      const got = await (async () => cross())().catch(refusal);
      if (got !== (isBad ? 'refused' : show(root))) found.push([seed, way, got, show(root)]);
    }
  }
  echo.kill();
  return found.slice(0, 1);
}`;

const tooLarge = (source) => `(async () => { const big = ${source}; const outcomes = [];
  const echo = spawn((me) => me.receive());
  for (const cross of [() => isolate(() => typeof big), () => echo.send(big), () => isolate(() => ${source}), () => chan(1).send([big, new Map()])])
    outcomes.push(await (async () => cross())().then(() => 'crossed', (e) => /256 MiB/.test(e.message) || e.message));
  echo.kill(); return outcomes; })()`;

testCases('a copy', {
  threads: [1, 3],
  places: ['main', 'process'],
  files: { 'values.ts': values },
  setup: `import { differences } from './values.ts';
    function nest(n) { let list = null; while (n-- > 0) list = n % 2 ? [list] : { 0: list }; return list; }
    function depthOf(list) { let n = 0; for (; list; n++) list = list[0]; return n; }`,
  cases: [
    ['of a generated value is exact, or refused', 'differences(1, 120)', []],
    [
      'may be nested 100,000 deep',
      `(async () => { const list = nest(1e5); const echo = spawn((me) => me.receive()); echo.send(await isolate(() => list));
      return depthOf(await echo.join()); })()`,
      100_000,
    ],
    ['is refused past the limit, in text', tooLarge("Array(300).fill('x'.repeat(2 ** 20))"), [true, true, true, true]],
    ['is refused past the limit, in bytes', tooLarge('new Uint8Array(2 ** 28 + 1)'), [true, true, true, true]],
  ],
});

test('plain text past the limit is refused in place too', () => {
  const line = 'x'.repeat(2 ** 20);
  const records = Array.from({ length: 300 }, () => ({ line }));
  for (const text of [Array(300).fill(line), records, 'x'.repeat(2 ** 28), { text: 'x'.repeat(2 ** 28) }])
    assert.throws(() => chan(1).trySend(text), /256 MiB/);
});
