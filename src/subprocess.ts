// The entry point of a subprocess. Like a worker, it gets the program's code, and runs none of its modules.
import { setEnvironmentData } from 'node:worker_threads';
import './runtime.ts';
import { mapStackTraces } from './diagnostics/stack-traces.ts';
import { allowAbort } from './nodes/subprocess/abort.ts';
import { Parent } from './nodes/subprocess/parent.ts';
import { type Inheritance, SAVED_OPTIONS } from './nodes/subprocess/pipes.ts';
import { settings } from './platform/settings.ts';

const { threads, script } = JSON.parse(process.argv[2]) as Inheritance;
process.argv.splice(1, 2, script);
setEnvironmentData('heddle:script', script);
if (SAVED_OPTIONS in process.env) process.env.NODE_OPTIONS = process.env[SAVED_OPTIONS];
delete process.env[SAVED_OPTIONS];
Object.assign(settings, { threads, loaderActive: true });
mapStackTraces();
allowAbort();
new Parent();
