// The public types of processes.
import type { ExitReason } from '../errors.ts';
import type { TaskOptions } from '../scheduler/spawn.ts';

export interface SpawnOptions extends TaskOptions {
  /** Links it to the calling process, before it runs. */
  link?: boolean;
  /** From the body's start. Past it the process is cancelled, and exits with `timeout`. */
  timeout?: number;
  /** How long its clean-up may then take before it is killed (1 s). If given, it also follows an exit signal. */
  grace?: number;
  /** When this many messages wait, `ask` waits for room, and `send` throws. */
  mailbox?: number;
  /** It is never moved to another node, and stays with what is linked to it when its own is drained. */
  pinned?: boolean;
  /** Bytes. It gets a thread of its own, and past the limit it exits with `heap_limit`. */
  maxHeap?: number;
  /**
   * The dirty schedulers, for code that computes or blocks where it cannot be preempted. Or an operating-system process
   * of its own, for code that can take Node down. Or a node of the cluster.
   */
  on?: 'dirty-cpu' | 'dirty-io' | 'subprocess' | ClusterNode;
}

/** Plain data. It means whichever node has the name at the time. */
export interface ClusterNode {
  readonly name: string;
}

/** A handle. */
export interface Pid<M = never, R = unknown> {
  /** Sending to a process that has ended does nothing. */
  send: (message: M) => void;
  /** Sends a Question, and waits for its answer. Throws TimedOut, or Exited if the process ends first. */
  ask<A = unknown>(message: unknown, timeout?: number): Promise<A>;
  /** An exit signal: trapped as a message, or else it cancels the process, whose `finally` blocks run. */
  exit(reason?: ExitReason): void;
  /** Cannot be trapped; runs no more of its code. */
  kill(): void;
  /** However late: the result, the error that it threw, or else Exited. */
  join(): Promise<R>;
}

export interface Self<M> extends AsyncIterable<M> {
  readonly pid: Pid<M>;
  /** The oldest message that matches. Throws TimedOut. */
  receive<N extends M>(options: { match: (message: M) => message is N; timeout?: number }): Promise<N>;
  /** With `unref`, the timeout does not keep the program alive. */
  receive(options?: { match?: (message: M) => boolean; timeout?: number; unref?: boolean }): Promise<M>;
  /** The oldest message that matches, if one is there. */
  tryReceive(match?: (message: M) => boolean): { value: M } | undefined;
  link(other: Pid): void;
  unlink(other: Pid): void;
  trapExits: boolean;
  monitor(other: Pid): Monitor;
  /** Throws if a living process has the name. */
  register(name: string): void;
  /**
   * Takes a name in the whole cluster, until the process ends. Throws if a living process has it. Gives a fencing token,
   * which is greater than that of every earlier owner.
   */
  registerGlobal(name: string): Promise<number>;
  /** Makes it a supervisor in the observer's tree. The observer reads this very map, whenever it looks. */
  showChildren(children: ReadonlyMap<string, ShownChild>): void;
}

export interface ShownChild {
  /** None while it is down. */
  readonly pid: Pid | undefined;
  readonly restarts: number;
}

export interface Monitor {
  /** Also takes back a Down that is already in the mailbox. */
  cancel(): void;
}
