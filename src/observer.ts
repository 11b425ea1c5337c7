// The entry point of the observer's thread. Like the monitor it loads none of the runtime, so nothing can stall it.
import { once } from 'node:events';
import { type MessagePort, parentPort } from 'node:worker_threads';
import { type Commission, noticesOf, type Opening } from './observer/protocol.ts';
import { servePage } from './observer/server/http.ts';
import { Newsroom } from './observer/server/newsroom.ts';
import { workerStart } from './platform/settings.ts';

const main = parentPort as MessagePort;
const [{ port, program }] = (await once(main, 'message')) as [Commission];
const newsroom = new Newsroom(program);
noticesOf(workerStart?.program as string).onmessage = (event) => newsroom.hear((event as MessageEvent).data);
const opening: Opening = await servePage(port, newsroom).then(
  (address) => ({ address }),
  (error) => ({ error: error.message }),
);
main.postMessage(opening);
