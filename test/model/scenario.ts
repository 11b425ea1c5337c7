// What a scenario is, and the notes by which its threads tell the check what they saw.
import assert from 'node:assert/strict';
import { start } from './lockstep.ts';

export interface Scenario<Shared = unknown> {
  /** On the main thread. Each thread gets a copy of the result, so channels in it inflate. */
  prepare(): Shared;
  /** On every thread at once, as code outside tasks. */
  play(shared: Shared, thread: number): unknown;
  /** When the program would exit. */
  check(shared: Shared): void;
}

export const scenario = <Shared>(parts: Scenario<Shared>): Scenario => parts as Scenario;

const TOPICS = ['played', 'given', 'taken', 'entered', 'left'] as const;
type Topic = (typeof TOPICS)[number];

/** Its length, then pairs of a topic and a value. */
const notes = new Int32Array(start.notes);

export function note(topic: Topic, value: number): void {
  assert.ok(Number.isInteger(value), `${value} was ${topic}`);
  notes.set([TOPICS.indexOf(topic), value], 1 + 2 * notes[0]++);
}

/** In the order in which they were made. */
export function noted(topic: Topic): number[] {
  const values = [];
  for (let i = 0; i < notes[0]; i++) if (TOPICS[notes[1 + 2 * i]] === topic) values.push(notes[2 + 2 * i]);
  return values;
}

export function forgetNotes(): void {
  notes[0] = 0;
}

export const ascending = (values: number[]): number[] => values.toSorted((a, b) => a - b);

export function checkTakenOnce(): void {
  const [given, taken] = [ascending(noted('given')), ascending(noted('taken'))];
  assert.deepEqual(taken, given, `Lost or repeated: ${given} were given, and ${taken} taken`);
}

/** A value that says who made it, and when. */
export const valueFrom = (thread: number, index: number): number => 100 * (thread + 1) + index;

export function checkOrderOfEachSender(values: number[]): void {
  const bySender = values.toSorted((a, b) => Math.floor(a / 100) - Math.floor(b / 100));
  assert.deepEqual(bySender, ascending(values), `Out of order: ${values}`);
}
