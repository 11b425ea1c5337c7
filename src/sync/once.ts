import { Cancelled } from '../errors.ts';
import { type Packed, unpack } from '../heap/pack.ts';
import { awaitValue } from '../scheduler/await.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { packOutcome } from '../scheduler/outcome.ts';
import { awaitCall, defineCleanUp, defineSequel } from '../scheduler/sequels.ts';
import { Failure } from '../scheduler/task.ts';
import { WaitQueue } from '../scheduler/wait-queue.ts';
import { listPush } from '../threads/shared-list.ts';
import { checkFunction } from './arguments.ts';
import { defineHoldable, Holdable } from './holdable.ts';
import { VALUES } from './primitive.ts';

// The modes. A Once that fails inflates, and `count` is then its packed error.
const FRESH = 0;
const RUNNING = 1;
const SUCCEEDED = 2;
const FAILED = 3;

/** Runs the first body that it is given. Every caller waits for that one, and gets its error if it fails. A handle. */
export class Once extends Holdable {
  readonly #waiters = new WaitQueue('a Once', this);
  /** If the first caller is cancelled, the next one's body runs instead. */
  declare run: (body: () => unknown) => Promise<void>;

  #end(failure: Failure | undefined): void {
    const mode = !failure ? SUCCEEDED : failure.error instanceof Cancelled ? FRESH : FAILED;
    const error: Packed = mode === FAILED ? packOutcome(failure)[1] : 0;
    // The record frees the error.
    if (mode === FAILED) this.toRecord();
    this.enter();
    if (mode === FAILED) listPush(this.address + VALUES, error);
    this.mode = mode;
    this.count = error;
    this.holder = 0;
    this.#waiters.wakeAll();
    this.leave();
  }

  /** @internal */
  abandon(): void {
    this.#end(new Failure(new Cancelled()));
  }

  /** @internal */
  queues(): WaitQueue[] {
    return [this.#waiters];
  }

  static {
    const thenEnd = defineCleanUp(
      (once: Once, failure) => once.#end(failure),
      true,
      (once) => once.abandon(),
    );
    const thenNothing = defineSequel(() => undefined);
    const attempt = defineSequel((once: Once, body: unknown): unknown => {
      throwIfCancelled();
      once.enter();
      const { mode } = once;
      if (mode === FRESH) once.mode = RUNNING;
      const suspend = mode === RUNNING ? once.#waiters.park(undefined) : undefined;
      once.leave();
      if (mode === FAILED) throw unpack(once.count);
      if (mode === FRESH)
        return thenNothing(
          thenEnd(once.held(), () => awaitCall(body)),
          undefined,
          undefined,
        );
      return suspend && attempt(suspend, once, body);
    });
    defineHoldable(Once);
    const run = (once: Once, body: unknown): unknown => {
      checkFunction("Once.run's body", body);
      return attempt(awaitValue(undefined), once, body);
    };
    defineWaiting(Once, 'run', run, true);
  }
}
