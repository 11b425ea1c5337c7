import { callTwin, stamp, type Twin } from '../code/stamp.ts';
import { copy } from '../heap/copy.ts';
import { freeze } from '../heap/freeze.ts';
import { Handle } from '../heap/handle.ts';
import { createRecord, defineRecordKind } from '../heap/records.ts';
import { currentLocals, withLocals } from '../scheduler/locals.ts';
import { defineCleanUp } from '../scheduler/sequels.ts';
import { state } from '../scheduler/state.ts';
import type { Locals, Task } from '../scheduler/task.ts';
import { checkFunction } from './arguments.ts';

export interface TaskLocal<T> {
  get(): T | undefined;
  /** Runs `body`, and the tasks that it starts, with a frozen copy of the value. */
  run<R>(value: T, body: () => R): R;
}

export class Key extends Handle {
  /** The record is empty: it only gives the key one identity on all threads. */
  address = 0;

  get(): unknown {
    let locals = currentLocals();
    while (locals !== undefined && locals.key !== this) locals = locals.outer;
    return locals?.value;
  }

  run(value: unknown, body: () => unknown): unknown {
    return withLocals(bind(this, value, body), body);
  }

  toRecord(): number {
    this.address ||= createRecord(KIND, 0, this);
    return this.address;
  }
}

const KIND = defineRecordKind({ revive: (address) => Object.assign(new Key(), { address }), destroy() {} });

/** Drops the key's earlier value, so that a chain of tasks that each set it holds no more than one. */
function bind(key: Key, value: unknown, body: unknown): Locals {
  checkFunction("A task-local's body", body);
  let others: Locals;
  for (let at = currentLocals(); at !== undefined; at = at.outer) if (at.key !== key) others = { ...at, outer: others };
  return { key, value: freeze(copy(value, 'use this value in a task-local')), outer: others };
}

function setLocals(locals: Locals): void {
  (state.current as Task).more.locals = locals;
}

const thenRestore = defineCleanUp(setLocals, false);

const twin: Twin = (_env, key, depth, value, body) => {
  const outer = currentLocals();
  setLocals(bind(key, value, body));
  return thenRestore(outer, () => callTwin(body, undefined, depth, []));
};
stamp(Key.prototype.run, { twin }, undefined);

/** An immutable value that follows a task and its children to any thread, as Go's context values do. A handle. */
export const taskLocal = <T>(): TaskLocal<T> => new Key() as TaskLocal<T>;
