// Lets the main thread run processes itself, as a worker does, so that no other thread ever starts.
// They get the same copies and the same errors. What takes a second thread is missing: stuck code is never ended.
import { HOLDER, IMPORT_SLOT } from '../abi/image.ts';
import { linkHooks, type Module, modules, type Slots } from '../code/module.ts';
import { copyKey, isolationHooks } from '../heap/isolation.ts';
import { intrinsics } from '../link/intrinsics.ts';
import { settings } from '../platform/settings.ts';
import { processBehindCallback, touchOnWorker } from '../process/first-touch.ts';
import { guardCallbacks } from '../process/resources.ts';
import { reportFailure } from '../scheduler/outcome.ts';
import { culpritOf } from '../scheduler/rejections.ts';
import { simulation } from '../scheduler/state.ts';

/** Call it before the program's first task. */
export function useOneThread(): void {
  Object.assign(settings, { oneThread: true, threads: 1 });
  guardCallbacks();
  prepareForProcesses();
  interceptErrors(failCulprit);
}

/** Lets twins run as a process's on this thread. The main program's run as before. */
export function prepareForProcesses(): void {
  if (intrinsics.touch === touchOnWorker) return;
  intrinsics.touch = touchOnWorker;
  linkHooks.slotsFor = (module) => withCopies({}, module, module.slots);
  for (const module of modules.filter(({ isLinked, isForeign }) => isLinked && !isForeign))
    withCopies(module.slots, module, Object.getPrototypeOf(module.slots));
}

const NO_COPIES = {};

/** A process that carries a copy of a module's variable reads that. */
function withCopies(slots: Slots, module: Module, originals: Slots): Slots {
  for (const [index, { key, member }] of module.info.slots.entries()) {
    if (key === IMPORT_SLOT) {
      Object.defineProperty(slots, key, { get: () => simulation.current?.refuse('import') ?? originals[key] });
      continue;
    }
    const name = copyKey(module, index);
    const isCopied = (): boolean => name in (isolationHooks.currentCopies() ?? NO_COPIES);
    if (member) {
      const get = (): unknown => (isCopied() ? { [member.name]: slots[key] } : originals[key + HOLDER]);
      Object.defineProperty(slots, key + HOLDER, { get });
    }
    Object.defineProperty(slots, key, {
      get: () => (isCopied() ? isolationHooks.currentCopies()?.[name] : originals[key]),
      set(value) {
        originals[key] = value;
      },
    });
  }
  return slots;
}

/** An error in a process's callback ends that process. Returns whether it was one. */
export function failCulprit(error: unknown): boolean {
  const culprit = culpritOf(error) ?? processBehindCallback();
  if (culprit) reportFailure(error, culprit);
  return !!culprit;
}

/** The program's listeners do not hear of an unhandled error that `take` has taken. */
export function interceptErrors(take: (error: unknown) => boolean): void {
  const emit = process.emit as (...args: unknown[]) => boolean;
  function intercept(this: unknown, ...args: unknown[]): boolean {
    const [event, error] = args;
    const isUnhandled = event === 'uncaughtException' || event === 'unhandledRejection';
    return (isUnhandled && take(error)) || emit.apply(this, args);
  }
  process.emit = intercept as typeof process.emit;
}
