// Gives Node the hooks, on the thread that calls.
import Module from 'node:module';
import { compileRequires } from './commonjs.ts';
import { IMPORT_PREFIX, synchronousHooks } from './hooks.ts';
import { resolveRequires } from './resolution.ts';

/** For each line of Node, the first release in which `registerHooks` leaves an imported CommonJS module as it is. */
const SOUND_SINCE: Record<string, string> = { 22: '22.22.3', 23: '24', 24: '24.11.1', 25: '25.1' };

function hasSoundSynchronousHooks(): boolean {
  const parts = (version: string): number =>
    version.split('.').reduce((sum, n, i) => sum + parseInt(n, 10) / 1000 ** i, 0);
  const { node } = process.versions;
  return 'registerHooks' in Module && parts(node) >= parts(SOUND_SINCE[parseInt(node, 10)] ?? '0');
}

let isInstalled = false;

/**
 * Node takes 30 ms to start the thread for `register`, which blocks until it has. It turns its parent URL into a string
 * after starting that thread and before waiting for it, so `prepare` runs there, for free.
 */
export function installHooks(prepare?: () => void): void {
  if (isInstalled) return;
  isInstalled = true;
  class Overlap extends URL {
    override toString(): string {
      prepare?.();
      return this.href;
    }
  }
  if (hasSoundSynchronousHooks()) {
    prepare?.();
    (Module as unknown as { registerHooks(hooks: object): void }).registerHooks(synchronousHooks);
  } else Module.register('./hooks.js', new Overlap(import.meta.url));
  resolveRequires();
  compileRequires(hasSoundSynchronousHooks());
}

/** `import()` for a module that another thread ran. Hooks may cost a thread, so a worker waits until it needs them. */
export function importFrom(url: string, specifier: string, options: ImportCallOptions | undefined): Promise<unknown> {
  installHooks();
  return import(IMPORT_PREFIX + JSON.stringify([specifier, url]), options);
}
