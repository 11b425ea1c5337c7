// Routes `break`, `continue` and `return`, through the clean-up that lies on their way.
//
// A native `finally` would also run when the twin saves its frame, and could not be entered again half way. So the
// pending completion becomes two temporaries, and the clean-up becomes ordinary steps.
import { intrinsic } from '../names.ts';
import type { StepWriter } from './steps.ts';

export interface Target {
  /** The user's labels. */
  names: string[];
  /** An unlabelled `break` leaves it. */
  breakable: boolean;
  breakLabel: string;
  continueLabel?: string;
}

interface Cleanup {
  label: string;
  completion: string;
  value: string;
  /** What to do afterwards, for each completion from FIRST_JUMP on. */
  jumps: Map<string, () => void>;
}

const NORMAL = 0;
const THROWN = 1;
const FIRST_JUMP = 2;

export class Jumps {
  /** The twin has a handler. */
  guarded = false;
  readonly #out: StepWriter;
  readonly #enclosing: (Target | Cleanup)[] = [];

  constructor(out: StepWriter) {
    this.#out = out;
  }

  within(entry: Target | Cleanup, write: () => void): void {
    this.#enclosing.push(entry);
    write();
    this.#enclosing.pop();
  }

  jump(kind: 'break' | 'continue', name: string | undefined): void {
    const matches = (entry: Target): boolean =>
      name !== undefined ? entry.names.includes(name) : kind === 'break' ? entry.breakable : 'continueLabel' in entry;
    const target = this.#enclosing.findLast((entry) => 'names' in entry && matches(entry)) as Target;
    this.#leave(target, kind === 'break' ? target.breakLabel : (target.continueLabel as string));
  }

  return(value: string): void {
    const cleanup = this.#enclosing.findLast((entry) => 'jumps' in entry);
    if (!cleanup) return this.#out.add({ kind: 'exit', text: `return ${value};` });
    this.#out.run(`${cleanup.value}=${value}`);
    this.#defer(cleanup, 'return', () => this.return(cleanup.value));
  }

  /** `cleanUp` gets a test for whether the body threw, and the variable that then holds the error. */
  finally(body: () => void, cleanUp: (threw: string, error: string) => void, unsaved: string[] = []): void {
    const out = this.#out;
    const completion = out.keep(`${NORMAL}`);
    const value = out.keep('void 0');
    const jumps = new Map<string, () => void>();
    this.guarded = true;
    out.block((label) => {
      const steps = out.collect(() => {
        this.within({ label, completion, value, jumps }, body);
        out.run(`${completion}=${NORMAL}`);
      });
      out.add({
        kind: 'try',
        body: steps,
        error: value,
        unsaved: [completion, value, ...unsaved],
        handler: out.collect(() => out.run(`${completion}=${THROWN}`)),
      });
    });
    cleanUp(`${completion}===${THROWN}`, value);
    out.add({ kind: 'plain', text: `if(${completion}===${THROWN})throw ${value};` });
    for (const [index, resume] of [...jumps.values()].entries())
      out.if(`${completion}===${FIRST_JUMP + index}`, resume);
  }

  /** Cancellation does not interrupt these steps. */
  shielded(write: () => void): void {
    this.#out.run(`${intrinsic('shield')}()`);
    this.finally(write, () => this.#out.run(`${intrinsic('unshield')}()`));
  }

  #leave(target: Target, label: string): void {
    const inner = this.#enclosing.slice(this.#enclosing.indexOf(target) + 1);
    const cleanup = inner.findLast((entry) => 'jumps' in entry);
    if (cleanup) this.#defer(cleanup, label, () => this.#leave(target, label));
    else this.#out.break(label);
  }

  #defer({ jumps, completion, label }: Cleanup, key: string, resume: () => void): void {
    if (!jumps.has(key)) jumps.set(key, resume);
    this.#out.run(`${completion}=${FIRST_JUMP + [...jumps.keys()].indexOf(key)}`);
    this.#out.break(label);
  }
}
