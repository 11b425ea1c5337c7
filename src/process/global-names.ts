// Names beyond this node. The main thread finds and takes them, and notes what it has found for all threads.
// A process keeps its names until it ends, so a note is good for as long as its process lives.
import { consume, pack, packMessage } from '../heap/pack.ts';
import { add, load, store } from '../platform/atomics.ts';
import { reserve } from '../platform/region.ts';
import { waiting } from '../scheduler/fibers.ts';
import { checkOptions, DELAY_RULE } from '../scheduler/options.ts';
import { join } from '../scheduler/outcome.ts';
import { defineRemote } from '../scheduler/remote.ts';
import { defineSequel } from '../scheduler/sequels.ts';
import { defineMessage } from '../threads/inbox.ts';
import { checkName, registered } from './names.ts';
import type { Pid } from './pid.ts';
import { ANY_VERSION, MAP_WORDS, SharedMap } from './shared-map.ts';
import type * as api from './types.ts';

export interface NameService {
  /** Gives the fencing token. */
  register(name: string, pid: Pid): Promise<number>;
  /** It answers after the messages that were sent to the name before. */
  find(name: string, timeout: number): Promise<Pid | undefined>;
  /** It may be called in an interrupt. */
  send(name: string, message: unknown, onSent: () => void): void;
}

const SEND = 'send this message';

/** In milliseconds. */
const LOOK_UP_TIMEOUT = 5000;

const notes = new SharedMap(reserve(MAP_WORDS));
const IS_SERVED = reserve(2);
/** Counts the messages that wait for their names to be found. No note is used meanwhile, so that none is overtaken. */
const UNSENT = IS_SERVED + 1;

/** On the main thread, while it is in a cluster. */
let service: NameService | undefined;

export function serveNames(next: NameService | undefined): void {
  service = next;
  store(IS_SERVED, next === undefined ? 0 : 1);
}

export const noteName = (name: string, pid: Pid): void => void notes.set(name, pack(pid), ANY_VERSION);

export function forgetName(name: string, pid: Pid): void {
  if (notes.get(name) === pid) notes.delete(name, notes.seenVersion);
}

export function notedPid(name: string): Pid | undefined {
  const pid = notes.get(name) as Pid | undefined;
  return pid?.isDead ? undefined : pid;
}

export const inNoCluster = (name: string): Error =>
  Object.assign(new Error(`Cannot register ${JSON.stringify(name)}: this program is in no cluster`), {
    code: 'HEDDLE_NO_CLUSTER',
  });

const askToRegister = defineRemote((name: string, pid: Pid) => {
  if (service === undefined) throw inNoCluster(name);
  return service.register(name, pid);
});

/** The process learns of its term before it goes on. */
const thenDrain = defineSequel((pid: Pid, _b, token) => pid.reach() && token);

export function registerGlobal(pid: Pid, name: string): unknown {
  if (pid.process?.body === null)
    throw new Error('The main program cannot have a name in the cluster, because it could not be stopped in time');
  return thenDrain(join(askToRegister(0, checkName(name), pid)), pid, undefined);
}

const askToFind = defineRemote((name: string, timeout: number) => service?.find(name, timeout));

/** The living process that has the name: on this node, or else in the cluster. */
export const whereis: <M>(name: string, options?: { timeout?: number }) => Promise<api.Pid<M> | undefined> = waiting(
  'whereis',
  (_self, name: string, options: { timeout?: number } | undefined) => {
    if (options !== undefined) checkOptions(options, { timeout: DELAY_RULE });
    const own = registered(name);
    if (own !== undefined || load(IS_SERVED) === 0) return own;
    const noted = load(UNSENT) === 0 ? notedPid(name) : undefined;
    return noted ?? join(askToFind(0, name, options?.timeout ?? LOOK_UP_TIMEOUT));
  },
);

const askToSend = defineMessage((packed) => {
  const onSent = (): void => void add(UNSENT, -1);
  const [name, message] = consume(packed) as [string, unknown];
  if (service === undefined) onSent();
  else service.send(name, message, onSent);
});

/** Sends to the process that `whereis` would give, without waiting. If there is none, the message is dropped. */
export function sendTo(name: string, message: unknown): void {
  const pid = registered<unknown>(name) ?? (load(UNSENT) === 0 && load(IS_SERVED) !== 0 ? notedPid(name) : undefined);
  if (pid !== undefined) return pid.send(message);
  if (load(IS_SERVED) === 0) return;
  const packed = packMessage([name, message], SEND);
  add(UNSENT, 1);
  askToSend(0, packed);
}
