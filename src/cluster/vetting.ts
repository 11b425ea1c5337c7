// Checks the value of an operation before the runtime acts on it, on a thread where a failure harms nobody.
import { Code } from '../code/code.ts';
import { discard, holdsTag, isList, type Packed, pack, unpack } from '../heap/pack.ts';
import { FRAME, RUNTIME_TAGS } from '../heap/shapes.ts';
import { expect } from '../nodes/frames.ts';
import { BODY, TERMS, type Terms } from '../nodes/launch.ts';
import { CARRIED } from '../nodes/move/orders.ts';
import { lackInReach } from '../nodes/reach.ts';
import { isExitReason, Pid } from '../process/pid.ts';
import type { Ending } from '../process/process.ts';
import { Signal } from '../process/signals.ts';
import type { Setup } from '../process/spawn.ts';
import { PRIORITIES } from '../scheduler/fair-group.ts';
import type { Locals } from '../scheduler/task.ts';
import { CodeMismatch } from './application.ts';

/** Until a module's variable has been found lacking, no value can reach one. */
export const lacking = { isAnySlot: false };

const SIGNAL = RUNTIME_TAGS.get(Signal.prototype) as typeof FRAME;
/** Only a heap that moves has these. */
export const HEAP_TAGS = [FRAME, CARRIED, ...[...RUNTIME_TAGS.values()].filter(({ shape }) => shape.movesOnly)];
const NO_DATA = [SIGNAL, ...HEAP_TAGS];

export function expectData(packed: Packed, refused = NO_DATA): void {
  expect(!isList(packed) || !refused.some((tag) => holdsTag(packed, tag)), "the runtime's objects as data");
}

const mayBe = (value: unknown, type: string): boolean =>
  value === undefined || (typeof value === type && !Number.isNaN(value));
const mayBePid = (value: unknown): boolean => value === undefined || value instanceof Pid;

export function isSignal(value: unknown): boolean {
  if (!(value instanceof Signal)) return false;
  const { kind, from, detail } = value;
  if (kind === 'kill') return detail === undefined || isExitReason(detail);
  if (kind === 'exit') return from instanceof Pid && isExitReason(detail);
  return kind === 'cancel' || kind === 'fail' || ((kind === 'link' || kind === 'unlink') && from instanceof Pid);
}

function isEnding(value: unknown): boolean {
  // Throws if its pid could not hold it.
  discard(pack(value));
  return isExitReason((value as Ending).reason);
}

function isTerms(value: unknown): boolean {
  const { code, priority, label, maxHeap, link } = value as Terms;
  const isBody = code instanceof Code && code.info.layout === undefined;
  return (
    isBody &&
    Number.isInteger(priority) &&
    priority in PRIORITIES &&
    mayBe(label, 'string') &&
    mayBe(maxHeap, 'number') &&
    mayBePid(link)
  );
}

function isLaunch(value: unknown): boolean {
  const [env, copies, setup] = value as [unknown, unknown, Setup];
  const { label, timeout, grace, maxHeap, link } = setup;
  const seen = new Set<Locals>();
  for (let { locals } = setup; locals !== undefined; locals = locals.outer)
    if (seen.size === seen.add(locals).size) return false;
  const areRecords = [env, copies].every((part) => part !== null && mayBe(part, 'object'));
  return (
    areRecords &&
    mayBe(label, 'string') &&
    [timeout, grace, maxHeap].every((limit) => mayBe(limit, 'number')) &&
    mayBePid(link)
  );
}

const TESTS = new Map([
  ['signal', isSignal],
  ['ended', isEnding],
  [TERMS, isTerms],
  [BODY, isLaunch],
]);

/** Throws a CodeMismatch if the value leads to code that this node lacks. */
export function expectCode(packed: Packed): void {
  const lack = lacking.isAnySlot && isList(packed) ? lackInReach(packed) : undefined;
  if (lack !== undefined) throw new CodeMismatch(lack.message);
}

/** Throws unless an operation of the kind can have the value. A tree has been checked as it was read. */
export function vet(kind: string, packed: Packed): void {
  if (kind === 'message' && !isList(packed)) return;
  const test = TESTS.get(kind);
  if (test === undefined && !isList(packed)) return;
  expectData(packed, kind === 'signal' ? HEAP_TAGS : NO_DATA);
  expectCode(packed);
  const value = unpack(packed);
  expect(test === undefined || test(value), `a value that no "${kind}" has`);
}
