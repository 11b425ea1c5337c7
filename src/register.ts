// The entry point of `node --import heddle/register app.ts`.
//
// Node takes 30 ms to start the thread for module hooks, and `register` blocks until it has. It turns its parent URL
// into a string after starting that thread and before waiting for it, so the runtime loads there, for free.
// That is why this file has no static import of the runtime. In any other order the result is the same, only later.
import { createRequire, register } from 'node:module';

class Overlap extends URL {
  override toString(): string {
    if (process.features.require_module) createRequire(import.meta.url)('./index.js');
    return this.href;
  }
}

register('./hooks.js', new Overlap(import.meta.url));

/** @internal */
export const loader = await import('./loader/start.ts');
loader.startLoader();
