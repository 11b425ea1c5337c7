// Why a value cannot be shared or copied: the one catalogue of such messages.
import { inspect, types } from 'node:util';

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

  toString(): string {
    return `${this.path.map((name) => `\`${name}\``).join(' → ') || 'it'} ${this.problem}. ${this.fix}.`;
  }
}

function kindOf(value: unknown): string {
  if (typeof value !== 'object' || value === null) return inspect(value);
  if (types.isProxy(value)) return 'a Proxy';
  if (types.isModuleNamespaceObject(value)) return 'a module';
  const name = Object.getPrototypeOf(value)?.constructor?.name || Reflect.get(value, Symbol.toStringTag) || 'Object';
  return name === 'Object' ? 'an object' : `${/^[AEIO]/.test(String(name)) ? 'an' : 'a'} ${name}`;
}

const KEEP_LOCAL = 'Send the data that it holds, or use a localChan(), which passes values by reference';
const KEEP_IN_ONE_TASK = 'Keep that state in one task, and reach it through a channel';

export const obstacles = {
  mutableObject: (value: unknown) =>
    new Obstacle(
      `is ${kindOf(value)}, which other code could change`,
      'freeze() it, capture only the fields that the task needs, or send it through a channel',
    ),
  assignedVariable: () =>
    new Obstacle('is a variable that is assigned after the capture', 'Copy it to a const first, or use a channel'),
  uninitialised: () => new Obstacle('is not initialised yet', 'Declare it before the task starts'),
  assignedProperty: () => new Obstacle('is a property that the program assigns', KEEP_IN_ONE_TASK),
  writtenValue: () => new Obstacle('has a property that the program assigns', KEEP_IN_ONE_TASK),
  uncompiledFunction: () =>
    new Obstacle(
      'is a function that Heddle has not compiled, or a built-in that keeps state',
      'Call it outside the task, or name its package in HEDDLE_COMPILE',
    ),
  packageVariable: () =>
    new Obstacle('is a variable of a package that Heddle has not compiled', 'Copy it to a const first'),
  threadState: () => new Obstacle('is state of the main thread', 'Use it outside the task, and capture the result'),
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
  tooLarge: () => new Obstacle('is too large to be worth moving', 'Leave it where it is'),
};
