// Finds what a frame must save at each point: the variables that are mentioned both before it and after it.
// A variable from outside a loop that is mentioned inside it counts as mentioned at the loop's end too.
import { namesIn } from '../names.ts';
import { bodiesOf, isPoint, type Step, TEMPORARY } from './steps.ts';

export interface Liveness {
  /** The points in order. A point's program counter is its index plus one. */
  points: (Step & { at: number })[];
  live: Map<Step, string[]>;
  /** Temporaries whose lives do not overlap share a variable. */
  registers: Map<string, string>;
  /** Every variable that the twin mentions. */
  mentioned: string[];
}

export function analyseLiveness(steps: Step[], parameters: string[], locals: Set<string>): Liveness {
  const spans = new Map<string, { first: number; last: number }>(
    parameters.map((name) => [name, { first: 0, last: 0 }]),
  );
  const times = new Map<Step & { at: number }, number>();
  let now = 0;

  function mention(text: string | undefined): void {
    now++;
    for (const name of namesIn(text ?? '')) {
      if (!locals.has(name) && !name.startsWith(TEMPORARY)) continue;
      const span = spans.get(name) ?? { first: now, last: now };
      span.last = now;
      spans.set(name, span);
    }
  }

  function visit(step: Step): void {
    const start = now + 1;
    mention(textOf(step));
    for (const body of bodiesOf(step)) {
      if (step.kind === 'try' && body === step.handler) mention(step.error);
      body.forEach(visit);
    }
    if (isPoint(step)) times.set(step, step.kind === 'loop' ? ++now : now);
    if (step.kind !== 'loop') return;
    now++;
    for (const span of spans.values()) if (span.first < start && span.last >= start) span.last = now;
  }

  steps.forEach(visit);
  const entries = [...spans];
  const live = new Map<Step, string[]>();
  for (const [point, time] of times) {
    live.set(
      point,
      entries.filter(([, { first, last }]) => first < time && time < last).map(([name]) => name),
    );
  }

  const registers = new Map<string, string>();
  const busyUntil: number[] = [];
  for (const [name, { first, last }] of entries) {
    if (!name.startsWith(TEMPORARY)) continue;
    const free = busyUntil.findIndex((time) => time < first);
    const index = free < 0 ? busyUntil.length : free;
    busyUntil[index] = last;
    registers.set(name, TEMPORARY + index);
  }
  return { points: [...times.keys()], live, registers, mentioned: [...spans.keys()] };
}

function textOf(step: Step): string | undefined {
  switch (step.kind) {
    case 'plain':
    case 'exit':
      return step.text;
    case 'call':
      return `${step.result}=${step.call}`;
    case 'if':
      return step.test;
    case 'loop':
      return step.head;
    case 'switch':
      return [step.subject, ...step.cases.map(({ test }) => test)].join();
    default:
      return undefined;
  }
}
