// The public face of a membership.
import { EventEmitter } from 'node:events';
import { inspect } from 'node:util';
import { TimedOut } from '../errors.ts';
import { freeze } from '../heap/freeze.ts';
import { clearTimeout, now, setImmediate, setTimeout } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { disposals } from '../process/per-thread.ts';
import { Pid } from '../process/pid.ts';
import type * as api from '../process/types.ts';
import type { ClusterNode } from '../process/types.ts';
import { MAX_DELAY } from '../scheduler/idle.ts';
import { BOOLEAN_RULE, checkOptions, DELAY_RULE, type OptionRules } from '../scheduler/options.ts';
import { spawnHooks } from '../scheduler/spawn.ts';
import { type Drained, drain } from './drain.ts';
import { join } from './join.ts';
import type { LocalNode } from './local-node.ts';
import { move } from './moves.ts';
import { type ClusterOptions, settingsFrom } from './options.ts';

export interface ClusterEvents {
  up: [node: ClusterNode];
  down: [node: ClusterNode];
  /** This node has lost the broker for too long. Every other is down for it, until it has joined again by itself. */
  cutOff: [];
  rejoined: [];
  /** Something has been dropped. With no listener, it goes to stderr. */
  fault: [error: Error];
}

const PEERS_OPTIONS: OptionRules = {
  atLeast: ['a whole number from 0', (value) => Number.isInteger(value) && (value as number) >= 0],
  timeout: DELAY_RULE,
};
/** In milliseconds, between two faults on stderr. A stream of bad packets must not fill a disk. */
const QUIET_TIME = 1000;
const MAX_EARLY_FAULTS = 100;

const MOVE_TIMEOUT = 5000;

let isInCluster = false;

export class Cluster extends EventEmitter<ClusterEvents> {
  /** This node. */
  readonly node: ClusterNode;
  readonly #local: LocalNode;
  readonly #nodes = new Map<string, ClusterNode>();
  /** The calls of `peers` that wait. */
  readonly #waiting = new Set<() => void>();
  #leaving: Promise<Drained> | undefined;
  #quietUntil = 0;
  #unreported = 0;

  /** @internal */
  constructor(local: LocalNode, earlyFaults: Error[]) {
    super();
    this.#local = local;
    this.node = this.#nodeNamed(local.name);
    // A listener runs later, so that it cannot throw into the node's own work.
    local.on('up', (name) => queueMicrotask(() => this.emit('up', this.#nodeNamed(name))));
    local.on('down', (name) =>
      queueMicrotask(() => {
        const node = this.#nodeNamed(name);
        if (!local.members.has(name)) this.#nodes.delete(name);
        this.emit('down', node);
      }),
    );
    local.on('cutOff', () => queueMicrotask(() => this.emit('cutOff')));
    local.on('ready', () => queueMicrotask(() => this.emit('rejoined')));
    local.on('fault', (error) => this.#report(error));
    local.on('nameTaken', () =>
      this.#report(new Error(`Cannot join again: another node is now named "${local.name}"`)),
    );
    // Once the program has had its chance to listen.
    for (const error of earlyFaults) setImmediate(() => this.#report(error));
    local.on('up', () => this.#lookAgain());
    disposals.push(() => this.leave({ drain: false }));
  }

  #nodeNamed(name: string): ClusterNode {
    if (!this.#nodes.has(name)) this.#nodes.set(name, freeze({ name }));
    return this.#nodes.get(name) as ClusterNode;
  }

  #report(error: Error): void {
    if (this.listenerCount('fault') > 0) return queueMicrotask(() => this.emit('fault', error));
    if (now() < this.#quietUntil) return void this.#unreported++;
    const more = this.#unreported > 0 ? ` (and ${this.#unreported} more since the last)` : '';
    writeWhole(2, `heddle: a fault on the node "${this.node.name}": ${error.message}${more}\n`);
    this.#quietUntil = now() + QUIET_TIME;
    this.#unreported = 0;
  }

  #lookAgain(): void {
    for (const look of this.#waiting) look();
  }

  /** The other nodes, in the order of their names, once at least `atLeast` are up. Throws TimedOut. */
  async peers(options: { atLeast?: number; timeout?: number } = {}): Promise<ClusterNode[]> {
    checkOptions(options, PEERS_OPTIONS);
    const { atLeast = 0, timeout = Number.POSITIVE_INFINITY } = options;
    const { members } = this.#local;
    return new Promise((resolve, reject) => {
      const end = (error?: Error): void => {
        clearTimeout(timer);
        this.#waiting.delete(look);
        if (error) reject(error);
        else resolve([...members.keys()].sort().map((name) => this.#nodeNamed(name)));
      };
      const look = (): void => {
        if (members.size >= atLeast) end();
        else if (this.#leaving !== undefined) end(new Error('This node has left the cluster'));
      };
      const expire = (): void =>
        end(new TimedOut(`Only ${members.size} of ${atLeast} other nodes were up after ${timeout} ms`));
      const timer = timeout > MAX_DELAY ? undefined : setTimeout(expire, timeout);
      this.#waiting.add(look);
      look();
    });
  }

  /**
   * Moves a running process, with its stack and mailbox, from any node to that one. Its pid stays good. If it throws, the
   * process goes on where it was, or its links and monitors are told of its loss.
   */
  async move(pid: api.Pid, to: ClusterNode, options: { timeout?: number } = {}): Promise<void> {
    if (!(pid instanceof Pid)) throw new TypeError(`Expected a Pid, not ${inspect(pid, { depth: 0 })}`);
    if (typeof to?.name !== 'string') throw new TypeError(`Expected a node of the cluster, not ${inspect(to)}`);
    checkOptions(options, { timeout: DELAY_RULE });
    const deadline = now() + (options.timeout ?? MOVE_TIMEOUT);
    // A little is left for the move itself.
    await move(this.#local, pid, to.name, { deadline, patience: deadline - (options.timeout ?? MOVE_TIMEOUT) / 5 });
  }

  /**
   * Moves this node's processes to the others, delivers what has been sent, and tells the others. From then on this node
   * keeps the program alive no longer.
   */
  async leave(options: { drain?: boolean; timeout?: number } = {}): Promise<Drained> {
    checkOptions(options, { drain: BOOLEAN_RULE, timeout: DELAY_RULE });
    const prepare = async (): Promise<Drained> => {
      if (options.drain === false) return { moved: 0, stranded: [] };
      const drained = await drain(this.#local, options.timeout ?? MOVE_TIMEOUT);
      for (const { error } of drained.stranded) this.#report(error);
      return drained;
    };
    this.#leaving ??= this.#local.leave(prepare).finally(() => {
      isInCluster = false;
      this.#lookAgain();
    });
    return this.#leaving;
  }
}

/** Makes this program a node of the cluster, which keeps it running until it leaves. */
export async function joinCluster(options: ClusterOptions): Promise<Cluster> {
  const chosen = settingsFrom(options);
  if (THREAD !== 0) throw new Error('joinCluster works only in the main program');
  if (!settings.loaderActive) throw new Error('joinCluster needs Heddle\'s loader. Run the program with "heddle run"');
  if (isInCluster) throw new Error('This program is already in a cluster. Leave that first');
  isInCluster = true;
  try {
    spawnHooks.onFirstUse?.();
    const faults: Error[] = [];
    return new Cluster(
      await join(chosen, (error) => void (faults.length < MAX_EARLY_FAULTS && faults.push(error))),
      faults,
    );
  } catch (error) {
    isInCluster = false;
    throw error;
  }
}
