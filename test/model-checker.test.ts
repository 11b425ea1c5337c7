// The model checker is worth only the bugs that it finds. Each of these is put into the source as it is bundled.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, type Edit } from './model/check.ts';

const BUGS: [bug: string, scenario: string, symptom: RegExp, edit: Edit][] = [
  [
    'a ring that publishes its tail before the slot',
    'ring',
    /Lost or repeated|Out of order/,
    ['threads/ring.ts', /(store\(this.#slot.*;)\s*(store\(.*TAIL.*;)/, '$2 $1'],
  ],
  [
    'a ring that forgets 32-bit wrap-around',
    'ring',
    /Lost or repeated|Out of order|Livelock/,
    ['threads/ring.ts', '((tail - load(this.#address + HEAD)) | 0)', '(tail - load(this.#address + HEAD))'],
  ],
  [
    'a thief that ignores a failed compare-and-swap',
    'ring',
    /Lost or repeated/,
    ['threads/ring.ts', 'length === 0 || compareAndSwap', 'length === 0 || 1 | compareAndSwap'],
  ],
  [
    'a lock whose woken waiter forgets the other sleepers',
    'wordLock',
    /Missed wake-up/,
    [
      'platform/word-lock.ts',
      'wait(address, sleptOn, PATIENCE);',
      'wait(address, sleptOn, PATIENCE); if (compareAndSwap(address, FREE, HELD)) return;',
    ],
  ],
  [
    'a thread that parks without a last look at its inbox',
    'parking',
    /Missed wake-up|Lost or repeated/,
    ['scheduler/idle.ts', 'hasLetters() || ', ''],
  ],
  [
    'a waker that counts a quiet worker as busy only after it has woken it',
    'parking',
    /Missed wake-up|Lost or repeated/,
    ['threads/table.ts', /(add\(BUSY_WORKERS, 1\);)([\s\S]*?rouse\(state\);)/, '$2 $1'],
  ],
  [
    'a select that two threads can claim at once',
    'selecting',
    /./,
    [
      'scheduler/shared-waiters.ts',
      'compareAndSwap(claim, 0, 1)',
      '(words[claim] === 0 && 1 | compareAndSwap(claim, 0, 1))',
    ],
  ],
  [
    'a cancelled send that keeps its message',
    'channel',
    /leaked/,
    ['scheduler/shared-waiters.ts', 'discard(words[node + MESSAGE]);', ''],
  ],
  [
    'a stolen task that does not look whether it was cancelled on the way',
    'stealing',
    /Missed wake-up/,
    ['scheduler/migration.ts', /(store\(ticket \+ PLACE, THREAD\);)\s*(cancelVisitor\(ticket\);)/, '$2 $1'],
  ],
];

for (const [bug, scenario, symptom, edit] of BUGS) {
  test(`the model checker finds ${bug}`, async (context) => {
    await assert.rejects(check({ scenario, seed: 1, schedules: 20_000 }, [edit]), ({ message }: Error) => {
      context.diagnostic(message.split('\n')[0]);
      return message.startsWith(`${scenario}, seed 1, schedule`) && symptom.test(message);
    });
  });
}

test('a seed replays the same schedules, and another seed gives others', async () => {
  const run = (seed: number) => check({ scenario: 'selecting', seed, schedules: 30 });
  const first = await run(5);
  assert.deepEqual(await run(5), first);
  assert.notEqual((await run(6)).trace, first.trace);
});
