// How tasks are written in dumps and reports. It needs no runtime, so the monitor can print a dump too.
import type { Findings } from '../threads/survey.ts';

/** Tasks that are alike but for their names. */
export interface Group {
  /** `main` and `callback` stand for code outside every task. */
  kind: 'task' | 'process' | 'call' | 'main' | 'callback';
  /** Completes "a task …". */
  doing: string;
  /** Each line comes after a line break. */
  stack: string;
  isRunning: boolean;
  count: number;
  /** The first few that differ, with `undefined` for no name. */
  names: (string | undefined)[];
  /** For parked tasks: the shortest and the longest wait. */
  seconds: [number, number] | undefined;
  threads: number[];
}

/** A thread's answer to the survey `DUMP`. */
export interface ThreadDump {
  groups: Group[];
  /** In parcels, as far as this thread can see. */
  inTransit: number;
}

export const DUMP = 'dump';
const SHOWN_NAMES = 3;
const MAX_GROUPS = 200;
const MAX_SHOWN_THREADS = 8;

const UNNAMED = {
  task: 'a task',
  process: 'a process',
  call: 'an async call',
  main: 'the main program',
  callback: 'a callback',
};

function subjectOf({ kind, names }: Group): string {
  const quoted = names.filter((name) => name !== undefined).map((name) => JSON.stringify(name));
  if (quoted.length === 0) return UNNAMED[kind];
  if (names.length === 1) return `${kind} ${quoted[0]}`;
  const shown = quoted.slice(0, SHOWN_NAMES);
  return `${UNNAMED[kind]} (${shown.join(', ')}${shown.length < names.length ? ', …' : ''})`;
}

export const describeGroup = (group: Group, note = ''): string =>
  `${group.count > 1 ? `${group.count} × ` : ''}${subjectOf(group)} ${group.doing}${note}${group.stack}`;

export const listGroups = (groups: Group[]): string => groups.map((group) => `\n${describeGroup(group)}\n`).join('');

export const keyOf = ({ kind, doing, stack }: Group): string => `${kind} ${doing}${stack}`;

export function addName({ names }: Group, name: string | undefined): void {
  if (names.length <= SHOWN_NAMES && !names.includes(name)) names.push(name);
}

export function addSeconds(group: Group, seconds: number): void {
  group.seconds ??= [seconds, seconds];
  if (seconds < group.seconds[0]) group.seconds[0] = seconds;
  else if (seconds > group.seconds[1]) group.seconds[1] = seconds;
}

/** Joins those that read alike, into the first of them. */
export function mergeGroups(groups: Group[]): Group[] {
  const merged = new Map<string, Group>();
  for (const group of groups) {
    const first = merged.get(keyOf(group)) ?? group;
    merged.set(keyOf(group), first);
    if (first === group) continue;
    first.count += group.count;
    for (const name of group.names) addName(first, name);
    for (const seconds of group.seconds ?? []) addSeconds(first, seconds);
    first.threads = [...new Set([...first.threads, ...group.threads])];
  }
  return [...merged.values()];
}

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
const countOf = (groups: Group[]): number => groups.reduce((sum, { count }) => sum + count, 0);

function describeSeconds(seconds: number): string {
  if (seconds < 120) return seconds < 1 ? 'under 1 s' : `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

export function noteOn({ seconds, threads }: Group): string {
  const time = [...new Set(seconds?.map(describeSeconds))].join(' to ');
  const list = `thread${threads.length > 1 ? 's' : ''} ${threads.join(', ')}`;
  return ` [${time && `${time}, `}${threads.length > MAX_SHOWN_THREADS ? `${threads.length} threads` : list}]`;
}

function describeSilence(thread: number, silent: number[]): string {
  if (thread === 0) return 'the main thread gives no answer: it is in a native call';
  const cause = silent.includes(0)
    ? 'it is stuck, and the main thread passes no interrupt on'
    : 'it is in a native call';
  return `thread ${thread} gives no answer: ${cause}`;
}

/** What runs comes first, and then the largest groups. */
export function describeDump({ answers, silent }: Findings<ThreadDump>): string {
  const groups = mergeGroups(answers.flatMap(({ answer }) => answer.groups));
  groups.sort((a, b) => Number(b.isRunning) - Number(a.isRunning) || b.count - a.count);
  const inTransit = answers[0]?.answer.inTransit ?? 0;
  const tasks = countOf(groups.filter(({ kind }) => kind === 'task' || kind === 'process')) + inTransit;
  const entries = [
    ...silent.map((thread) => describeSilence(thread, silent)),
    ...groups.slice(0, MAX_GROUPS).map((group) => describeGroup(group, noteOn(group))),
  ];
  if (groups.length > MAX_GROUPS) entries.push(`${countOf(groups.slice(MAX_GROUPS))} more are in smaller groups`);
  if (inTransit > 0) entries.push(`${inTransit > 1 ? `${inTransit} × ` : ''}a task is queued for a thread to take`);
  const heading = `heddle: dump of ${counted(tasks, 'task')} on ${counted(answers.length, 'thread')}\n`;
  return heading + entries.map((entry) => `\n${entry}\n`).join('');
}
