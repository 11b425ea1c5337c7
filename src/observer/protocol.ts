// What passes between the program's threads and the observer's.
import { BroadcastChannel } from 'node:worker_threads';
import type { Announcement } from '../diagnostics/site-tallies.ts';
import type { Crash, ProcessDetail, ProcessRow, ProgramView, Query } from './views.ts';

// A block of shared memory, at `settings.observer`.
/** How many runs of process ids have been given out. */
export const ID_RUNS = 0;
/** 1 while a page follows the news, and has not heard of the program's end. */
export const IS_FOLLOWED = 1;
export const BLOCK_WORDS = 2;

/** The observer's first message, and its only answer. */
export type Commission = { port: number; program: ProgramView };
export type Opening = { address: string } | { error: string };

/** What a thread tells unasked. It does not pass through the main thread, which may be stuck. */
export type Notice = { crash: Omit<Crash, 'serial'> } | { site: Announcement } | { exitCode: number };

export const noticesOf = (program: string): BroadcastChannel => new BroadcastChannel(`${program} observer`);

/** A child that does not live on its supervisor's thread is given by the address of its pid's record. */
export interface ChildReport {
  label: string;
  restarts: number;
  process: ProcessRow | 'down' | number;
}

export interface SupervisorReport {
  row: ProcessRow;
  startedAt: number;
  children: ChildReport[];
  otherChildren: number;
}

export const MOST_SUPERVISORS = 100;

/** A *walk* is a question that a thread answers a few milliseconds at a time. Each has its argument and its result. */
export interface Walks {
  table: [Query, { rows: ProcessRow[]; matches: number }];
  process: [id: number, ProcessDetail | undefined];
  supervisors: [null, { reports: SupervisorReport[]; count: number }];
  residents: [addresses: number[], [address: number, row: ProcessRow][]];
}

/** The survey that takes a walk further. A new serial gives up the last walk of that name. */
export const WALK_SURVEY = 'observer';

export interface Step<N extends keyof Walks = keyof Walks> {
  name: N;
  serial: number;
  argument: Walks[N][0];
}

/** Nothing, if there is more to do. */
export type Progress<N extends keyof Walks> = { result: Walks[N][1] } | undefined;
