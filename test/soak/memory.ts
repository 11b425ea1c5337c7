// Measures each thread's heap after a full collection, through the inspector, and says whether a series is flat.
import { Session } from 'node:inspector/promises';
import { setTimeout } from 'node:timers/promises';
import { stats } from 'heddle';

export interface Sample {
  /** By thread, in bytes. */
  heaps: Record<string, number>;
  shared: number;
  /** With what Node and V8 hold outside the heaps. */
  resident: number;
}

/** Each gives `undefined` once its thread has ended. */
type Post = (method: string) => Promise<{ usedSize: number } | undefined>;

async function reachThreads(session: Session): Promise<Map<string, Post>> {
  const threads = new Map<string, Post>([['0', (method) => session.post(method)]]);
  const waiting = new Map();
  const ended = new Set();
  const answer = (sessionId: string, result?: unknown) => waiting.get(sessionId)?.(result);
  session.on('NodeWorker.attachedToWorker', ({ params: { sessionId, workerInfo } }) => {
    const post: Post = (method) =>
      new Promise((resolve) => {
        if (ended.has(sessionId)) return resolve(undefined);
        waiting.set(sessionId, resolve);
        session.post('NodeWorker.sendMessageToWorker', { sessionId, message: JSON.stringify({ id: 1, method }) });
      });
    // Heddle's own are named for their numbers, which pass to the next worker. Node begins each title with an id that does not.
    const [, worker, thread] = /^\[(.*?)\].*:(\d+)$/.exec(workerInfo.title) ?? [];
    if (thread !== undefined) threads.set(`${thread} (${worker})`, post);
  });
  session.on('NodeWorker.receivedMessageFromWorker', ({ params }) =>
    answer(params.sessionId, JSON.parse(params.message).result),
  );
  session.on('NodeWorker.detachedFromWorker', ({ params }) => ended.add(params.sessionId) && answer(params.sessionId));
  await session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  return threads;
}

export async function sampleMemory(): Promise<Sample> {
  // A wait for the inspector does not keep the program alive.
  const keepAlive = setInterval(() => {}, 1000);
  const session = new Session();
  session.connect();
  const sessionIds = [];
  session.on('NodeWorker.attachedToWorker', ({ params }) => sessionIds.push(params.sessionId));
  const threads = [...(await reachThreads(session))];
  const postToAll = (method: string) => Promise.all(threads.map(([, post]) => post(method)));
  // What one thread lets go of may hold what another has.
  for (let pass = 0; pass < 2; pass++) {
    await postToAll('HeapProfiler.collectGarbage');
    await setTimeout(20);
  }
  const usages = await postToAll('Runtime.getHeapUsage');
  await Promise.all(sessionIds.map((sessionId) => session.post('NodeWorker.detach', { sessionId })));
  session.disconnect();
  clearInterval(keepAlive);
  const heaps = threads.flatMap(([name], index) => (usages[index] ? [[name, usages[index].usedSize]] : []));
  return { heaps: Object.fromEntries(heaps), shared: stats().sharedBytes, resident: process.memoryUsage.rss() };
}

/** From the second third of the run to the last, because the first is spent warming up. A leak raises the least. */
export function growthOf(series: number[]): number {
  const third = Math.floor(series.length / 3);
  return Math.min(...series.slice(-third)) - Math.min(...series.slice(-2 * third, -third));
}

/** For shared and resident memory, and for each thread that was there throughout. */
export function seriesOf(samples: Sample[]): Record<string, number[]> {
  const lasting = Object.keys(samples[0].heaps).filter((thread) => samples.every(({ heaps }) => thread in heaps));
  const heaps = lasting.map((thread) => [`heap of thread ${thread}`, samples.map(({ heaps }) => heaps[thread])]);
  return {
    'shared memory': samples.map(({ shared }) => shared),
    'resident memory': samples.map(({ resident }) => resident),
    ...Object.fromEntries(heaps),
  };
}
