// What tasks read from a socket through. A reader takes its data only as it runs, so a cancelled one takes none.
import { DONE } from '../code/frames.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { waiting } from '../scheduler/fibers.ts';
import { wakeAfterPoll } from '../scheduler/processor.ts';
import { defineSequel } from '../scheduler/sequels.ts';
import { Failure, type Task } from '../scheduler/task.ts';
import { WaitQueue } from '../scheduler/wait-queue.ts';
import { STEP } from '../sync/step.ts';

const NEWS = Symbol('news');

/** The tasks that wait until `attempt` gives something, or throws. */
export class Watch extends WaitQueue {
  private readonly attempt: () => unknown;

  constructor(reason: string, attempt: () => unknown) {
    super(reason, null);
    this.attempt = attempt;
  }

  /** The result, or SUSPEND. */
  next(): unknown {
    throwIfCancelled();
    return this.attempt() ?? this.park(undefined);
  }

  override finish(_task?: Task, news?: unknown): unknown {
    return news instanceof Failure ? news : this.next();
  }

  notify(): void {
    if (this.isEmpty) return;
    wakeAfterPoll();
    this.wakeAll(NEWS);
  }
}

export abstract class Reader {
  abstract [STEP](): unknown;

  [Symbol.asyncIterator](): AsyncIterator<never> {
    return { next: () => nextResult.call(this) };
  }
}

const asResult = defineSequel((_a, _b, value) =>
  value === DONE ? { value: undefined, done: true } : { value, done: false },
);
const nextResult = waiting('next', (reader: Reader) => asResult(reader[STEP](), undefined, undefined));
