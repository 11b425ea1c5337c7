// The main thread's part of a trace: it opens the file, starts the writer, and waits for that at exit.
import { openSync, statSync, writeSync } from 'node:fs';
import { allocateZeroed } from '../platform/allocator.ts';
import { compareAndSwap, store } from '../platform/atomics.ts';
import { writeWhole } from '../platform/output.ts';
import { words } from '../platform/region.ts';
import { settings } from '../platform/settings.ts';
import { startWorker, workerHooks } from '../threads/workers.ts';
import { CONTROL_WORDS, DESCRIPTOR, FILE_END, FINISHING, fileStart, RECORDING, STATE, STOPPED } from './layout.ts';
import { closeSlice, startRecording } from './recorder.ts';
import { awaitWriter, Ring } from './ring.ts';

/** The writer keeps nothing for long. */
const YOUNG_GENERATION_MB = 6;

function createFile(path: string): number {
  // As in `heddle run --trace app.ts input.txt`.
  if (/\.[cm]?[jt]sx?$/.test(path)) throw new Error('that is the name of a program. Name a file such as trace.json');
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw new Error('it is not an ordinary file');
  const descriptor = openSync(path, 'w');
  writeSync(descriptor, fileStart() + FILE_END, 0);
  return descriptor;
}

/** Call it before any worker starts. It throws if the file cannot be written. */
export function startTrace(path: string): void {
  const descriptor = createFile(path);
  const control = allocateZeroed(CONTROL_WORDS);
  words[control + DESCRIPTOR] = descriptor;
  settings.trace = control;
  const resourceLimits = { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB };
  startWorker('./trace-writer.js', 0, { name: 'heddle trace', resourceLimits }).on('error', (error) => {
    store(control + STATE, STOPPED);
    writeWhole(2, `heddle: the trace has stopped: ${error.message}\n`);
  });
  const endSlice = startRecording();
  const { settleEstate } = workerHooks;
  workerHooks.settleEstate = (thread, cause) => {
    closeSlice(new Ring(thread));
    settleEstate(thread, cause);
  };
  process.on('exit', () => {
    endSlice();
    compareAndSwap(control + STATE, RECORDING, FINISHING);
    awaitWriter(control + STATE, FINISHING);
  });
}
