// The way to NATS, and a cluster's subjects and buckets there. The pulse thread loads it, so it needs no runtime.
import { type KV, Kvm, type KvOptions } from '@nats-io/kv';
import { connect, credsAuthenticator, type NatsConnection, nkeyAuthenticator } from '@nats-io/transport-node';
import type { Settings } from './options.ts';

/** One membership of a node, from joining until it leaves or is cut off: its name, a dot, and a random part. */
export type Incarnation = string;
export const isIncarnation = (text: string): boolean => /^[\w-]{1,64}\.[\w-]{1,32}$/.test(text);
export const nameOf = (incarnation: Incarnation): string => incarnation.slice(0, incarnation.indexOf('.'));

export const beatSubject = ({ cluster }: Settings): string => `heddle.${cluster}.beat`;
export const inboxSubject = ({ cluster }: Settings, of: Incarnation): string => `heddle.${cluster}.to.${of}`;

/** Once made, the connection mends itself for ever. Its pings find one that has died in silence. */
export function connectTo(settings: Settings, timeout: number): Promise<NatsConnection> {
  const { servers, cluster, name, deadAfter, user, pass, token, creds, nkey, tls } = settings;
  const authenticator = [
    ...(creds === undefined ? [] : [credsAuthenticator(Buffer.from(creds))]),
    ...(nkey === undefined ? [] : [nkeyAuthenticator(Buffer.from(nkey))]),
  ];
  return connect({
    servers,
    name: `heddle ${cluster} ${name}`,
    inboxPrefix: `heddle.${cluster}.reply`,
    timeout,
    maxReconnectAttempts: -1,
    ignoreAuthErrorAbort: true,
    reconnectTimeWait: 50,
    reconnectJitter: 50,
    reconnectJitterTLS: 50,
    pingInterval: deadAfter / 2,
    noAsyncTraces: true,
    user,
    pass,
    token,
    authenticator,
    ...(tls && { tls: tls as object }),
  });
}

/** Makes it if it is not there. Reads go to the stream's leader, so they are not stale. */
export function openBucket(
  nats: NatsConnection,
  { cluster, replicas }: Settings,
  suffix: string,
  options?: Partial<KvOptions>,
): Promise<KV> {
  return new Kvm(nats).create(`heddle-${cluster}-${suffix}`, { replicas, allow_direct: false, ...options });
}

/** Each living node has an entry under its name, which expires unless the node renews it. */
export const openMembers = (nats: NatsConnection, settings: Settings): Promise<KV> =>
  openBucket(nats, settings, 'members', { ttl: settings.deadAfter });

export async function readMember(
  members: KV,
  name: string,
): Promise<{ incarnation: Incarnation | undefined; revision: number }> {
  const entry = await members.get(name);
  return { incarnation: entry?.operation === 'PUT' ? entry.string() : undefined, revision: entry?.revision ?? 0 };
}

/** Once false, it is false for ever. */
export const isMember = async (members: KV, incarnation: Incarnation): Promise<boolean> =>
  (await readMember(members, nameOf(incarnation))).incarnation === incarnation;
