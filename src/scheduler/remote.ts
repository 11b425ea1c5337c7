// Runs a function of the runtime's on a chosen thread, as a task in the heap that the event loop sees there.

import { Frame, NativeCode, SUSPEND, saveAgain } from '../code/frames.ts';
import { allocate } from '../platform/allocator.ts';
import { incarnationOf, SELF } from '../platform/incarnation.ts';
import { THREAD } from '../platform/settings.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { touchThread } from './heaps.ts';
import { Parcel, sendParcel } from './migration.ts';
import { openQueues } from './run-queues.ts';
import { defineSequel } from './sequels.ts';
import { BOUND, FREE, STARTED, Task } from './task.ts';

/** The code of the error of a call that found its thread gone, and so has not begun. */
export const THREAD_GONE = 'HEDDLE_THREAD_GONE';

/** Call it while the runtime loads. `body` may wait as a twin does, or give a promise. Its arguments must be copies. */
export function defineRemote<A, B = undefined>(body: (a: A, b: B) => unknown): (thread: number, a: A, b?: B) => Task {
  const thenRun = defineSequel(body);
  const code = new NativeCode((frame, input, throws) => {
    if (throws) throw input;
    if (frame.pc !== 0) return input;
    if (frame.c !== SELF)
      throw Object.assign(new Error('The thread that was to be visited has died'), { code: THREAD_GONE });
    const result = thenRun(touchThread(), frame.a as A, frame.b as B);
    return result === SUSPEND ? saveAgain(frame, 1) : result;
  });
  return (thread, a, b) => {
    const task = new Task(null, undefined, STARTED | FREE | BOUND);
    task.frame = new Frame(code, 0, null, a, b, incarnationOf(thread));
    if (thread === THREAD) openQueues(task).woken.push(task);
    else {
      const parcel = new Parcel();
      parcel.add(task, Number.POSITIVE_INFINITY);
      sendParcel(thread, parcel.seal(allocate));
    }
    counters[COUNTERS.tasks]++;
    return task;
  };
}
