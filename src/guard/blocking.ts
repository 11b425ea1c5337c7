// Node's known blocking functions, on a worker: Go's `entersyscall`. No interrupt can run inside one.
//
// The thread first gives up its processor. If it has other tasks, the call itself is made on a `dirty-io` thread, and
// this one waits for the result as a stuck thread that can still be rescued. Its caller sees an ordinary call.
import { Frame, NativeCode } from '../code/frames.ts';
import { IsolationError } from '../errors.ts';
import { copy } from '../heap/copy.ts';
import { type Wrapper, wrapExports } from '../heap/originals.ts';
import { loading } from '../heap/packages.ts';
import { wait } from '../platform/atomics.ts';
import { THREAD } from '../platform/settings.ts';
import { hasTasks } from '../scheduler/census.ts';
import { flagsFor, sendAway } from '../scheduler/placement.ts';
import { limitFuel, state } from '../scheduler/state.ts';
import { DONE, Failure, FREE, OBSERVED, STARTED, Task } from '../scheduler/task.ts';
import { queueOf } from '../threads/lanes.ts';
import { inboxOf } from '../threads/layout.ts';
import { DIRTY_CPU, DIRTY_IO, HUNGRY, takes, tally } from '../threads/roles.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { canAddThread, hasRoomForThread } from '../threads/workers.ts';
import { giveUpProcessor, rescue, rouseReceivers } from './rescue.ts';
import { blocking } from './termination.ts';

interface Blocker {
  /** Whether a call with these arguments may take milliseconds. */
  isLong(args: unknown[]): boolean;
  /** Whether its result is sure to cross threads. One that is `pure` is called again here if that does not. */
  crosses(args: unknown[]): boolean;
  pure?: true;
}

const always = (): boolean => true;
const never = (): boolean => false;
const optionsIn = (args: unknown[]): Record<string, unknown> =>
  Object(args.slice(1).find((arg) => typeof arg === 'object' && !Array.isArray(arg)));

const COMMAND: Blocker = { isLong: always, crosses: (args) => !((optionsIn(args).maxBuffer as number) > 2 ** 26) };
const DERIVATION: Blocker = { isLong: always, crosses: always, pure: true };
/** Key objects cannot be copied. */
const KEYS: Blocker = { isLong: always, crosses: never };
const COMPRESSION: Blocker = {
  isLong: ([data]) => ((data as Uint8Array)?.byteLength ?? (data as string)?.length) > 2 ** 17,
  crosses: (args) => !optionsIn(args).info,
  pure: true,
};
const ZLIB = 'brotliCompress brotliDecompress deflate deflateRaw gunzip gzip inflate inflateRaw unzip'.split(' ');

const BLOCKERS: Record<string, Record<string, Blocker>> = {
  child_process: { execSync: COMMAND, execFileSync: COMMAND, spawnSync: COMMAND },
  crypto: {
    pbkdf2Sync: { ...DERIVATION, isLong: ([, , iterations]) => (iterations as number) > 5000 },
    scryptSync: DERIVATION,
    checkPrimeSync: DERIVATION,
    generatePrimeSync: DERIVATION,
    generateKeyPairSync: { ...KEYS, isLong: ([type]) => ['rsa', 'rsa-pss', 'dsa', 'dh'].includes(type as string) },
  },
  zlib: Object.fromEntries(ZLIB.map((name) => [`${name}Sync`, COMPRESSION])),
};

/** In milliseconds. Letters do not wake a thread that counts as running. */
const POLL = 0.5;

/** With no name, all of them. */
export function wrapBlockers(name?: string): void {
  for (const module of Object.keys(BLOCKERS).filter((each) => (name ?? each) === each)) {
    const wrapperFor =
      (key: string): Wrapper =>
      (original, self, args) =>
        call(module, key, args, () => Reflect.apply(original, self, args));
    wrapExports(module, Object.fromEntries(Object.keys(BLOCKERS[module]).map((key) => [key, wrapperFor(key)])));
  }
}

function call(module: string, key: string, args: unknown[], callHere: () => unknown): unknown {
  const blocker = BLOCKERS[module][key];
  if (takes(THREAD, DIRTY_CPU | DIRTY_IO) || state.current?.frame?.code === CALL || !blocker.isLong(args))
    return callHere();
  giveUpProcessor();
  limitFuel(-1);
  // The package may be loading for a message, which a rescue would overtake.
  if (loading.depth > 0) return callHere();
  while (rescue());
  const task = hasTasks() && blocker.crosses(args) && hasIdleHelper() ? sendCall(module, key, args) : undefined;
  if (task === undefined) {
    rouseReceivers();
    while (rescue());
    return callHere();
  }
  const outcome = awaitOutcome(task);
  if (!(outcome instanceof Failure)) return outcome;
  if (outcome.error instanceof IsolationError && blocker.pure) return callHere();
  if (outcome.error instanceof Error) Error.captureStackTrace(outcome.error, call);
  throw outcome.error;
}

/** The call must not wait in the pool's queue: its own timeout would not run, and those ahead may be waiting for it. */
const hasIdleHelper = (): boolean =>
  queueOf(DIRTY_IO).isEmpty && (tally(HUNGRY, DIRTY_IO) > 0 || (canAddThread(DIRTY_IO) && hasRoomForThread()));

const CALL = new NativeCode(({ a: module, b: key, c: args }) =>
  Reflect.get(process.getBuiltinModule(module as string) as object, key as string)(...(args as unknown[])),
);

/** Nothing, if the arguments cannot be copied. */
function sendCall(module: string, key: string, args: unknown[]): Task | undefined {
  const task = new Task(null, undefined, STARTED | FREE | OBSERVED | flagsFor(DIRTY_IO));
  try {
    task.frame = new Frame(CALL, 0, null, module, key, copy(args, 'make this call on another thread'));
  } catch (error) {
    if (error instanceof IsolationError) return undefined;
    throw error;
  }
  task.depth = 1;
  if (!sendAway(task, Number.POSITIVE_INFINITY)) return undefined;
  counters[COUNTERS.tasks]++;
  return task;
}

/** A caller that has been killed waits for the monitor to end it, or for the call to return. */
function awaitOutcome(task: Task): unknown {
  for (rescue(); (task.flags & DONE) === 0; rescue()) {
    blocking.isWaiting = true;
    wait(inboxOf(THREAD), 0, POLL);
    blocking.isWaiting = false;
  }
  return task.value;
}
