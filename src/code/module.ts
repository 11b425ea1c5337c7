// The runtime's record of a compiled module. Compiled code calls its methods.

import { pathToFileURL } from 'node:url';
import { types } from 'node:util';
import type { Intrinsic } from '../abi/calls.ts';
import { CELL_VALUE, HOLDER, type ModuleImage, type ModuleInfo } from '../abi/image.ts';
import { Code, compiledCodeOf, type Factory, stamping } from './code.ts';
import { HOLE, type Resume } from './frames.ts';
import { codeOf, evaluate, evaluateSloppy, type Twin } from './stamp.ts';

export type Slots = Record<string, unknown>;
export type Cell = { [CELL_VALUE]: unknown };
/** A package's URL, and the properties that lead from its namespace to a value. */
export type PackageExport = [url: string, ...path: string[]];
/** What Node gives a CommonJS file. */
export interface CommonJs {
  filename: string;
  module: object;
  require: NodeJS.Require;
}
type TwinScript = (module: Module, slots: Slots, intrinsics: object) => [Factory, Twin?, Resume?][];

export const OWN_FOLDER = new URL('./', import.meta.url).href;

/** Every module that this thread knows, in the order in which it met them. */
export const modules: Module[] = [];

export const linkHooks = {
  /** The variables that a module's twins are given. */
  slotsFor: (module: Module): Slots => module.slots,
  /** The name of its twin script, as V8 reports it. */
  nameFor: (module: Module): string => `heddle-twins:${module.url}`,
  scriptFor: (module: Module): string => module.image.script,
};

let intrinsics: Record<Intrinsic, unknown>;

/** The layers above give compiled code the scheduler: what twins call, and more methods for each module. */
export function provideToCompiledCode(forTwins: typeof intrinsics, forModules: ThisType<Module> & object): void {
  intrinsics = forTwins;
  Object.assign(Module.prototype, forModules);
}

export class Module {
  readonly url: string;
  readonly commonJs: CommonJs | undefined;
  readonly image: ModuleImage;
  readonly codes: Code[];
  /** Another thread ran its statements. Here it is only code, and the values that that thread published. */
  readonly isForeign: boolean;
  readonly hole = HOLE;
  /** While set, the constructors of its classes with private members run none of their code. */
  blank = false;
  finished = false;
  /** Its record in shared memory, once another thread needs it. */
  address = 0;
  /** By slot, the imports that each thread loads for itself. */
  readonly packageSlots = new Map<number, PackageExport>();
  /** The slots that the top level has assigned for the last time. */
  readonly settled = new Set<number>();
  readonly #makeSlots: (module: Module) => Slots;
  #slots: Slots | undefined;
  #info: ModuleInfo | undefined;
  #linked = false;

  constructor(
    origin: string | CommonJs,
    codeCount: number,
    makeSlots: (module: Module) => Slots,
    image: ModuleImage,
    isForeign = false,
  ) {
    this.url = typeof origin === 'string' ? origin : pathToFileURL(origin.filename).href;
    this.commonJs = typeof origin === 'string' ? undefined : origin;
    this.image = image;
    this.isForeign = isForeign;
    this.#makeSlots = makeSlots;
    this.codes = Array.from({ length: codeCount }, (_, index) => new Code(this, index));
    modules.push(this);
  }

  /** It is part of Heddle's library. */
  get isOwn(): boolean {
    return this.url.startsWith(OWN_FOLDER);
  }

  get info(): ModuleInfo {
    this.#info ??= JSON.parse(this.image.info) as ModuleInfo;
    return this.#info;
  }

  /** The module's variables. Reading one may throw, as reading the variable would. */
  get slots(): Slots {
    this.#slots ??= this.#makeSlots(this);
    return this.#slots;
  }

  get isLinked(): boolean {
    return this.#linked;
  }

  /** Evaluates the twin script. */
  link(): void {
    if (this.#linked) return;
    if (!this.isForeign) this.#fixSlots();
    const run = this.info.commonJs?.isSloppy ? evaluateSloppy : evaluate;
    const script = run(`${linkHooks.scriptFor(this)}\n//# sourceURL=${linkHooks.nameFor(this)}`) as TwinScript;
    const parts = script(this, linkHooks.slotsFor(this), intrinsics);
    // That may take long enough for an interrupt, whose rescue links the module too.
    if (this.#linked) return;
    for (const [index, [factory, twin, resume]] of parts.entries()) {
      const code = Object.defineProperty(this.codes[index], 'twin', { value: twin });
      Object.assign(code, { resume, guarded: code.info.guarded === true, factory });
    }
    this.#linked = true;
  }

  /** V8 folds a constant property into optimised code, and all that is constant behind it. */
  #fixSlots(): void {
    const fixed: PropertyDescriptorMap = Object.create(null);
    for (const [index, { key, global, from, required, live, member, mutable, late }] of this.info.slots.entries()) {
      const holder = member && fixed[this.info.slots[member.holder].key];
      if (holder) fixed[key + HOLDER] = holder;
      if (global || live || (from !== undefined && !required) || mutable || (late && !this.settled.has(index)))
        continue;
      try {
        fixed[key] = { value: this.slots[key] };
      } catch {
        // It is not initialised yet, and keeps its getter.
      }
    }
    this.#slots = Object.create(Object.create(this.slots, fixed));
  }

  settle(slot: number): void {
    this.settled.add(slot);
  }

  finish(): void {
    this.finished = true;
  }

  /** The callee of `namespace.name()`. Lifted code has no namespace to pass as `this`, which a package or a CommonJS file may rely on. */
  memberOf(namespace: Record<string, unknown>, name: string): unknown {
    const value = namespace[name];
    if (typeof value !== 'function') return value;
    const code = compiledCodeOf(value);
    const needsThis = code ? code.module.commonJs && code.info.usesThis : !codeOf(value);
    return needsThis ? value.bind(namespace) : value;
  }

  /** What Node is given to call later. A function that the process did not make has no guard of its own. */
  callback(value: unknown): unknown {
    if (stamping.guard === null || typeof value !== 'function' || types.isProxy(value)) return value;
    function callback(this: unknown, ...args: unknown[]): unknown {
      return Reflect.apply(value as () => unknown, this, args);
    }
    return stamping.guard(callback, true);
  }

  initialised(cell: Cell, name: string): Cell {
    if (cell[CELL_VALUE] === HOLE) throw new ReferenceError(`Cannot access '${name}' before initialization`);
    return cell;
  }

  /** An assignment checks its variable only once it has the value, which may have waited for the declaration. */
  assignable(cell: Cell, name: string, value: unknown): unknown {
    this.initialised(cell, name);
    return value;
  }
}
