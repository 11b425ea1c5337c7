// The entry point of `node --import heddle/register app.ts`.
// It has no static import of the runtime, which loads while Node starts the hooks.
import { createRequire } from 'node:module';
import { setEnvironmentData } from 'node:worker_threads';
import { installHooks } from './loader/install.ts';

setEnvironmentData('heddle:script', process.argv[1]);
installHooks(() => process.features.require_module && createRequire(import.meta.url)('./index.js'));

/** @internal */
export const loader = await import('./loader/start.ts');
loader.startLoader();
if (process.env.HEDDLE_OBSERVE === '1' || process.env.HEDDLE_OBSERVE_PORT) await loader.observe();
