// A process's view of itself. It is no handle: only code of the process's own heap can hold it.
import { inspect } from 'node:util';
import { Exited } from '../errors.ts';
import { confine } from '../heap/builtins.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { defineWaiting, waiting } from '../scheduler/fibers.ts';
import { BOOLEAN_RULE, checkOptions, DELAY_RULE, FUNCTION_RULE, type OptionRules } from '../scheduler/options.ts';
import { defineSequel } from '../scheduler/sequels.ts';
import { NOBODY } from '../scheduler/wait-queue.ts';
import { checkFunction } from '../sync/arguments.ts';
import { STEP } from '../sync/step.ts';
import './estate.ts';
import { registerGlobal } from './global-names.ts';
import type { Match } from './mailbox.ts';
import { currentPid } from './main-process.ts';
import { register } from './names.ts';
import { Pid } from './pid.ts';
import { type Process, processHooks } from './process.ts';
import { link, type Monitor, monitor, unlink } from './ties.ts';
import type * as api from './types.ts';
import './unreachable.ts';

const RECEIVE_OPTIONS: OptionRules = { match: FUNCTION_RULE, timeout: DELAY_RULE, unref: BOOLEAN_RULE };

function checkPid(value: unknown): Pid {
  if (value instanceof Pid) return value;
  throw new TypeError(`Expected a Pid, not ${inspect(value, { depth: 0 })}`);
}

export class Self {
  readonly pid: Pid;
  declare registerGlobal: (name: string) => Promise<never>;
  declare receive: (options?: object) => Promise<never>;

  constructor(pid: Pid) {
    this.pid = pid;
  }

  get process(): Process {
    const { process } = this.pid;
    if (process === null) throw new Exited('noproc');
    return process;
  }

  /** The process, once it knows of the links that others have made or undone. */
  private get informed(): Process {
    this.pid.reach();
    return this.process;
  }

  tryReceive(match?: Match): { value: unknown } | undefined {
    if (match !== undefined) checkFunction('The test of a message', match);
    const value = this.informed.mailbox.takeFirst(match, 0);
    return value === NOBODY ? undefined : { value };
  }

  link(other: Pid): void {
    link(this.informed, checkPid(other));
  }

  unlink(other: Pid): void {
    unlink(this.informed, checkPid(other));
  }

  get trapExits(): boolean {
    return this.process.ties.trapExits;
  }

  set trapExits(traps: boolean) {
    this.process.ties.trapExits = Boolean(traps);
  }

  monitor(other: Pid): Monitor {
    return monitor(this.process, checkPid(other));
  }

  register(name: string): void {
    register(this.process, name);
  }

  showChildren(children: ReadonlyMap<string, api.ShownChild>): void {
    if (!(children instanceof Map)) throw new TypeError(`Expected a Map, not ${inspect(children, { depth: 0 })}`);
    this.process.ties.children = children;
    processHooks.bookkeeper?.onChildrenShown(this.process);
  }

  [STEP](): unknown {
    return this.process.mailbox.receive();
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return { next: () => nextResult.call(this) };
  }
}

const asResult = defineSequel((_a, _b, value) => ({ value, done: false }));
const nextResult = waiting('next', (me: Self) => asResult(me[STEP](), undefined, undefined));

defineWaiting(
  Self,
  'receive',
  ({ process: { mailbox } }, options: { match?: Match; timeout?: number; unref?: boolean } | undefined) => {
    if (options === undefined) return mailbox.receive();
    checkOptions(options, RECEIVE_OPTIONS);
    return mailbox.receiveMatching(options.match, options.timeout ?? Number.POSITIVE_INFINITY, options.unref === true);
  },
  true,
);
defineWaiting(Self, 'registerGlobal', ({ process }, name: string) => registerGlobal(process.pid, name));
defineRuntimeShape(Self, [], { seed: ({ pid }) => [pid], create: (pid: Pid) => new Self(pid), movesOnly: true });

/** The calling process. The main program is one too. */
export function self<M = unknown>(): api.Self<M> {
  const { process } = currentPid();
  if (process === null) throw new Error('self() works only in the heap of a process, and this code is outside it');
  return process.self as unknown as api.Self<M>;
}

confine(self);
