// Says one of each kind of thing to another node. Its code is harmless on any data, as the fuzzer needs.
import { basename } from 'node:path';
import { Binary, freeze, perThread, Question, self, spawn, taskLocal } from 'heddle';
import { marked } from 'marked';

export class Point {
  #x = 1;
  static origin = 0;
  get x() {
    return this.#x;
  }
}
const TABLE = freeze({ names: ['a', 'b'], kind: Symbol.for('kind') });
const local = taskLocal();
const cache = perThread(() => 1);

export function samples() {
  const cycle = { point: new Point(), when: new Date(1), pattern: /a/, boxed: Object(1), big: 2n ** 70n };
  cycle.self = cycle;
  const step = [1];
  const named = function again() {
    return [again, step];
  };
  const bytes = [Buffer.from('abc'), Float64Array.of(1), new DataView(new ArrayBuffer(4))];
  return [cycle, named, bytes, new RangeError('a'), new Map([[TABLE, new Set([1.5])]]), basename, Object.create(null)];
}

export async function converse(node) {
  const { parse } = marked;
  const body = async (me) => {
    for await (const mail of me)
      if (mail instanceof Question) mail.reply([TABLE.names, local.get(), cache(), typeof parse]);
  };
  const pid = local.run('value', () => spawn(body, { on: node, timeout: 60_000 }));
  const me = self();
  for (let id = 0; id < 10; id++)
    pid.send({ id, from: me.pid, text: 'λ'.repeat(id * 30), list: [0.5, null, new Map([[1, Uint8Array.of(2)]])] });
  for (const sample of [...samples(), Binary.from('x'.repeat(70))]) pid.send(sample);
  me.link(pid);
  me.unlink(pid);
  await pid.ask('anything');
  pid.exit(new Error('done'));
  await pid.join().catch(() => {});
}
