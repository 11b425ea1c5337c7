// Where the values of task-locals are: on the task, and outside tasks in an AsyncLocalStorage.
import { AsyncLocalStorage } from 'node:async_hooks';
import { state } from './state.ts';
import type { Locals } from './task.ts';

/** Made on first use, because it slows every promise of the program. */
let storage: AsyncLocalStorage<Locals> | undefined;

export const currentLocals = (): Locals =>
  state.current === null ? storage?.getStore() : state.current.extras?.locals;

/** For plain code. What the body does after an `await` is outside any task. */
export function withLocals<R>(locals: Locals, body: () => R): R {
  storage ??= new AsyncLocalStorage();
  const extras = state.current?.more;
  const outer = extras?.locals;
  if (extras) extras.locals = locals;
  try {
    return storage.run(locals, body);
  } finally {
    if (extras) extras.locals = outer;
  }
}
