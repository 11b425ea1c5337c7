// What the table says of a process. This may run in an interrupt, so it uses no regular expression.
import { unescape as unescaped } from 'node:querystring';
import { lineOf } from '../../abi/image.ts';
import type { Code } from '../../code/code.ts';
import { THREAD } from '../../platform/settings.ts';
import { mainPid } from '../../process/main-process.ts';
import type { Process } from '../../process/process.ts';
import { processOfCode } from '../../scheduler/context.ts';
import { state } from '../../scheduler/state.ts';
import { PARKED, RETURNED } from '../../scheduler/task.ts';
import { VALUES } from '../../sync/primitive.ts';
import { listLength } from '../../threads/shared-list.ts';
import type { ProcessRow } from '../views.ts';
import type { Account } from './accounts.ts';
import { interrupted } from './walks.ts';

const LONGEST_NAME = 200;
export const shortened = (name: string): string =>
  name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name;

const origins = new WeakMap<Code, string>();

function originOf(code: Code): string {
  const known = origins.get(code);
  if (known !== undefined) return known;
  const { name, at } = code.info;
  const { url, isOwn } = code.module;
  const place = `${unescaped(url.slice(url.lastIndexOf('/') + 1))}:${lineOf(at)}`;
  const origin = isOwn ? name || 'heddle' : name ? `${name} (${place})` : place;
  origins.set(code, origin);
  return origin;
}

export function nameOf({ label, body }: Process): string {
  return label ?? (body === null ? 'main program' : body.code ? originOf(body.code) : 'a process');
}

/** With what other threads have sent, and its own has not taken in yet. */
export const mailboxOf = ({ mailbox, pid }: Process): number =>
  mailbox.length + (pid.address === 0 ? 0 : listLength(pid.address + VALUES));

/** Whether the thread is in the middle of its code: a task, a callback or a module's top level. */
export function isRunning({ pid }: Process): boolean {
  return (
    (state.current !== null || interrupted.sites !== undefined) &&
    (processOfCode() ?? (THREAD === 0 ? mainPid() : null)) === pid
  );
}

function stateOf(process: Process): string {
  const { body, ending } = process;
  if (ending !== null) return 'stopping';
  if (isRunning(process)) return 'running';
  if (body === null) return 'in the event loop';
  if (body.flags & RETURNED) return 'waits for its callbacks';
  return body.flags & PARKED ? `waits for ${body.wait?.reason}` : 'ready to run';
}

export function rowOf({ id, process, cpu, reductions }: Account): ProcessRow {
  const [name, mailbox] = [shortened(nameOf(process)), mailboxOf(process)];
  return { id, name, thread: THREAD, state: stateOf(process), cpu, reductions, mailbox };
}
