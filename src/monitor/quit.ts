// Serves SIGQUIT from the monitor's own event loop, which turns while the main thread is stuck.
import { createRequire } from 'node:module';
import { serveQuit } from '../diagnostics/quit-dump.ts';
import { load } from '../platform/atomics.ts';
import { writeAll } from '../platform/write.ts';
import { QUITS_SERVED, WANTS_QUIT } from '../threads/layout.ts';

type Signals = Record<'startListeningIfSignal' | 'stopListeningIfSignal', (name: string) => void>;

/** Undocumented: Node gives signals to no worker, though its code for them works in one. It takes `--expose-internals`. */
function loadSignals(): Partial<Signals> {
  try {
    return createRequire(import.meta.url)('internal/process/signal');
  } catch {
    // The signal then waits for the main thread.
    return {};
  }
}

let isListening = false;
let heard = 0;

function onQuit(): void {
  if (load(WANTS_QUIT)) void serveQuit(++heard, (text) => writeAll(2, Buffer.from(text)));
}

/** It listens while the main thread does. */
export function adjustQuitHandler(): void {
  if (isListening === (load(WANTS_QUIT) !== 0)) return;
  isListening = !isListening;
  heard = load(QUITS_SERVED);
  if (isListening) {
    process.on('SIGQUIT', onQuit);
    loadSignals().startListeningIfSignal?.('SIGQUIT');
  } else {
    process.off('SIGQUIT', onQuit);
    loadSignals().stopListeningIfSignal?.('SIGQUIT');
  }
}
