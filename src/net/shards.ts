// What the main thread asks of a serving thread.
import { builtinHooks } from '../heap/builtins.ts';
import { importAwaiting } from '../heap/packages.ts';
import { defineRemote } from '../scheduler/remote.ts';
import { copyOf, type Handle } from './handles.ts';
import { openHttp } from './http.ts';
import type { Terms } from './options.ts';
import type { Shard } from './shard.ts';
import { openTcp } from './tcp.ts';

interface Entry {
  copy: Promise<Handle>;
  /** Once it has the copy. */
  shard?: Shard;
  isReleased?: boolean;
}

/** By the ids of their ports. */
const entries = new Map<number, Entry>();
const ignore = (): void => {};

async function open(terms: Terms, descriptor: number): Promise<void> {
  const entry: Entry = { copy: copyOf(descriptor) };
  entry.copy.catch(ignore);
  entries.set(terms.id, entry);
  try {
    // From here on it runs outside the task, so what the user's function opens belongs to the thread.
    await importAwaiting();
    if (entry.isReleased) return;
    builtinHooks.beforeUse();
    const shard = terms.isHttp ? await openHttp(terms) : openTcp(terms);
    const handle = await entry.copy;
    if (entry.isReleased) return;
    entry.shard = shard;
    await shard.listen(handle);
  } catch (error) {
    await release(terms.id);
    entries.delete(terms.id);
    throw error;
  }
}

async function release(id: number): Promise<void> {
  const entry = entries.get(id);
  if (entry === undefined) return;
  entry.isReleased = true;
  await (entry.shard?.stopAccepting() ?? entry.copy.then((handle) => handle.close(), ignore));
}

async function close(id: number, deadline: number): Promise<void> {
  await entries.get(id)?.shard?.drain(deadline);
  entries.delete(id);
}

export const openShard = defineRemote(open);
export const releaseShard = defineRemote(release);
export const closeShard = defineRemote(close);
