// Finds what a frame must save at each point: the variables that are mentioned both before it and after it.
// A variable from outside a loop that is mentioned inside it counts as mentioned at the loop's end too.
import { namesIn } from '../names.ts';
import { bodiesOf, isPoint, type Step, TEMPORARY } from './steps.ts';

type Point = Step & { at: number };

export interface Liveness {
  /** The points in order. A point's program counter is its index plus one. */
  points: Point[];
  /** Absent if the lists would dwarf the function. Every point then saves all the variables. */
  live: Map<Step, string[]> | undefined;
  /** Temporaries whose lives do not overlap share a variable. */
  registers: Map<string, string>;
  /** Every variable that the twin mentions. */
  mentioned: string[];
}

interface Span {
  first: number;
  last: number;
  /** No point before this time needs its value. */
  savedFrom?: number;
}

/** The lists of live variables may name this many in all, and this many more for each point and variable. */
const FREE_SAVES = 2000;
const SAVES_EACH = 20;

export function analyseLiveness(steps: Step[], parameters: string[], locals: Set<string>): Liveness {
  const spans = new Map<string, Span>(parameters.map((name) => [name, { first: 0, last: 0 }]));
  const times = new Map<Point, number>();
  /** Outermost first, each with the variables from before it that it mentions. */
  const loops: { start: number; outer: Set<Span> }[] = [];
  let now = 0;

  function mention(text: string | undefined): void {
    now++;
    for (const name of namesIn(text ?? '')) {
      if (!locals.has(name) && !name.startsWith(TEMPORARY)) continue;
      const span = spans.get(name) ?? { first: now, last: now };
      span.last = now;
      spans.set(name, span);
      loops.find(({ start }) => span.first < start)?.outer.add(span);
    }
  }

  function visit(step: Step): void {
    if (step.kind === 'loop') loops.push({ start: now + 1, outer: new Set() });
    mention(textOf(step));
    for (const body of bodiesOf(step)) {
      if (step.kind === 'try' && body === step.handler) mention(step.error);
      body.forEach(visit);
    }
    if (step.kind === 'try') for (const name of step.unsaved ?? []) (spans.get(name) as Span).savedFrom = now;
    if (isPoint(step)) times.set(step, step.kind === 'loop' ? ++now : now);
    if (step.kind !== 'loop') return;
    now++;
    for (const span of loops.pop()?.outer ?? []) span.last = now;
  }

  steps.forEach(visit);
  return {
    points: [...times.keys()],
    live: liveAtPoints([...spans], times),
    registers: allocateRegisters([...spans].filter(([name]) => name.startsWith(TEMPORARY))),
    mentioned: [...spans.keys()],
  };
}

/** The spans and the points both come in order of time. */
function liveAtPoints(spans: [string, Span][], times: Map<Point, number>): Liveness['live'] {
  const live = new Map<Step, string[]>();
  let budget = FREE_SAVES + SAVES_EACH * (spans.length + times.size);
  let open: [string, Span][] = [];
  let next = 0;
  for (const [point, time] of times) {
    while (next < spans.length && spans[next][1].first < time) open.push(spans[next++]);
    open = open.filter(([, { last }]) => time < last);
    budget -= open.length;
    if (budget < 0) return undefined;
    live.set(
      point,
      open.filter(([, { savedFrom = 0 }]) => time > savedFrom).map(([name]) => name),
    );
  }
  return live;
}

function allocateRegisters(temporaries: [string, Span][]): Map<string, string> {
  const registers = new Map<string, string>();
  const byEnd = temporaries.toSorted(([, a], [, b]) => a.last - b.last);
  const free: string[] = [];
  let count = 0;
  let ended = 0;
  for (const [name, { first }] of temporaries) {
    while (byEnd[ended][1].last < first) free.push(registers.get(byEnd[ended++][0]) as string);
    registers.set(name, free.pop() ?? TEMPORARY + count++);
  }
  return registers;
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
