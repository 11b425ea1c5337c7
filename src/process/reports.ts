// The one report of a crash.
import { inspect } from 'node:util';
import { consume, packMessage } from '../heap/pack.ts';
import { writeWhole } from '../platform/output.ts';
import { THREAD } from '../platform/settings.ts';
import { defineMessage } from '../threads/inbox.ts';
import type { Pid } from './pid.ts';

const describe = (label: string | undefined, error: unknown): string =>
  `heddle: ${label === undefined ? 'a process' : `the process ${JSON.stringify(label)}`} crashed\n${inspect(error)}\n`;

export const reportCrash = (label: string | undefined, error: unknown): void => writeWhole(2, describe(label, error));

/** Whoever joins the process gets its error. Its spawner may be about to, so the spawner's thread decides. */
export function reportUnlessJoined(pid: Pid, label: string | undefined, error: unknown): void {
  if (pid.wasJoined) return;
  if (pid.origin === THREAD) reportCrash(label, error);
  else askToReport(pid.origin, packMessage([pid, describe(label, error)], 'report a crash'));
}

const askToReport = defineMessage((packed) => {
  const [pid, text] = consume(packed) as [Pid, string];
  if (!pid.wasJoined) writeWhole(2, text);
});
