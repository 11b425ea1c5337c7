// Joins a cluster within the time allowed, or says why not.
import { once } from 'node:events';
import { ConnectionError, type NatsConnection, TimeoutError } from '@nats-io/transport-node';
import { clearTimeout, now, setTimeout } from '../platform/clock.ts';
import { Application } from './application.ts';
import { connectTo, openMembers } from './broker.ts';
import { LocalNode } from './local-node.ts';
import type { Settings } from './options.ts';

/** In milliseconds. */
const RETRY = 100;
const SILENCE = 'the NATS server has not answered in time';

/** A URL may hold a password. */
const addressesOf = ({ servers }: Settings): string =>
  [servers]
    .flat()
    .map((server) => server.replace(/[^/]*@/, ''))
    .join(', ');

/** The broker may be starting too. */
async function connectBy(settings: Settings, deadline: number): Promise<NatsConnection> {
  for (;;) {
    try {
      return await connectTo(settings, Math.max(Math.ceil(deadline - now()), RETRY) / [settings.servers].flat().length);
    } catch (cause) {
      const isAbsent =
        cause instanceof TimeoutError || (cause instanceof ConnectionError && /refused/.test(cause.message));
      if (!isAbsent)
        throw new Error(`the NATS server at ${addressesOf(settings)} cannot be used: ${(cause as Error).message}`, {
          cause,
        });
      if (now() + RETRY >= deadline)
        throw new Error(`no NATS server has answered at ${addressesOf(settings)} within ${settings.timeout} ms`, {
          cause,
        });
    }
    await new Promise<void>((resolve) => setTimeout(resolve, RETRY));
  }
}

async function checkedMembers(nats: NatsConnection, settings: Settings): ReturnType<typeof openMembers> {
  if (!nats.info?.jetstream)
    throw new Error(`the NATS server at ${addressesOf(settings)} has no JetStream. Start it with -js`);
  const members = await openMembers(nats, settings);
  const { ttl, bucket } = await members.status();
  if (ttl === settings.deadAfter) return members;
  throw new Error(
    `its "deadAfter" is ${ttl}, not ${settings.deadAfter}. To change that, stop all nodes and delete the bucket ${bucket}`,
  );
}

async function within<T>(ms: number, work: Promise<T>, problem = () => SILENCE): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(problem())), ms);
  });
  return Promise.race([work, expiry]).finally(() => clearTimeout(timer));
}

/** `onFault` hears of those that come meanwhile. */
export async function join(settings: Settings, onFault: (error: Error) => void): Promise<LocalNode> {
  const deadline = now() + settings.timeout;
  let nats: NatsConnection | undefined;
  let node: LocalNode | undefined;
  try {
    const application = new Application(settings.name, settings.root);
    nats = await connectBy(settings, deadline);
    node = new LocalNode(settings, application, nats, await within(deadline - now(), checkedMembers(nats, settings)));
    const taken = once(node, 'nameTaken').then(() =>
      Promise.reject(new Error(`a node is already named "${settings.name}"`)),
    );
    let problem = SILENCE;
    node.on('fault', onFault);
    node.on('setback', (message) => {
      problem = message;
    });
    // The entry of a dead node with the name must first expire.
    await within(deadline - now() + 2 * settings.deadAfter, Promise.race([once(node, 'ready'), taken]), () => problem);
    node.removeAllListeners('error').removeAllListeners('nameTaken').off('fault', onFault);
    return node;
  } catch (error) {
    await (node ?? nats)?.close();
    const { message, cause = error } = error as Error;
    throw new Error(`Cannot join the cluster "${settings.cluster}": ${message}`, { cause });
  }
}
