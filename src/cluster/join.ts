// Joins a cluster within the time allowed, or says why not.
import { once } from 'node:events';
import type { KV } from '@nats-io/kv';
import { ConnectionError, type NatsConnection, TimeoutError } from '@nats-io/transport-node';
import { clearTimeout, now, pause, setTimeout } from '../platform/clock.ts';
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
    await pause(RETRY);
  }
}

/** JetStream's codes for a cluster of servers that has no leader yet, or too few members. */
const NOT_READY = [10008, 10005, 10023];

/** Servers that have just started must first elect a leader, and answer nothing until then. */
async function membersBy(
  nats: NatsConnection,
  settings: Settings,
  deadline: number,
): Promise<{ members: KV; ttl: number; bucket: string }> {
  for (;;) {
    try {
      const members = await openMembers(nats, settings);
      const { ttl, bucket } = await members.status();
      return { members, ttl, bucket };
    } catch (error) {
      const mayPass = error instanceof TimeoutError || NOT_READY.includes((error as { code: number }).code);
      if (!mayPass || now() + RETRY >= deadline) throw error;
    }
    await pause(RETRY);
  }
}

async function checkedMembers(nats: NatsConnection, settings: Settings, deadline: number): Promise<KV> {
  if (!nats.info?.jetstream)
    throw new Error(`the NATS server at ${addressesOf(settings)} has no JetStream. Start it with -js`);
  const { members, ttl, bucket } = await membersBy(nats, settings, deadline);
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
    node = new LocalNode(
      settings,
      application,
      nats,
      await within(deadline - now(), checkedMembers(nats, settings, deadline)),
    );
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
