// What a task is called in the trace.
import { lineOf, type Position } from '../abi/image.ts';
import { OWN_FOLDER } from '../code/module.ts';
import { describePlace } from '../diagnostics/places.ts';
import { interrupt } from '../platform/interrupt.ts';
import type { Pid } from '../process/pid.ts';
import { BODY, OUTSIDE, type Task } from '../scheduler/task.ts';

export interface Source {
  /** The function's name, or else its file and line. */
  name: string;
  place: string;
}

const UNKNOWN: Source = { name: 'task', place: '' };
const PLAIN_WAIT: Source = { name: 'wait outside tasks', place: '' };
const sources = new WeakMap<object, Source>();

const afterLastSlash = (path: string): string =>
  path.slice(Math.max(path.lastIndexOf('/'), path.lastIndexOf('\\')) + 1);

function describe(key: object, name: string | undefined, url: string, position: Position): Source {
  // To follow a source map takes regular expressions.
  if (interrupt.isActive) return { name: name || `${afterLastSlash(url)}:${lineOf(position)}`, place: '' };
  const place = describePlace(url, position);
  const source = url.startsWith(OWN_FOLDER)
    ? { name: `heddle/${afterLastSlash(url).slice(0, -'.js'.length)}`, place: '' }
    : { name: name || afterLastSlash(place.slice(0, place.lastIndexOf(':'))), place };
  sources.set(key, source);
  return source;
}

/** An async call that is not awaited counts as its task. */
const ownerOf = (task: Task): Task => task.extras?.owner ?? task;

export function sourceOf(task: Task): Source {
  const { code, flags } = ownerOf(task);
  if (code === null) return flags & OUTSIDE ? PLAIN_WAIT : UNKNOWN;
  return sources.get(code) ?? describe(code, code.info.name, code.module.url, code.info.at);
}

/** The name that the program has given to the task or to the process whose body it is. A request's is its method and path. */
export function givenNameOf(task: Task): string | undefined {
  const { extras, flags, context, code } = ownerOf(task);
  return extras?.name ?? (flags & BODY || code === null ? (context?.process as Pid | null)?.process?.label : undefined);
}
