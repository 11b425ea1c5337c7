// A worker thread and `postMessage`, without transfer: the sender keeps what it sends. Also the worker's file.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { runPeer } from './harness.js';
import { END_OF_BURST, messageWorkloads, readerOf } from './messages.js';

function receive(read) {
  let sum = 0;
  parentPort.on('message', (message) => {
    if (message === END_OF_BURST) {
      parentPort.postMessage(sum);
      sum = 0;
    } else sum += read(message);
  });
}

function connect(kind) {
  const worker = new Worker(new URL(import.meta.url), { workerData: kind });
  worker.unref(); // Waiting for a reply is what keeps the program alive.
  return {
    send: (message) => worker.postMessage(message),
    nextReply: async () => (await once(worker, 'message'))[0],
  };
}

if (isMainThread) await runPeer(messageWorkloads(connect));
else receive(readerOf(workerData));
