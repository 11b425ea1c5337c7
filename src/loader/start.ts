// Prepares the main thread to run compiled modules.
import { register } from 'node:module';
import '../runtime.ts';
import { watchEnding } from '../diagnostics/ending.ts';
import { startExplaining } from '../diagnostics/explain.ts';
import { mapStackTraces } from '../diagnostics/stack-traces.ts';
import { watchStalls } from '../diagnostics/stalls.ts';
import { acceptCompiledModules } from '../link/modules.ts';
import { parseThreads, settings } from '../platform/settings.ts';

export function startLoader(): void {
  if (settings.loaderActive) return;
  const { HEDDLE_THREADS, HEDDLE_EXPLAIN } = process.env;
  if (HEDDLE_THREADS) settings.threads ||= parseThreads(HEDDLE_THREADS, 'HEDDLE_THREADS');
  settings.explain ||= HEDDLE_EXPLAIN === '1';
  settings.loaderActive = true;
  acceptCompiledModules();
  mapStackTraces();
  watchStalls();
  watchEnding();
  if (settings.explain) startExplaining();
  register('./hooks.js', import.meta.url);
}
