import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import { Binary, isolate } from 'heddle';
import { sharedBytesAfter } from './otp/shared-bytes.ts';
import { it } from './otp/support.ts';

const pattern = (length) => Uint8Array.from({ length }, (_, index) => (index * 7) % 251);
const MB = 2 ** 20;

it('it reads and slices as a Uint8Array does, here and on another thread', async () => {
  for (const length of [0, 1, 64, 65, 1000]) {
    const bytes = pattern(length);
    const binary = Binary.from(bytes);
    for (const range of [[], [1], [-70], [3, 900], [5, 2], [-2000, 2000]]) {
      const [slice, expected] = [binary.slice(...range).slice(1), bytes.slice(...range).slice(1)];
      const read = () => [slice.length, slice.at(0), slice.at(-1), slice.at(5000), slice.toBytes()];
      const wanted = [expected.length, expected.at(0), expected.at(-1), undefined, expected];
      assert.deepEqual([read(), await isolate(read), read()], [wanted, wanted, wanted]);
      assert.deepEqual((await isolate(() => slice.slice(2))).toBytes(), expected.slice(2));
    }
    assert.equal(await isolate(() => binary), binary);
  }
});

it('text is UTF-8', () => {
  for (const text of ['', 'é', 'wärp 🧵'.repeat(50)]) {
    const binary = Binary.from(text);
    assert.deepEqual([binary.toString(), binary.length], [text, Buffer.byteLength(text)]);
  }
  assert.equal(inspect(Binary.from('abc')), 'Binary(3)');
  assert.throws(() => Binary.from([1]), /Uint8Array or a string/);
});

it('no view of its bytes is ever given out or kept', () => {
  for (const length of [8, 800]) {
    const source = pattern(length);
    const binary = Binary.from(source);
    source.fill(0);
    binary.toBytes().fill(0);
    assert.deepEqual([binary.toBytes(), binary.toBytes().buffer.byteLength], [pattern(length), length]);
    assert.deepEqual(Reflect.ownKeys(binary), []);
  }
});

it('binaries made in one long turn cross threads like any other', async () => {
  const bytes = new Uint8Array(10 * MB);
  bytes.set(pattern(500));
  const slice = Array.from({ length: 6 }, () => Binary.from(bytes))[5]
    .slice(100)
    .slice(100, 300);
  assert.deepEqual(await isolate(() => slice.slice(50).toBytes()), pattern(400).slice(250));
  assert.deepEqual(slice.toBytes(), pattern(400).slice(200));
});

it('sending and slicing copy nothing', async () => {
  const bytes = await sharedBytesAfter(`
    const binary = Binary.from(new Uint8Array(1e7).fill(1));
    const slices = await Promise.all(Array.from({ length: 200 }, (_, i) => isolate(() => binary.slice(i))));
    assert.equal(slices[199].length, 1e7 - 199);`);
  assert.ok(bytes < 16 * MB, `${bytes} bytes`);
});

// Each makes 1.2 GB, which is more than there is.
const CHURNS = {
  'in one turn': 'for (let i = 0; i < 120; i++) make(i);',
  'outside tasks': 'for (let i = 0; i < 120; i++) await setImmediate(make(i).length);',
  'between processes': `
    const kept = [];
    for (let i = 0; i < 120; i++) {
      const binary = await isolate(() => make(i));
      assert.equal(await isolate(() => binary.at(-1)), i + 1);
      if (i % 40 === 0) kept.push(await isolate(() => binary.slice(-100).slice(1)));
    }
    // Only these slices have kept their wholes from being used again.
    assert.deepEqual(kept.map((slice) => [...new Set(slice.toBytes())]), [[1], [41], [81]]);`,
};

for (const [where, churn] of Object.entries(CHURNS)) {
  it(`dropped binaries give their memory back (${where})`, async () => {
    const bytes = await sharedBytesAfter(
      `const make = (i) => Binary.from(Buffer.allocUnsafe(1e7).fill(i + 1)); ${churn}`,
    );
    assert.ok(bytes < 500 * MB, `${bytes} bytes`);
  });
}
