// The files that a process's own code opens. They come in a promise, and end with the process. Rule 10.
import { stamping } from '../code/code.ts';
import { isCompiled, sitesBelow } from '../diagnostics/stack-traces.ts';
import { wrapExports } from '../heap/originals.ts';
import type { Pid } from '../process/pid.ts';
import { closeWith } from '../process/resources.ts';
import { currentContext } from '../scheduler/context.ts';

function apply(original: () => unknown, self: unknown, args: unknown[]): unknown {
  const opening = Reflect.apply(original, self, args) as Promise<object>;
  const pid = stamping.isPaused ? undefined : (currentContext()?.process as Pid | undefined);
  const [caller] = pid ? sitesBelow(apply) : [];
  if (!pid || !caller || !isCompiled(caller)) return opening;
  return opening.then((handle) => {
    closeWith(pid, handle);
    return handle;
  });
}

/** On a worker. */
export const wrapOpeners = (): void => wrapExports('fs/promises', { open: apply });
