// What a SIGQUIT does, on the main thread or on the monitor.
import { claimQuit } from '../threads/layout.ts';
import { survey } from '../threads/survey.ts';
import { DUMP, describeDump, type ThreadDump } from './page.ts';

let isDumping = false;

/** `number` counts the signals that this thread has heard. Those that come during a dump make no more. */
export async function serveQuit(number: number, print: (text: string) => void): Promise<void> {
  if (!claimQuit(number) || isDumping) return;
  isDumping = true;
  const text = await survey<ThreadDump>(DUMP).then(describeDump, (error) => `heddle: no dump: ${error.message}\n`);
  isDumping = false;
  print(text);
}
