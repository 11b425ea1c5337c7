// What binds a process to others and to the world. It is plain data, and moves with the process.

import type { ExitReason } from '../errors.ts';
import type { Copies } from '../heap/isolation.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { checkRoom } from '../platform/allocator.ts';
import { currentPid } from './main-process.ts';
import type { Pid } from './pid.ts';
import type { Process } from './process.ts';
import type { Resources } from './resources.ts';
import { Down, type Signal } from './signals.ts';
import type { ShownChild } from './types.ts';

export interface Ties {
  /** Its `name` option. */
  label: string | undefined;
  trapExits: boolean;
  timeout: number | undefined;
  deadline: number | undefined;
  grace: number | undefined;
  maxHeap: number | undefined;
  links: Set<Pid> | undefined;
  /** Those that it holds, by their ids. */
  monitors: Map<number, Monitor> | undefined;
  lastMonitorId: number;
  /** The ids of the monitors that each process holds on it. */
  watchers: Map<Pid, Set<number>> | undefined;
  names: string[] | undefined;
  /** It never goes to another node. */
  pinned: boolean;
  /** If it has a name in the cluster: the term of its node's lease, past which it must not run. */
  term: number | undefined;
  /** Handles that end with it. */
  owned: Disposable[] | undefined;
  resources: Resources | undefined;
  /** The other threads that have tasks of it. */
  threads: number[] | undefined;
  /** Its copies of modules' data: see `heap/isolation.ts`. */
  copies: Copies | undefined;
  /** Only a supervisor has this property. */
  children?: ReadonlyMap<string, ShownChild>;
}

/** A process, or a stand-in for one. */
export type Tied = Pick<Process, 'pid' | 'ties'>;

export const newTies = (): Ties => ({
  label: undefined,
  trapExits: false,
  timeout: undefined,
  deadline: undefined,
  grace: undefined,
  maxHeap: undefined,
  links: undefined,
  monitors: undefined,
  lastMonitorId: 0,
  watchers: undefined,
  names: undefined,
  pinned: false,
  term: undefined,
  owned: undefined,
  resources: undefined,
  threads: undefined,
  copies: undefined,
});

export class Monitor {
  private readonly owner: Pid;
  readonly target: Pid;
  private readonly id: number;

  constructor(owner: Pid, target: Pid, id: number) {
    this.owner = owner;
    this.target = target;
    this.id = id;
  }

  cancel(): void {
    if (currentPid() !== this.owner) throw new Error('Only the process that made a monitor can cancel it');
    const { process } = this.owner;
    if (process?.ties.monitors?.delete(this.id)) this.target.signal('demonitor', this.owner, this.id);
    else process?.mailbox.takeFirst((message) => message instanceof Down && message.monitor === this, 0);
  }
}

defineRuntimeShape(Monitor, ['owner', 'target', 'id']);

export function addLink({ ties }: Tied, other: Pid): void {
  ties.links ??= new Set();
  ties.links.add(other);
}

export function link(process: Process, other: Pid): void {
  const { pid } = process;
  if (other === pid || process.ties.links?.has(other)) return;
  checkRoom();
  addLink(process, other);
  if (!other.signal('link', pid)) pid.signal('linked-exit', other, 0, 'noproc');
}

export function unlink(process: Process, other: Pid): void {
  if (process.ties.links?.delete(other)) other.signal('unlink', process.pid);
}

export function monitor({ pid, ties }: Process, other: Pid): Monitor {
  checkRoom();
  const id = ++ties.lastMonitorId;
  const made = new Monitor(pid, other, id);
  ties.monitors ??= new Map();
  ties.monitors.set(id, made);
  if (!other.signal('monitor', pid, id)) pid.signal('down', other, id, 'noproc');
  return made;
}

export function handleTieSignal(process: Tied, { kind, from, id, detail }: Signal): void {
  const { ties } = process;
  const other = from as Pid;
  if (kind === 'link') addLink(process, other);
  else if (kind === 'unlink') ties.links?.delete(other);
  else if (kind === 'monitor') {
    ties.watchers ??= new Map();
    ties.watchers.set(other, (ties.watchers.get(other) ?? new Set<number>()).add(id));
  } else if (kind === 'demonitor') {
    const ids = ties.watchers?.get(other);
    if (ids?.delete(id) && ids.size === 0) ties.watchers?.delete(other);
  } else if (kind === 'down') {
    const held = ties.monitors?.get(id);
    ties.monitors?.delete(id);
    if (held) (process as Process).mailbox.putNotice(new Down(other, detail as ExitReason, held));
  } else {
    ties.owned ??= [];
    ties.owned.push(detail as Disposable);
  }
}

/** The process has died. */
export function breakTies(pid: Pid, { links, watchers, monitors }: Ties, reason: ExitReason): void {
  for (const other of links ?? []) other.signal('linked-exit', pid, 0, reason);
  for (const [watcher, ids] of watchers ?? []) for (const id of ids) watcher.signal('down', pid, id, reason);
  for (const [id, { target }] of monitors ?? []) target.signal('demonitor', pid, id);
}

/** Does for each lost process what `breakTies` would have. */
export function breakTiesWithLost(pid: Pid, { links, watchers, monitors }: Ties): void {
  for (const watcher of watchers?.keys() ?? []) if (watcher.isLost) watchers?.delete(watcher);
  for (const other of links ?? []) if (other.isLost) pid.signal('linked-exit', other, 0, other.readEnding().reason);
  for (const [id, { target }] of monitors ?? [])
    if (target.isLost) pid.signal('down', target, id, target.readEnding().reason);
}
