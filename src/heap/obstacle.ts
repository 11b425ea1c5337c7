// Why a value cannot be shared or copied: the one catalogue of such messages.
import { fileURLToPath } from 'node:url';
import { inspect, types } from 'node:util';
import type { Code } from '../code/code.ts';
import { OWN_FOLDER } from '../code/module.ts';
import { IsolationError } from '../errors.ts';

export class Obstacle {
  /** From the capture or message down to the value at fault. */
  readonly path: string[] = [];
  readonly problem: string;
  readonly fix: string;

  constructor(problem: string, fix: string) {
    this.problem = problem;
    this.fix = fix;
  }

  /** The same obstacle, reached through one more name. */
  via(name: string): Obstacle {
    const outer = new Obstacle(this.problem, this.fix);
    outer.path.push(name, ...this.path);
    return outer;
  }

  /** `path` leads from what `flattenBody` was given. The user knows only the part from the variable on. */
  inCapture(path: string): Obstacle {
    const name = path.replace(/^\[\d\]\.?/, '');
    return name ? this.via(name) : this;
  }

  /** Without the first name of its path, unless that is all of it. */
  withoutRoot(): Obstacle {
    const obstacle = new Obstacle(this.problem, this.fix);
    obstacle.path.push(...[this.path[0].replace(/^[\w$]+\.?/, ''), ...this.path.slice(1)].filter(Boolean));
    return obstacle.path.length > 0 ? obstacle : this;
  }

  /** With the fix that suits a process, where that differs from a task's or a message's. */
  forProcess(): Obstacle {
    const obstacle = new Obstacle(this.problem, FIXES_FOR_PROCESSES.get(this.fix) ?? this.fix);
    obstacle.path.push(...this.path);
    return obstacle;
  }

  /** For a path whose first step is properties of something that had no name yet. */
  withRoot(name: string): Obstacle {
    const rooted = new Obstacle(this.problem, this.fix);
    rooted.path.push(name + (this.path[0] ?? ''), ...this.path.slice(1));
    return rooted;
  }

  toString(): string {
    return `${this.path.map((name) => `\`${name}\``).join(' → ') || 'it'} ${this.problem}. ${this.fix}.`;
  }
}

/** The steps run from the value up to the root. The middle of a long path is left out. */
export const pathUp = (steps: string[]): string =>
  (steps.length > 20 ? [...steps.slice(0, 10), '…', ...steps.slice(-10)] : steps).toReversed().join('');

export function kindOf(value: unknown): string {
  if (typeof value !== 'object' || value === null) return inspect(value);
  if (types.isProxy(value)) return 'a Proxy';
  if (types.isModuleNamespaceObject(value)) return 'a module';
  const name = Object.getPrototypeOf(value)?.constructor?.name || Reflect.get(value, Symbol.toStringTag) || 'Object';
  return name === 'Object' ? 'an object' : `${/^[AEIO]/.test(String(name)) ? 'an' : 'a'} ${name}`;
}

/** Set by the layers above: where a code is, or the running task's, as `file:line:column`. */
export const obstacleHooks = { placeOf: (_code?: Code): string | undefined => undefined };

/** The message ends with the user's line, because a log often keeps no more of an error. That is `code`'s, if given. */
export function isolationError(text: string, code?: Code): IsolationError {
  const places = String(new Error().stack).match(/file:\/\/\S+:\d+:\d+|(?<=\(|at )(\/|\w:\\).+:\d+:\d+/g) ?? [];
  const own = places.find((each) => !each.startsWith(OWN_FOLDER) && !/^(?!file:).*\bnode_modules\b/.test(each));
  const place = own && !code ? (own.startsWith('file:') ? fileURLToPath(own) : own) : obstacleHooks.placeOf(code);
  return new IsolationError(place ? `${text} (at ${place})` : text);
}

export const THREAD_STATE = 'is state of the main thread';
const PER_THREAD_FIXES =
  'For one value on each thread, use perThread(); for a whole module on each thread, import() it inside the process';
const KEEP_LOCAL = 'Send the data that it holds, or use a localChan(), which passes values by reference';
const KEEP_IN_ONE_TASK = 'Keep that state in one task, and reach it through a channel';
const FREEZE_IT = 'freeze() it, capture only the fields that the task needs, or send it through a channel';
const COPY_TO_CONST = 'Copy it to a const first, or use a channel';
const CALL_OUTSIDE = 'Call it outside the task, or name its package in HEDDLE_COMPILE';
const SHARED_STATE_FIXES = `For state that all must see, use a Table or a server. ${PER_THREAD_FIXES}`;

const FIXES_FOR_PROCESSES = new Map([
  [KEEP_LOCAL, `Capture only the data that the process needs. ${PER_THREAD_FIXES}`],
  [KEEP_IN_ONE_TASK, SHARED_STATE_FIXES],
  [COPY_TO_CONST, SHARED_STATE_FIXES],
  [FREEZE_IT, `If it never changes, freeze() it. ${SHARED_STATE_FIXES}`],
  [CALL_OUTSIDE, `Make it inside the process. ${PER_THREAD_FIXES}`],
]);

export const obstacles = {
  mutableObject: (value: unknown) => new Obstacle(`is ${kindOf(value)}, which other code could change`, FREEZE_IT),
  assignedVariable: () => new Obstacle('is a variable that is assigned after the capture', COPY_TO_CONST),
  uninitialised: () => new Obstacle('is not initialised yet', 'Declare it before the task starts'),
  assignedProperty: () => new Obstacle('is a property that the program assigns', KEEP_IN_ONE_TASK),
  writtenValue: () => new Obstacle('has a property that the program assigns', KEEP_IN_ONE_TASK),
  uncompiledFunction: () =>
    new Obstacle('is a function that Heddle has not compiled, or a built-in that keeps state', CALL_OUTSIDE),
  packageVariable: () =>
    new Obstacle('is a variable of a package that Heddle has not compiled', 'Copy it to a const first'),
  threadState: () => new Obstacle(THREAD_STATE, 'Use it outside the task, and capture the result'),
  patched: () =>
    new Obstacle('is a built-in that the program has patched', 'Use a function of your own instead of the patch'),
  uncopyable: (value: unknown) => new Obstacle(`is ${kindOf(value)}, which cannot be copied`, KEEP_LOCAL),
  accessor: () =>
    new Obstacle('is a getter or setter, which cannot be copied', 'Send its value, or define it in a class'),
  uniqueSymbol: () => new Obstacle('is a symbol that is not registered', 'Make it with Symbol.for()'),
  unfreezable: (value: unknown) =>
    new Obstacle(`is ${kindOf(value)}, which cannot be frozen`, 'Use plain data, or put bytes in a SharedArrayBuffer'),
  privateState: (value: unknown) =>
    new Obstacle(`is ${kindOf(value)}, whose #private fields cannot be frozen`, 'Use public fields, or send a copy'),
  statefulPattern: () =>
    new Obstacle('is a RegExp with the g or y flag, which writes its lastIndex', 'Make it inside the task'),
  usesProcess: () =>
    new Obstacle(
      "uses a package, its thread's state or its process's data",
      'Use spawn() or isolate() to run it in parallel',
    ),
  confined: () =>
    new Obstacle('works only in the heap of its process', 'Call it outside the task, and capture the pid'),
  mainProgramsData: () =>
    new Obstacle(
      'is data that some code writes, so it belongs to the main program',
      `${SHARED_STATE_FIXES}. If it never changes again, freeze() it`,
    ),
  mainProgramsObject: ({ path, problem }: Obstacle) =>
    path.reduceRight(
      (obstacle, name) => (name ? obstacle.via(name) : obstacle),
      new Obstacle(problem, PER_THREAD_FIXES),
    ),
  configuredPackage: (url: string) =>
    new Obstacle(
      `is of a package that ${fileURLToPath(url)} configures as the program loads, which a worker would lack`,
      `Configure it in one place that each thread runs. ${PER_THREAD_FIXES}`,
    ),
  packageWritten: () =>
    new Obstacle('is a property of a package that the process assigns, on one thread only', PER_THREAD_FIXES),
  mainThreadOnly: () => new Obstacle('works only in the main program', 'Use it there, and send the process a message'),
  assignedByProcess: () =>
    new Obstacle(
      'is a variable that the process assigns, which nobody else would see',
      'Return the value, or use a Table',
    ),
  onlyWritten: () =>
    new Obstacle(
      'is an object that the process only writes to, so the writes would be lost with its copy',
      'Return the data, or send it',
    ),
  uncompiledBody: () =>
    new Obstacle('is a function that Heddle has not compiled', 'Call it from a function of your own: () => f(x)'),
  pastLimit: (bytes: number) =>
    new Obstacle(
      `is where the copy passes ${bytes / 2 ** 20} MiB, the most that one message may hold`,
      'Send it in parts, or put the bytes in a SharedArrayBuffer',
    ),
  boundToProgram: (value: unknown) =>
    new Obstacle(
      `is ${kindOf(value)}, which cannot leave its operating-system process`,
      'Send the data that it holds, or keep it in a process on this side and send that its messages',
    ),
  tooLarge: () => new Obstacle('is too large to be worth moving', 'Leave it where it is'),
};
