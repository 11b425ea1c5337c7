import { writeSync } from 'node:fs';
import { wait } from './atomics.ts';
import { NEVER_NOTIFIED } from './region.ts';

/** It takes no lock, so a thread without the runtime may call it. */
export function writeAll(descriptor: 1 | 2, chunk: Buffer): void {
  for (let written = 0; written < chunk.length; ) {
    try {
      written += writeSync(descriptor, chunk, written);
    } catch (error) {
      // Like `console`, drop what a closed stream will not take.
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') break;
      wait(NEVER_NOTIFIED, 0, 1);
    }
  }
}
