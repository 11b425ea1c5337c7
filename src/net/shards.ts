// What the main thread asks of a serving thread.
import { builtinHooks } from '../heap/builtins.ts';
import { importAwaiting } from '../heap/packages.ts';
import { defineRemote } from '../scheduler/remote.ts';
import { copyOf } from './handles.ts';
import { openHttp } from './http.ts';
import type { Terms } from './options.ts';
import type { Shard } from './shard.ts';
import { openTcp } from './tcp.ts';

interface Entry {
  /** Fulfilled once this thread no longer needs the main thread's descriptor. */
  copied: Promise<unknown>;
  shard?: Shard;
  isReleased?: boolean;
}

/** By the ids of their ports. */
const entries = new Map<number, Entry>();

async function open(terms: Terms, descriptor: number): Promise<void> {
  const copying = copyOf(descriptor);
  const entry: Entry = { copied: copying.catch(() => {}) };
  entries.set(terms.id, entry);
  try {
    // From here on it runs outside the task, so what the user's function opens belongs to the thread.
    await importAwaiting();
    builtinHooks.beforeUse();
    const shard = entry.isReleased ? undefined : terms.isHttp ? await openHttp(terms) : openTcp(terms);
    const handle = await copying;
    if (shard === undefined || entry.isReleased) return;
    entry.shard = shard;
    await shard.listen(handle);
  } finally {
    if (entry.shard === undefined) {
      entries.delete(terms.id);
      entry.isReleased ||= true;
      await copying.then(
        (handle) => handle.close(),
        () => {},
      );
    }
  }
}

async function release(id: number): Promise<void> {
  const entry = entries.get(id);
  if (entry === undefined) return;
  entry.isReleased = true;
  await (entry.shard?.stopAccepting() ?? entry.copied);
}

async function close(id: number, deadline: number): Promise<void> {
  await entries.get(id)?.shard?.drain(deadline);
  entries.delete(id);
}

export const openShard = defineRemote(open);
export const releaseShard = defineRemote(release);
export const closeShard = defineRemote(close);
