// Runs before each test file, on its thread, and makes that the only thread of Heddle's.
import { fileURLToPath } from 'node:url';
import '../runtime.ts';
import { linkHooks, modules } from '../code/module.ts';
import { placeHooks } from '../diagnostics/places.ts';
import { mapStackTraces } from '../diagnostics/stack-traces.ts';
import { mapTwinsForDebuggers } from '../diagnostics/tools.ts';
import { useOneThread } from '../guard/one-thread.ts';
import { mocks } from '../heap/mocks.ts';
import { settings } from '../platform/settings.ts';
import { PREPARE, type Resolutions, TWINS } from './protocol.ts';

/** The runtime asks a module where its imports are, to tell packages from the program. Only Vite knows its aliases. */
function prepare(meta: ImportMeta, resolutions: Resolutions): void {
  const { resolve } = meta;
  meta.resolve = (specifier, parent) => {
    if (parent !== undefined || !Object.hasOwn(resolutions, specifier)) return resolve(specifier, parent);
    const [url, isCompiled] = resolutions[specifier];
    // An import that has not run has been mocked. With no file it counts as a package that nothing configures.
    const isMocked = isCompiled && !modules.some((module) => module.url === url);
    return isMocked || specifier === 'vitest' ? `mock:${url}` : url;
  };
}

/** What `vi.fn` and `vi.spyOn` make, and the stand-ins of `vi.useFakeTimers`. */
const isMock = (value: unknown): boolean =>
  typeof value === 'function' && (Object.hasOwn(value, '_isMockFunction') || Object.hasOwn(value, 'clock'));

if (!settings.oneThread) {
  useOneThread();
  settings.loaderActive = true;
  Object.assign(mocks, { has: isMock, mayBeModules: true });
  linkHooks.nameFor = ({ url }) => url + TWINS;
  placeHooks.inStack = fileURLToPath;
  mapStackTraces();
  mapTwinsForDebuggers();
  Object.defineProperty(globalThis, PREPARE, { value: prepare });
}
