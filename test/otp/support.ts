// For tests that crash processes on purpose.
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Exited, sleep } from 'heddle';
import { folderWith } from '../support/run.ts';
import '../support/threads.ts';

// Every thread writes its reports straight to descriptor 2, which is the lowest free one once it is closed.
const reportFile = join(folderWith({}), 'stderr');
closeSync(2);
openSync(reportFile, 'a');
process.prependListener('exit', (code) => code && console.log(reports().slice(-4000)));

/** All that has been written to the standard error. */
export const reports = (): string => readFileSync(reportFile, 'utf8');

export const it = (title: string, body: () => unknown) => test(title, { timeout: 60_000 }, body);

export async function until(condition: () => unknown): Promise<void> {
  while (!(await condition())) await sleep(1);
}

/** Why the process ends: a word, or an error's message. */
export async function reasonOf(pid): Promise<string> {
  try {
    await pid.join();
    return 'normal';
  } catch (error) {
    return nameOf(error instanceof Exited ? error.reason : error);
  }
}

export const nameOf = (reason): string => reason.message ?? reason;
export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);
