// The story of a run: who ran, in which order, and how far. Steps that one task takes in a row make one line.
import { inspect } from 'node:util';
import { Cancelled } from '../errors.ts';
import { Deque } from '../scheduler/deque.ts';
import type { Caller } from '../scheduler/stack.ts';
import { DONE, Failure, KILLED, PARKED, RETURNED, type Task } from '../scheduler/task.ts';
import { type Actor, placeOf, shortPlace } from './actor.ts';

const MAX_LINES = 40;

interface Line {
  time: number;
  actor: Actor;
  /** What it has done, or the failure with which it has ended. */
  event: string | Failure;
  place: Caller | undefined;
}

function endOf(task: Task, { pid }: Actor): Line['event'] {
  if (task.flags & KILLED) return 'is killed';
  if (task.value instanceof Failure) return task.value;
  const reason = task.flags & RETURNED ? (pid?.resident?.ending ?? pid?.readEnding())?.reason : 'normal';
  return reason === 'normal' ? 'ends' : reason instanceof Error ? new Failure(reason) : `exits with ${reason}`;
}

function describeFailure({ error }: Failure): string {
  if (error instanceof Cancelled) return 'is cancelled';
  return `throws ${error instanceof Error ? error.name : inspect(error, { depth: 0, maxStringLength: 40 })}`;
}

export class Account {
  readonly #lines = new Deque<Line>();
  #omitted = 0;
  /** It has taken the last step, and could take the next. */
  #open: Actor | undefined;

  beforeStep(actor: Actor, time: number): void {
    if (this.#open !== actor) this.#close(time);
  }

  afterStep(actor: Actor, time: number): void {
    const { task } = actor;
    this.#open = undefined;
    if (task === null) this.note(actor, time, 'fires');
    else if (task.flags & (DONE | RETURNED)) this.note(actor, time, endOf(task, actor));
    else if ((task.flags & PARKED) === 0) this.#open = actor;
    else if (task.wait?.reason === 'a message' || placeOf(task))
      this.note(actor, time, `waits for ${task.wait?.reason}`);
  }

  #close(time: number): void {
    const actor = this.#open;
    this.#open = undefined;
    if (actor !== undefined && placeOf(actor.task) !== undefined) this.note(actor, time, 'is interrupted');
  }

  note(actor: Actor, time: number, event: Line['event']): void {
    this.#close(time);
    const place = placeOf(actor.task);
    actor.wasSeen ||= place !== undefined;
    if (actor.isObscure) return;
    this.#lines.push({ time, actor, event, place });
    if (this.#lines.length <= MAX_LINES) return;
    this.#lines.shift();
    this.#omitted++;
  }

  tell(time: number): string {
    this.#close(time);
    const lines = Array.from({ length: this.#lines.length }, (_, index) => this.#lines.at(index));
    const rows = lines.map(({ time, actor, event, place }, index) => [
      time === lines[index - 1]?.time ? '' : `${time} ms`,
      actor.name,
      `${event instanceof Failure ? describeFailure(event) : event}${place ? `, ${shortPlace(place.url, place.position)}` : ''}`,
    ]);
    const [timeWidth, nameWidth] = [0, 1].map((column) => Math.max(...rows.map((row) => row[column].length)));
    const text = rows.map(([when, who, what]) => `  ${when.padStart(timeWidth)}  ${who.padEnd(nameWidth)}  ${what}`);
    return [...(this.#omitted > 0 ? [`  (${this.#omitted} earlier lines are left out)`] : []), ...text].join('\n');
  }
}
