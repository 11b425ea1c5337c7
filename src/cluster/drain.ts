// Moves a leaving node's processes to the others.
import { IsolationError } from '../errors.ts';
import type { Resident } from '../nodes/move/index.ts';
import { askForResidents } from '../nodes/move/orders.ts';
import { now, pause } from '../platform/clock.ts';
import type { Pid } from '../process/pid.ts';
import type * as api from '../process/types.ts';
import { countInTransit } from '../scheduler/headcount.ts';
import { presentThreads } from '../threads/table.ts';
import { by, passing, relays } from './departure.ts';
import { heldIsSent } from './holds.ts';
import type { LocalNode } from './local-node.ts';
import { move, movesInProgress } from './moves.ts';

export interface Drained {
  /** How many processes have gone to other nodes. */
  moved: number;
  /** Those that should have gone and could not. They go on here, outside the cluster. */
  stranded: { pid: api.Pid; error: Error }[];
}

/** More would only make each one's pause longer. */
const MOVES_AT_ONCE = 32;

async function residentsOf(thread: number, deadline: number): Promise<Resident[]> {
  const asking = Promise.resolve(askForResidents(thread, undefined)) as Promise<Resident[]>;
  // A thread that is stuck sends away what can run, and one that has retired has nothing.
  return by(deadline, asking, '').catch(() => []);
}

/** Gives the processes that are to go, in groups that links join. One with an anchor would only end with that, or end it. */
async function findGroups(deadline: number): Promise<Pid[][]> {
  const found = (await Promise.all(presentThreads().map((thread) => residentsOf(thread, deadline)))).flat();
  const ungrouped = new Map(found.map((resident) => [resident.pid, resident]));
  const groups: Resident[][] = [];
  for (const first of ungrouped.values()) {
    const group = [first];
    ungrouped.delete(first.pid);
    for (const { links } of group) {
      for (const other of links) {
        if (ungrouped.has(other)) group.push(ungrouped.get(other) as Resident);
        ungrouped.delete(other);
      }
    }
    if (!group.some(({ isAnchor }) => isAnchor)) groups.push(group);
  }
  return groups.map((group) => group.filter(({ stays }) => !stays).map(({ pid }) => pid));
}

class Drain {
  readonly outcome: Drained = { moved: 0, stranded: [] };
  readonly #node: LocalNode;
  readonly #timeout: number;
  /** For each process that has been found, a number that picks the node to try first. A group has one. */
  readonly #turns = new Map<Pid, number>();
  #turn = 0;

  constructor(node: LocalNode, timeout: number) {
    this.#node = node;
    this.#timeout = timeout;
  }

  /** Processes go on spawning, and a look misses those that are between two threads. */
  async run(): Promise<void> {
    let deadline = Number.POSITIVE_INFINITY;
    for (let vainLooks = 0; vainLooks < 2 && now() < deadline; ) {
      const fresh: Pid[] = [];
      for (const group of await findGroups(now() + this.#timeout)) {
        this.#turn++;
        for (const pid of group.filter((each) => !this.#turns.has(each))) {
          this.#turns.set(pid, this.#turn);
          fresh.push(pid);
        }
      }
      vainLooks = fresh.length > 0 || countInTransit().processes > 0 ? 0 : vainLooks + 1;
      await this.#moveAll(fresh);
      deadline = Math.min(deadline, now() + this.#timeout);
      await pause(1);
    }
  }

  /** Those that cannot go at once wait side by side, and keep no other waiting. */
  async #moveAll(pids: Pid[]): Promise<void> {
    const waiting: Promise<unknown>[] = [];
    const queue = pids.values();
    const work = async (): Promise<void> => {
      for (const pid of queue) {
        const error = await this.#moveAnywhere(pid, 0);
        if (error && passing.has(error))
          waiting.push(this.#moveAnywhere(pid, this.#timeout).then((last) => this.#note(pid, last)));
        else this.#note(pid, error);
      }
    };
    await Promise.all(Array.from({ length: MOVES_AT_ONCE }, work));
    await Promise.all(waiting);
  }

  /** Gives the last error, if no node takes it. */
  async #moveAnywhere(pid: Pid, patience: number): Promise<Error | undefined> {
    const names = [...this.#node.members.keys()].sort();
    const first = this.#turns.get(pid) as number;
    let error = new Error('Cannot move this process: no other node is up');
    for (let i = 0; i < names.length && !pid.isDead && !(error instanceof IsolationError); i++) {
      const limits = { patience: now() + patience, deadline: now() + patience + this.#timeout };
      try {
        if (!pid.isRemote) await move(this.#node, pid, names[(first + i) % names.length], limits);
        return undefined;
      } catch (failure) {
        error = failure as Error;
      }
    }
    return error;
  }

  #note(pid: Pid, error: Error | undefined): void {
    if (error === undefined) this.outcome.moved++;
    else if (!pid.isDead || pid.isRemote) this.outcome.stranded.push({ pid: pid as unknown as api.Pid, error });
  }
}

export async function drain(node: LocalNode, timeout: number): Promise<Drained> {
  const draining = new Drain(node, timeout);
  // Those that are arriving.
  await by(now() + timeout, heldIsSent(), '').catch(() => {});
  if (node.members.size > 0) await draining.run();
  await movesInProgress();
  // The answers to calls that were made from here come by way of this node.
  for (const end = now() + timeout; relays.size > 0 && now() < end; ) await pause(1);
  return draining.outcome;
}
