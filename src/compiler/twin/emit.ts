// Prints steps twice: as the twin, which only runs forward, and as the function that resumes a saved frame.
//
// The resuming form keeps the same structure, and skips to its point: the program counter is the point's number
// until it gets there, and 0 after. Both save in one place, at their end, so that V8 sees one cold path, not many.
import { FRAME_SLOTS, MAX_DEPTH, SPILL_SLOTS } from '../../abi/calls.ts';
import { PREFIX } from '../../abi/image.ts';
import { intrinsic } from '../names.ts';
import type { Liveness } from './liveness.ts';
import { bodiesOf, isPoint, SCRATCH, type Step, someStep } from './steps.ts';

export const DEPTH = `${PREFIX}depth`;
export const FRAME = `${PREFIX}frame`;
/** What the wait gave, and whether it is an error to throw. */
export const INPUT = `${PREFIX}input`;
export const THROWS = `${PREFIX}throws`;
const PC = `${PREFIX}pc`;
const SUSPENDING = `${PREFIX}suspending`;
/** Loops that call no twin count in a local: that is several times cheaper than counting in memory. */
const LOCAL_FUEL = `${PREFIX}fuel`;
const SHARED_FUEL = `${intrinsic('state')}.fuel`;
const SUSPEND = intrinsic('SUSPEND');

export class Emitter {
  readonly #liveness: Liveness;
  readonly #resuming: boolean;
  readonly #numbers = new Map<Step, number>();
  readonly #lastPoints = new Map<Step, number>();
  readonly #slots: string[];
  /** The labels inside the loop that counts in a local, while one is being printed. */
  #localLabels: Set<string> | undefined;

  constructor(liveness: Liveness, resuming: boolean) {
    this.#liveness = liveness;
    this.#resuming = resuming;
    for (const [index, point] of liveness.points.entries()) this.#numbers.set(point, index + 1);
    const most = [...(liveness.live?.values() ?? [])].reduce((count, names) => Math.max(count, names.length), 0);
    this.#slots = Array.from({ length: most }, (_, index) => `${PREFIX}s${index}`);
  }

  /** The function's body, given the expression for its code and all its variables. */
  body(steps: Step[], code: string, variables: string[]): string {
    const scratch = `let ${[SCRATCH, LOCAL_FUEL, ...this.#slots]},${PC}=${this.#resuming ? `${FRAME}.pc` : 0};`;
    if (this.#numbers.size === 0) return scratch + this.#sequence(steps);
    const save = this.#resuming ? `${intrinsic('saveAgain')}(${FRAME}` : `${intrinsic('save')}(${code}`;
    const restore = this.#resuming ? this.#restore(variables) : '';
    const values = pack(this.#liveness.live ? this.#slots : [`[${variables}]`], FRAME_SLOTS);
    return `${scratch}${restore}\n${SUSPENDING}:{\n${this.#sequence(steps)}\nreturn}\nreturn ${save},${PC},${values})`;
  }

  #restore(variables: string[]): string {
    if (!this.#liveness.live)
      return variables.map((name, index) => `${name}=${FRAME}.${FRAME_SLOTS[0]}[${index}];`).join('');
    const paths = pathsOf(this.#slots.length, FRAME, FRAME_SLOTS);
    const cases = this.#liveness.points.map((point, index) => {
      const loads = this.#liveAt(point).map((name, slot) => `${name}=${paths[slot]};`);
      return `case ${index + 1}:${loads.join('')}break;`;
    });
    return `switch(${PC}){${cases.join('')}}`;
  }

  #liveAt(point: Step): string[] {
    return this.#liveness.live?.get(point) ?? [];
  }

  #suspend(point: Step): string {
    const stores = this.#liveAt(point).map((name, slot) => `${this.#slots[slot]}=${name};`);
    return `{${this.#storeFuel()}${PC}=${this.#numbers.get(point)};${stores.join('')}break ${SUSPENDING}}`;
  }

  #storeFuel(): string {
    return this.#localLabels ? `${SHARED_FUEL}=${LOCAL_FUEL};` : '';
  }

  /** The number of the last point in the step, or 0 if it has none. */
  #lastPoint(step: Step): number {
    let last = this.#lastPoints.get(step);
    if (last === undefined) {
      last = this.#numbers.get(step) ?? this.#lastPointIn(bodiesOf(step).flat());
      this.#lastPoints.set(step, last);
    }
    return last;
  }

  #lastPointIn(steps: Step[]): number {
    return steps.reduce((last, step) => Math.max(last, this.#lastPoint(step)), 0);
  }

  /** With `seeking`, the program counter may still name a point in these steps. */
  #sequence(steps: Step[], seeking = this.#resuming): string {
    const lastWaiting = seeking ? steps.findLastIndex((step) => this.#lastPoint(step) > 0) : -1;
    let text = '';
    let skipped = '';
    for (const [index, step] of steps.entries()) {
      const last = this.#lastPoint(step);
      const end = step.kind === 'plain' && step.isMark ? '' : '\n';
      if (index > lastWaiting) text += this.#step(step, false) + end;
      else if (last === 0) skipped += this.#step(step, false) + end;
      else {
        // A call takes the steps before it into its own branch, where V8 then knows its callee.
        // Any other may follow a mark, and the assignment gives its breakpoint a place that resuming skips.
        if (skipped && step.kind !== 'call') text += `if(${PC}===0){${skipped}${PC}=0}`;
        const own = this.#step(step, true, step.kind === 'call' ? skipped : '');
        skipped = '';
        text += index === lastWaiting ? `${own}\n` : `if(${PC}<=${last}){${own}}\n`;
      }
    }
    return text;
  }

  #step(step: Step, seeking: boolean, before = ''): string {
    if ('label' in step && step.kind !== 'exit') this.#localLabels?.add(step.label);
    const arrive = `${PC}=0;if(${THROWS}===true)throw ${INPUT};`;
    switch (step.kind) {
      case 'plain':
        return step.text;
      case 'exit':
        return (this.#localLabels?.has(step.label ?? '') ? '' : this.#storeFuel()) + step.text;
      case 'call': {
        const { result, call } = step;
        const run = seeking
          ? `if(${PC}===0){${before}${result}=${call}}else{${arrive}${result}=${INPUT}}`
          : `${result}=${call};`;
        const awaited = step.awaiter ? `||(${result}=${step.awaiter}${result}))===${SUSPEND}` : '';
        return `${run}if(${result}===${SUSPEND}${awaited})${this.#suspend(step)}`;
      }
      case 'check': {
        const tooDeep = this.#resuming ? '' : `||${DEPTH}>${MAX_DEPTH}`;
        const check = `if((${SHARED_FUEL}=${SHARED_FUEL}-${step.cost}|0)<0${tooDeep})${this.#suspend(step)}`;
        return seeking ? `if(${PC}!==0){${arrive}}else ${check}` : check;
      }
      case 'if': {
        const test = seeking ? `${PC}===0?${step.test}:${PC}<=${this.#lastPointIn(step.yes)}` : step.test;
        const no = step.no.length > 0 ? `else{${this.#sequence(step.no, seeking)}}` : '';
        return `if(${test}){${this.#sequence(step.yes, seeking)}}${no}`;
      }
      case 'loop':
        // A loop saves at the end of a turn, so it resumes by starting the next.
        return (seeking ? `if(${PC}===${this.#numbers.get(step)}){${arrive}}` : '') + this.#loop(step, seeking);
      case 'block':
        return `${step.label}:{${this.#sequence(step.body, seeking)}}`;
      case 'try': {
        const handler = `${step.error}=${PREFIX}error;${this.#sequence(step.handler, false)}`;
        return `try{${this.#sequence(step.body, seeking)}}catch(${PREFIX}error){${handler}}`;
      }
      case 'switch':
        return this.#switch(step, seeking);
    }
  }

  #loop(loop: Step & { kind: 'loop' }, seeking: boolean): string {
    if (loop.head) return `${loop.label}:${loop.head}{${this.#sequence(loop.body, false)}}`;
    const startsLocal = !this.#localLabels && !someStep(loop.body, (step) => isPoint(step) && step.kind !== 'loop');
    if (startsLocal) this.#localLabels = new Set([loop.label]);
    const fuel = this.#localLabels ? LOCAL_FUEL : SHARED_FUEL;
    const spend = `if((${fuel}=${fuel}-${loop.cost}|0)<0)${this.#suspend(loop)}`;
    const text = `${loop.label}:for(;;){${this.#sequence(loop.body, seeking)}${spend}}`;
    if (!startsLocal) return text;
    this.#localLabels = undefined;
    return `${LOCAL_FUEL}=${SHARED_FUEL}|0;${text}${SHARED_FUEL}=${LOCAL_FUEL};`;
  }

  #switch({ label, subject, cases }: Step & { kind: 'switch' }, seeking: boolean): string {
    const headOf = (test: string | undefined): string => (test === undefined ? 'default:' : `case ${test}:`);
    if (!seeking) {
      return `${label}:switch(${subject}){${cases.map(({ test, body }) => headOf(test) + this.#sequence(body, false)).join('')}}`;
    }
    const byTest = cases.map(({ test }, index) => `${headOf(test)}${SCRATCH}=${index};break;`);
    const hasDefault = cases.some(({ test }) => test === undefined);
    const byPoint = cases.map(({ body }, index) =>
      this.#lastPointIn(body) ? `${PC}<=${this.#lastPointIn(body)}?${index}:` : '',
    );
    const choose = `if(${PC}===0)switch(${subject}){${byTest.join('')}${hasDefault ? '' : `default:${SCRATCH}=-1`}}else ${SCRATCH}=${byPoint.join('')}-1;`;
    const bodies = cases.map(({ body }, index) => `case ${index}:${this.#sequence(body, true)}`);
    return `${choose}${label}:switch(${SCRATCH}){${bodies.join('')}}`;
  }
}

/** The arguments that store the values in a record with these fields, whose last may hold a spill. */
function pack(values: string[], fields: readonly string[]): string {
  if (values.length <= fields.length) return fields.map((_, index) => values[index] ?? 'void 0').join();
  const direct = fields.length - 1;
  return `${values.slice(0, direct)},${intrinsic('spill')}(${pack(values.slice(direct), SPILL_SLOTS)})`;
}

/** Where `pack` puts each value. */
function pathsOf(count: number, record: string, fields: readonly string[]): string[] {
  const paths = fields.map((field) => `${record}.${field}`);
  if (count <= fields.length) return paths;
  const spill = paths.pop() as string;
  return [...paths, ...pathsOf(count - paths.length, spill, SPILL_SLOTS)];
}
