// A twin's body as structured steps, in which everything that may wait is a step of its own.
import { PREFIX } from '../../abi/image.ts';
import { intrinsic } from '../names.ts';
import { mark } from '../source-map.ts';

export type Step =
  /** With `isMark` it has no code, and says where in the source the next step is from. */
  | { kind: 'plain'; text: string; isMark?: true }
  /** A `break` to `label`, or a `return`. */
  | { kind: 'exit'; text: string; label?: string }
  /** Assigns the result of a call that may wait. `awaiter` begins a call that then waits for that result too. */
  | { kind: 'call'; at: number; result: string; call: string; awaiter: string | undefined }
  /** Spends the fuel for a function's calls. */
  | { kind: 'check'; at: number; cost: number }
  | { kind: 'if'; test: string; yes: Step[]; no: Step[] }
  /** Repeats until a step leaves it, and spends fuel on each turn. With `head`, a native loop that cannot wait. */
  | { kind: 'loop'; at: number; label: string; cost: number; body: Step[]; head?: string }
  | { kind: 'block'; label: string; body: Step[] }
  /** Assigns what the body throws to `error` and runs the handler, which cannot wait. `unsaved` is set only on the way out. */
  | { kind: 'try'; body: Step[]; error: string; handler: Step[]; unsaved?: string[] }
  | { kind: 'switch'; label: string; subject: string; cases: { test: string | undefined; body: Step[] }[] };

export function bodiesOf(step: Step): Step[][] {
  if (step.kind === 'if') return [step.yes, step.no];
  if (step.kind === 'try') return [step.body, step.handler];
  if (step.kind === 'switch') return step.cases.map(({ body }) => body);
  return step.kind === 'loop' || step.kind === 'block' ? [step.body] : [];
}

/** A step at which the twin may save its frame. */
export const isPoint = (step: Step): step is Step & { at: number } =>
  step.kind === 'call' || step.kind === 'check' || (step.kind === 'loop' && !step.head);

export const someStep = (steps: Step[], test: (step: Step) => boolean): boolean =>
  steps.some((step) => test(step) || bodiesOf(step).some((body) => someStep(body, test)));

export const TEMPORARY = `${PREFIX}x`;
/** The depth that the twin passes to its callees: even. */
export const CALLEE_DEPTH = `${PREFIX}n`;
/** 1 if the twin's caller awaits its result, else 0. */
export const IS_AWAITED = `${PREFIX}w`;
/** Holds a value within one expression, so it is never saved. */
export const SCRATCH = `${PREFIX}k`;

export class StepWriter {
  #steps: Step[] = [];
  #names = 0;

  add(step: Step): void {
    this.#steps.push(step);
  }

  run(expression: string): void {
    this.add({ kind: 'plain', text: `(${expression});` });
  }

  /** For breakpoints and coverage. */
  mark(offset: number): void {
    this.add({ kind: 'plain', text: mark(offset), isMark: true });
  }

  temporary(): string {
    return TEMPORARY + this.#names++;
  }

  label(): string {
    return `${PREFIX}L${this.#names++}`;
  }

  /** Evaluates the expression now, into a new temporary. */
  keep(expression: string): string {
    const name = this.temporary();
    this.run(`${name}=(${expression})`);
    return name;
  }

  /** The steps that `write` adds. */
  collect(write: () => void): Step[] {
    const outer = this.#steps;
    const steps: Step[] = [];
    this.#steps = steps;
    write();
    this.#steps = outer;
    return steps;
  }

  if(test: string, yes: () => void, no?: () => void): void {
    this.add({ kind: 'if', test, yes: this.collect(yes), no: no ? this.collect(no) : [] });
  }

  block(write: (label: string) => void): void {
    const label = this.label();
    this.add({ kind: 'block', label, body: this.collect(() => write(label)) });
  }

  loop(at: number, cost: number, write: (label: string) => void): void {
    const label = this.label();
    this.add({ kind: 'loop', at, label, cost, body: this.collect(() => write(label)) });
  }

  break(label: string): void {
    this.add({ kind: 'exit', text: `break ${label};`, label });
  }

  breakIf(test: string, label: string): void {
    this.if(test, () => this.break(label));
  }

  call(at: number, call: string, awaits: boolean, awaiter = `${intrinsic('await')}(`): string {
    const result = this.temporary();
    this.add({ kind: 'call', at, result, call, awaiter: awaits ? awaiter : undefined });
    return result;
  }
}
