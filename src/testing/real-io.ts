// What a simulation must not do, because its result or its timing would not follow from the seed.
import { OWN_FOLDER } from '../code/module.ts';
import { callSites } from '../diagnostics/stack-traces.ts';

export type Place = [holder: object, key: string];

const words = (text: string): string[] => text.split(/\s+/);
const ALL = /^[a-z]/;
const ZLIB = /^(brotli\w+|deflate|deflateRaw|gunzip|gzip|inflate|inflateRaw|unzip|zstd\w+)(?<!Sync)$/;

/** By module, the functions that reach the system or its thread pool. */
const FUNCTIONS: Record<string, RegExp> = {
  child_process: ALL,
  crypto: /^(checkPrime|generateKey|generateKeyPair|generatePrime|hkdf|pbkdf2|scrypt)$/,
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

/** Each with its name. */
export function realIo(): [name: string, ...Place][] {
  const inModules = Object.entries(FUNCTIONS).flatMap(([name, pattern]) => {
    const exports = process.getBuiltinModule(name) as Record<string, unknown>;
    return Object.keys(exports)
      .filter((key) => pattern.test(key) && typeof exports[key] === 'function')
      .map((key): [string, ...Place] => [`${name}.${key}`, exports, key]);
  });
  const { Server, Socket } = process.getBuiltinModule('node:net');
  return [
    ...inModules,
    ['socket.connect', Socket.prototype, 'connect'],
    ['server.listen', Server.prototype, 'listen'],
    ['fetch', globalThis, 'fetch'],
    ...words('exit kill').map((key): [string, ...Place] => [`process.${key}`, process, key]),
  ];
}

/** Output is allowed, and so is reading a source, for `require` or for an error's message. */
export function isExempt(name: string, [first]: unknown[]): boolean {
  if (name === 'fs.writeSync' && (first === 1 || first === 2)) return true;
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
