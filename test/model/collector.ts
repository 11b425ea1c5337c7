// Takes V8's chances out of a run: the model says when objects are collected. Load it before the runtime.
import { ME, start } from './lockstep.ts';

const references: { target: object | undefined }[] = [];
const finalizers: (() => void)[] = [];

class Reference {
  target: object | undefined;

  constructor(target: object) {
    this.target = target;
    references.push(this);
  }

  deref(): object | undefined {
    return this.target;
  }
}

class Registry {
  readonly register: (target: object, held: unknown) => void;

  constructor(finalize: (held: unknown) => void) {
    this.register = (_target, held) => finalizers.push(() => finalize(held));
  }
}

Object.assign(globalThis, { WeakRef: Reference, FinalizationRegistry: Registry });
// It seeds the scheduler's own choices.
Math.random = () => ((start.seed * 3 + ME + 1) * 0.618034) % 1;

/** For when the scenario has let go of every handle. */
export function collectEverything(): void {
  for (const reference of references.splice(0)) reference.target = undefined;
  for (const finalize of finalizers.splice(0)) finalize();
}
