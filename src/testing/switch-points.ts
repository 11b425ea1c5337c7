// On several cores another heap may act between any two operations, even those that do not wait: a table's `get` and its
// `set`. While simulations run, each of those has a twin that lets the task be preempted right after it.
import { SUSPEND } from '../code/frames.ts';
import { codeOf, type Twin } from '../code/stamp.ts';
import { registered } from '../process/names.ts';
import { Pid, sendUnshared } from '../process/pid.ts';
import { Question, replyUnshared } from '../process/questions.ts';
import { Self } from '../process/self.ts';
import { isolate, spawn } from '../process/spawn.ts';
import { Table } from '../process/table.ts';
import { state } from '../scheduler/state.ts';
import { Task } from '../scheduler/task.ts';
import { Channel, Source } from '../sync/channel.ts';
import { Cond } from '../sync/cond.ts';
import { Mutex, RWMutex } from '../sync/mutex.ts';
import { trySelect } from '../sync/select.ts';
import { Semaphore } from '../sync/semaphore.ts';
import { WaitGroup } from '../sync/wait-group.ts';

const TYPES = [Channel, Cond, Mutex, Pid, Question, RWMutex, Self, Semaphore, Source, Table, Task, WaitGroup];
const FUNCTIONS = [isolate, registered, replyUnshared, sendUnshared, spawn, trySelect];

const methodsOf = ({ prototype }: { prototype: object }): unknown[] =>
  Object.entries(Object.getOwnPropertyDescriptors(prototype)).map(([key, { value }]) => key !== 'constructor' && value);

/** `mayPreempt` is asked after each operation. Returns the function that takes the twins away. */
export function addSwitchPoints(mayPreempt: (task: Task) => boolean): () => void {
  const codes = [...TYPES.flatMap(methodsOf), ...FUNCTIONS].flatMap((operation) => {
    const code = typeof operation === 'function' && (codeOf(operation) as { twin: Twin | undefined } | undefined);
    if (!code || code.twin !== undefined) return [];
    code.twin = (_env, self, _depth, ...args) => {
      const result = Reflect.apply(operation, self, args);
      const task = state.current as Task;
      if (!mayPreempt(task)) return result;
      task.value = result;
      return SUSPEND;
    };
    return [code];
  });
  return () => {
    for (const code of codes) code.twin = undefined;
  };
}
