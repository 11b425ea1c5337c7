// The entry point of the thread that writes the trace. It loads none of the runtime, and goes on while the others are stuck.
import { writeSync } from 'node:fs';
import { load, notify, store, wait } from './platform/atomics.ts';
import { words } from './platform/region.ts';
import { MAX_THREADS, settings } from './platform/settings.ts';
import { RingReader } from './trace/events.ts';
import { TraceFile } from './trace/file.ts';
import { CALL, DESCRIPTOR, RECORDING, RINGS, STATE, STOPPED } from './trace/layout.ts';

/** In milliseconds: about what a program that is killed loses. */
const INTERVAL = 50;

const control = settings.trace;
const file = new TraceFile(words[control + DESCRIPTOR]);
const readers = new Map<number, RingReader>();

function writeRecords(): void {
  for (let thread = 0; thread < MAX_THREADS; thread++) {
    const ring = load(control + RINGS + thread);
    if (ring !== 0 && !readers.has(thread)) readers.set(thread, new RingReader(thread, ring));
  }
  for (const reader of readers.values()) reader.take((event) => file.add(event));
  file.flush(Array.from(readers.values(), ({ unfinished }) => unfinished).join(''));
}

try {
  for (let state = RECORDING; state === RECORDING; ) {
    wait(control + CALL, 0, INTERVAL);
    store(control + CALL, 0);
    state = load(control + STATE);
    if (state !== STOPPED) writeRecords();
  }
} catch (error) {
  // Not through the main thread, which may be waiting at exit.
  writeSync(2, `heddle: the trace has stopped: ${(error as Error).message}\n`);
  file.cutBack();
} finally {
  store(control + STATE, STOPPED);
  notify(control + STATE);
}
