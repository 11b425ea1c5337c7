// A compiled function or class, apart from any one closure of it.
import type { ClassLayout, CodeInfo } from '../abi/image.ts';
import type { Resumable, Resume } from './frames.ts';
import type { Module } from './module.ts';
import { type Callable, codeOf, envOf, stamp, type Twin } from './stamp.ts';

export type Environment = Record<string, unknown> | undefined;
export type Constructor = new (...args: unknown[]) => object;
export type Factory = (env: Environment, parent?: unknown, keys?: PropertyKey[]) => object;

/** One evaluation of a class. The compiler adds accessors for its private members. */
export class Kit {
  declare cls: Constructor;
  declare env: Record<string, unknown>;
  declare keys: PropertyKey[];
  /** The functions that the class body made, in the order of its layout. */
  declare members: unknown[];
}

/** What the scheduler has learnt about the tasks that start in a code. */
export class Profile {
  readonly code: Code | null;
  /** The fuel that lasts such a task one period. */
  budget = 2000;
  /** Recent microseconds in which they ran long between waits, less those in which they did not. */
  coarseTime = 0;
  /** The last period in which they ran long. */
  ranLongAt = 0;
  /** They start tasks of their own. */
  forks = false;
  remoteWakes = 0;

  constructor(code: Code | null) {
    this.code = code;
  }
}

/** Set on workers by the processes: `guard` may put another function in the place of a closure that is being made. */
export const stamping = {
  guard: null as (<F extends object>(closure: F, isForeign: boolean) => F) | null,
  isPaused: false,
};

export class Code implements Callable, Resumable {
  readonly module: Module;
  readonly index: number;
  readonly profile = new Profile(this);
  /** The sharing epoch in which all that the code reaches through its module was found shareable. */
  freeIn = -1;
  /** The same, for what any process may run. */
  portableIn = -1;
  /** It names a package or a part of Node that keeps state, so its task must join its thread's heap. */
  usesThread = false;
  /** On a thread that did not run its module: it was not found free. */
  isConfined = false;
  /** Set once it is a process's own code that needs copies of module data: the slots that it names itself. */
  copiedSlots: Set<number> | undefined = undefined;
  /** Tests an environment quickly. False means "look closer". */
  quickCheck: ((env: Environment) => boolean) | undefined = undefined;
  /** The first class that it made on this thread. */
  firstClass: WeakRef<object> | undefined = undefined;
  /** The computed keys of the class that is being evaluated, until its kit takes them. */
  #keys: PropertyKey[] | undefined;
  declare resume: Resume;
  declare guarded: boolean;
  declare factory: Factory;

  constructor(module: Module, index: number) {
    this.module = module;
    this.index = index;
  }

  get info(): CodeInfo {
    return this.module.info.codes[this.index];
  }

  /** Linking hides this getter behind a constant property. */
  get twin(): Twin | undefined {
    this.module.link();
    return this.twin;
  }

  locate(pc: number): ReturnType<Resumable['locate']> {
    const { name, points, at } = this.info;
    return { name, url: this.module.url, position: points[pc - 1] ?? at };
  }

  stamp<F extends object>(closure: F, env: Environment): F {
    return stamp(stamping.guard === null ? closure : this.#guarded(closure), this, env);
  }

  #guarded<F extends object>(closure: F): F {
    return !stamping.isPaused && stamping.guard ? stamping.guard(closure, this.module.isForeign) : closure;
  }

  stampSelf<F extends object>(closure: F, env: Record<string, unknown>, key: string): F {
    env[key] = closure;
    return stamp(closure, this, env);
  }

  stampDefaultExport(closure: object): void {
    stamp(Object.defineProperty(closure, 'name', { value: 'default' }), this, undefined);
  }

  /** A class's computed key passes through here, so that it is evaluated and converted once. */
  key(index: number, value: PropertyKey): PropertyKey {
    const key = Reflect.ownKeys({ [value]: 0 })[0];
    this.#keys ??= [];
    this.#keys[index] = key;
    return key;
  }

  /** Runs first among the class's static initialisers. */
  defineClass(kit: Kit): Kit {
    const { selfKey, layout } = this.info;
    Object.setPrototypeOf(kit, Kit.prototype);
    kit.env[selfKey as string] = kit;
    kit.keys ??= this.#keys ?? [];
    this.#keys = undefined;
    kit.members = [];
    stamp(kit.cls, this, kit);
    this.firstClass ??= new WeakRef(kit.cls);
    const { members } = layout as ClassLayout;
    // Backwards, because a later member replaces an earlier one of the same name.
    for (let index = members.length - 1; index >= 0; index--) {
      const { key, isStatic, code } = members[index];
      const holder = isStatic ? kit.cls : kit.cls.prototype;
      const { value, get, set } =
        Object.getOwnPropertyDescriptor(holder, typeof key === 'number' ? kit.keys[key] : key) ?? {};
      if (value && code !== undefined && !codeOf(value)) stamp(value, this.module.codes[code], kit.env);
      if (value) kit.members.push(value);
      if (get) kit.members.push(get);
      if (set) kit.members.push(set);
    }
    return kit;
  }
}

export function compiledCodeOf(value: object): Code | undefined {
  const code = codeOf(value);
  return code instanceof Code ? code : undefined;
}

/** The kit of a compiled class, or of the class that made a method. */
export function kitOf(value: object): Kit | undefined {
  const code = compiledCodeOf(value);
  if (!code) return undefined;
  const { layout, owner } = code.info;
  const env = envOf(value);
  if (layout) return env as unknown as Kit;
  return owner === undefined ? undefined : (env?.[code.module.codes[owner].info.selfKey as string] as Kit);
}
