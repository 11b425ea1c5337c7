// Lets the main thread run processes itself, as a worker does, so that no other thread ever starts.
// They get the same copies and the same errors. What takes a second thread is missing: stuck code is never ended.
import { HOLDER } from '../abi/image.ts';
import { linkHooks, type Module, type Slots } from '../code/module.ts';
import { copyKey, isolationHooks } from '../heap/isolation.ts';
import { intrinsics } from '../link/intrinsics.ts';
import { settings } from '../platform/settings.ts';
import { processBehindCallback, touchOnWorker } from '../process/first-touch.ts';
import { guardCallbacks } from '../process/resources.ts';
import { reportFailure } from '../scheduler/outcome.ts';
import { culpritOf } from '../scheduler/rejections.ts';

/** Call it before the program's first task. */
export function useOneThread(): void {
  Object.assign(settings, { oneThread: true, threads: 1 });
  guardCallbacks();
  intrinsics.touch = touchOnWorker;
  linkHooks.slotsFor = slotsWithCopies;
  catchErrorsOfProcesses();
}

const NO_COPIES = {};

/** A process that carries a copy of a module's variable reads that. */
function slotsWithCopies(module: Module): Slots {
  const slots: Slots = {};
  for (const [index, { key, member }] of module.info.slots.entries()) {
    const name = copyKey(module, index);
    const isCopied = (): boolean => name in (isolationHooks.currentCopies() ?? NO_COPIES);
    if (member) {
      const get = (): unknown => (isCopied() ? { [member.name]: slots[key] } : module.slots[key + HOLDER]);
      Object.defineProperty(slots, key + HOLDER, { get });
    }
    Object.defineProperty(slots, key, {
      get: () => (isCopied() ? isolationHooks.currentCopies()?.[name] : module.slots[key]),
      set(value) {
        module.slots[key] = value;
      },
    });
  }
  return slots;
}

/** An error in a process's callback ends that process, and the main program's listeners must not hear of it. */
function catchErrorsOfProcesses(): void {
  const emit = process.emit as (...args: unknown[]) => boolean;
  process.emit = function (this: unknown, ...args: unknown[]) {
    const [event, error] = args;
    const isUnhandled = event === 'uncaughtException' || event === 'unhandledRejection';
    const culprit = isUnhandled && (culpritOf(error) ?? processBehindCallback());
    if (!culprit) return emit.apply(this, args);
    reportFailure(error, culprit);
    return true;
  } as typeof process.emit;
}
