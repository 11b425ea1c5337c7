// `process.abort()`, which Node refuses on a worker. In a subprocess it harms nobody else, so there it works.
import { wait } from '../../platform/atomics.ts';
import { reserve, words } from '../../platform/region.ts';

const IS_ALLOWED = reserve(1);

/** Call it before the first worker starts. */
export function allowAbort(): void {
  words[IS_ALLOWED] = 1;
}

if (words[IS_ALLOWED] === 1) {
  process.abort = () => {
    process.kill(process.pid, 'SIGABRT');
    for (;;) wait(IS_ALLOWED, 1);
  };
}
