// The process queue, and signals to a process that moves. The bodies are listed functions, which need no compiler.
import assert from 'node:assert/strict';
import { list } from '../../src/heap/builtins.ts';
import { Pid } from '../../src/process/pid.ts';
import { Process } from '../../src/process/process.ts';
import { Question } from '../../src/process/questions.ts';
import type { Self } from '../../src/process/self.ts';
import { yieldToOthers } from '../../src/scheduler/await.ts';
import { Context } from '../../src/scheduler/context.ts';
import { wakeUp } from '../../src/scheduler/idle.ts';
import { Parcel } from '../../src/scheduler/migration.ts';
import { usual } from '../../src/scheduler/run-queues.ts';
import { defineSequel } from '../../src/scheduler/sequels.ts';
import { state } from '../../src/scheduler/state.ts';
import { BODY, DETACHED, FOLLOWING, FREE, Task } from '../../src/scheduler/task.ts';
import { STEP } from '../../src/sync/step.ts';
import { offerTo, processQueue as queue } from '../../src/threads/lanes.ts';
import { PROCESSES } from '../../src/threads/roles.ts';
import { COUNTERS, total } from '../../src/threads/table.ts';
import { setImmediate } from './clock.ts';
import { ME, oneOf, randomBelow, THREADS } from './lockstep.ts';
import { checkOrderOfEachSender, checkTakenOnce, note, noted, scenario, valueFrom } from './scenario.ts';

function enqueue(body: (me: Self) => unknown): Pid {
  const pid = new Pid(ME, undefined);
  const task = new Task(null, body, FREE | BODY | DETACHED);
  task.setContext(new Context(pid, usual));
  new Process(pid, task);
  const parcel = new Parcel();
  assert.ok(parcel.add(task, Number.POSITIVE_INFINITY));
  offerTo(PROCESSES, [parcel.seal()]);
  wakeUp();
  return pid;
}

const maybePause = () => randomBelow(2) === 0 && new Promise<void>(setImmediate);

function brief(): void {
  note('taken', 1);
  note('entered', ME);
}
list('model:brief', brief);

/** Nobody waits for them, so only the queue keeps the program alive. */
export const processQueue = scenario({
  prepare: () => oneOf(THREADS),
  async play(spawner, thread) {
    for (let count = thread === spawner ? 2 : randomBelow(2); count > 0; count--) {
      await maybePause();
      note('given', 1);
      enqueue(brief);
    }
  },
  check() {
    checkTakenOnce();
    assert.ok(queue.isEmpty && !noted('entered').includes(0));
  },
});

const MESSAGES_EACH = 3;

const afterMoving = defineSequel((me: Self) => roam(me));
const afterReceiving = defineSequel((me: Self, _b, message): unknown => {
  if (message instanceof Question) message.reply([message.message]);
  else note('taken', (message as number[])[0]);
  note('entered', ME);
  if (noted('taken').length === MESSAGES_EACH * THREADS.length) return { pid: me.pid };
  const task = state.current as Task;
  if (noted('entered').length === 1 || randomBelow(2) === 0) task.flags |= FOLLOWING;
  task.more.partnerThread = 3 - ME;
  return afterMoving(yieldToOthers(), me, undefined);
});

/** Changes workers after its first message, and after half of the others. */
const roam = (me: Self): unknown => afterReceiving(me[STEP](), me, undefined);
list('model:roam', roam);

let earlierMoves = 0;

export const migrating = scenario({
  prepare() {
    earlierMoves = total(COUNTERS.migrations);
    return enqueue(roam);
  },
  async play(pid, thread) {
    for (let index = 0; index < MESSAGES_EACH; index++) {
      await maybePause();
      note('given', valueFrom(thread, index));
      pid.send([valueFrom(thread, index)]);
    }
    assert.equal(((await pid.join()) as { pid: Pid }).pid, pid);
  },
  check() {
    checkTakenOnce();
    checkOrderOfEachSender(noted('taken'));
    // It may follow a sender back before it takes a message.
    assert.ok(total(COUNTERS.migrations) > earlierMoves, 'It did not move');
  },
});

export const dying = scenario({
  prepare: () => ({ pid: enqueue(roam), killer: oneOf(THREADS) }),
  async play({ pid, killer }, thread) {
    for (let index = 0; index < 2; index++) {
      const value = valueFrom(thread, index);
      const answer = await pid.ask(value).catch((error) => error);
      if (!['killed', 'noproc'].includes(answer.reason)) assert.deepEqual(answer, [value]);
    }
    if (thread === killer) pid.kill();
    await assert.rejects(pid.join(), { reason: 'killed' });
  },
  check: () => assert.ok(noted('entered').length >= 2),
});
