// What a simulation must not do, because its result or its timing would not follow from the seed.
import { OWN_FOLDER } from '../code/module.ts';
import { callSites } from '../diagnostics/stack-traces.ts';
import { isPartOfNode } from '../heap/originals.ts';

export type Place = [holder: object, key: string];

const words = (text: string): string[] => text.split(/\s+/);
const ALL = /^[a-z]/;
const ZLIB = /^(brotli\w+|create\w+|deflate|deflateRaw|gunzip|gzip|inflate|inflateRaw|unzip|zstd\w+)(?<!Sync)$/;
/** These use the thread pool only if they are given a callback. */
const POOLED_WITH_CALLBACK = words('randomBytes randomInt sign verify');

/** By module, the functions that reach the system or its thread pool. */
const FUNCTIONS: Record<string, RegExp> = {
  child_process: ALL,
  crypto: /^(checkPrime|generateKey|generateKeyPair|generatePrime|hkdf|pbkdf2|randomFill|scrypt)$/,
  dgram: /^createSocket$/,
  dns: /^(lookup|resolve|reverse)/,
  'dns/promises': /^(lookup|resolve|reverse)/,
  fs: ALL,
  'fs/promises': ALL,
  http: /^(get|request)$/,
  https: /^(get|request)$/,
  net: /^(connect|createConnection)$/,
  tls: /^connect$/,
  worker_threads: /^Worker$/,
  zlib: ZLIB,
};

type NamedPlace = [name: string, ...Place];

const placesIn = (name: string, holder: object, keys: string[]): NamedPlace[] =>
  keys.map((key) => [`${name}.${key}`, holder, key]);

const verdicts = new WeakMap<object, boolean>();

/** A fake of the test's is no I/O. */
function isReal([name, holder, key]: NamedPlace): boolean {
  const value = Reflect.get(holder, key);
  if (typeof value !== 'function') return false;
  // These are methods of the default resolver.
  if (name.startsWith('dns') && value.name.startsWith('bound ')) return true;
  if (!verdicts.has(value)) verdicts.set(value, isPartOfNode(value));
  return verdicts.get(value) === true;
}

export function realIo(): NamedPlace[] {
  const inModules = Object.entries(FUNCTIONS).flatMap(([name, pattern]) => {
    const exports = process.getBuiltinModule(name) as object;
    const keys = Object.keys(exports).filter((key) => pattern.test(key));
    return placesIn(name, exports, keys);
  });
  const { Server, Socket } = process.getBuiltinModule('node:net');
  const crypto = process.getBuiltinModule('node:crypto');
  const subtle = Object.getPrototypeOf(crypto.subtle);
  return [
    ...inModules,
    ...placesIn('crypto', crypto, POOLED_WITH_CALLBACK),
    ...placesIn('crypto.subtle', subtle, Object.keys(subtle)),
    ...placesIn('socket', Socket.prototype, ['connect']),
    ...placesIn('server', Server.prototype, ['listen']),
    ...placesIn('process', process, ['exit', 'kill']),
    ['fetch', globalThis, 'fetch'] satisfies NamedPlace,
  ].filter(isReal);
}

/** Output is allowed, and so is reading a source, for `require` or for an error's message. */
export function isExempt(name: string, args: unknown[]): boolean {
  if (name === 'fs.writeSync' && (args[0] === 1 || args[0] === 2)) return true;
  if (POOLED_WITH_CALLBACK.some((key) => name === `crypto.${key}`)) return typeof args.at(-1) !== 'function';
  if (!name.startsWith('fs.') || !name.endsWith('Sync')) return false;
  const files = callSites().map((site) => site.getFileName() ?? '');
  const caller = files.find((file) => file !== import.meta.url);
  return caller === undefined || caller.startsWith('node:') || caller.startsWith(OWN_FOLDER);
}

/** The async resources of I/O that has got past the stand-ins, through a function that was kept from before. */
export const IO_RESOURCES = new Set(
  words(`FSREQCALLBACK FSREQPROMISE FSEVENTWRAP GETADDRINFOREQWRAP PIPECONNECTWRAP PROCESSWRAP QUERYWRAP TCPCONNECTWRAP
  TCPSERVERWRAP UDPWRAP`),
);

/** The function of Node's that the program has called, to make the resource that is being made. */
export function callInProgress(): string | undefined {
  const sites = callSites().filter((site) => site.getFileName() !== import.meta.url);
  const caller = sites.findIndex((site, index) => index > 0 && !site.getFileName()?.startsWith('node:'));
  return sites[caller - 1]?.getFunctionName() ?? undefined;
}
