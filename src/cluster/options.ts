// The options of `joinCluster`.
import { randomBytes } from 'node:crypto';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import { checkOptions, type OptionRule, type OptionRules, STRING_RULE } from '../scheduler/options.ts';

export interface ClusterOptions {
  /** NATS servers with JetStream, as `host:port` or URLs. */
  servers: string | string[];
  /** Nodes meet only those that give the same. */
  cluster: string;
  /** Unique among the living nodes. By default it is random. */
  name?: string;
  /** How long joining may take (5 s). */
  timeout?: number;
  /** How long a node may be silent (2.5 s). All nodes must give the same. */
  deadAfter?: number;
  /** How many of the NATS servers keep the cluster's buckets (1). */
  replicas?: number;
  /** The application's folder. By default, the nearest above the script that has a package.json. */
  root?: string;
  user?: string;
  pass?: string;
  token?: string;
  /** The contents of a `.creds` file. */
  creds?: string | Uint8Array;
  /** The seed of an NKey. */
  nkey?: string | Uint8Array;
  tls?: TlsOptions & { caFile?: string; certFile?: string; keyFile?: string; handshakeFirst?: boolean };
}

/** Plain data, which the pulse thread is given too. */
export type Settings = ClusterOptions & Required<Pick<ClusterOptions, 'name' | 'timeout' | 'deadAfter' | 'replicas'>>;

const isText = (value: unknown): boolean => typeof value === 'string' && value !== '';
const NAME_RULE: OptionRule = [
  'up to 64 letters, digits, "-" and "_"',
  (value) => typeof value === 'string' && /^[\w-]{1,64}$/.test(value),
];
const SECRET_RULE: OptionRule = ['a string or bytes', (value) => isText(value) || value instanceof Uint8Array];
const wholeNumber = (least: number, most: number): OptionRule => [
  `a whole number from ${least} to ${most}`,
  (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
];
const HOUR = 3_600_000;

const RULES: OptionRules = {
  servers: ['an address or a list of them', (value) => [value].flat().length > 0 && [value].flat().every(isText)],
  cluster: NAME_RULE,
  name: NAME_RULE,
  timeout: wholeNumber(1, HOUR),
  deadAfter: wholeNumber(500, HOUR),
  replicas: wholeNumber(1, 5),
  root: STRING_RULE,
  user: STRING_RULE,
  pass: STRING_RULE,
  token: STRING_RULE,
  creds: SECRET_RULE,
  nkey: SECRET_RULE,
  tls: ['an object', (value) => typeof value === 'object' && value !== null],
};

export function settingsFrom(options: ClusterOptions): Settings {
  checkOptions(options, RULES);
  for (const required of ['servers', 'cluster'] as const)
    if (options[required] === undefined) throw new TypeError(`joinCluster needs the option "${required}"`);
  const { name = `node-${randomBytes(4).toString('hex')}`, timeout = 5000, deadAfter = 2500, replicas = 1 } = options;
  try {
    return structuredClone({ ...options, name, timeout, deadAfter, replicas });
  } catch {
    throw new TypeError('The option "tls" must be plain data, because a second thread connects with it too');
  }
}
