// Node's module hooks. They run on a thread of their own.
import type { LoadHook, ResolveHook } from 'node:module';
import { fileURLToPath } from 'node:url';
import { IMPORT_PREFIX } from '../abi/image.ts';
import { compileFile } from './cache.ts';
import { isProgramFile } from './selection.ts';

const OWN_FOLDER = new URL('./', import.meta.url).href;

const OWN_MODULES = new Map([
  ['heddle', 'index.js'],
  ['heddle/net', 'net.js'],
  ['heddle/otp', 'otp.js'],
]);

export const resolve: ResolveHook = (given, context, nextResolve) => {
  const [specifier, parentURL] = given.startsWith(IMPORT_PREFIX)
    ? JSON.parse(given.slice(IMPORT_PREFIX.length))
    : [given, context.parentURL];
  const own = OWN_MODULES.get(specifier);
  return own
    ? { url: OWN_FOLDER + own, format: 'module', shortCircuit: true }
    : nextResolve(specifier, { ...context, parentURL });
};

export const load: LoadHook = async (url, context, nextLoad) => {
  if (!url.startsWith('file:')) return nextLoad(url, context);
  const path = fileURLToPath(url);
  const isTypeScript = /\.m?ts$/.test(path);
  const loaded = await nextLoad(url, isTypeScript ? { ...context, format: 'module' } : context);
  if (loaded.format !== 'module' || !(isTypeScript || isProgramFile(path))) return loaded;
  const source = typeof loaded.source === 'string' ? loaded.source : new TextDecoder().decode(loaded.source);
  const { text, mappings } = compileFile(source, path, 'module');
  // For debuggers and coverage tools.
  const map = Buffer.from(JSON.stringify({ version: 3, sources: [url], names: [], mappings })).toString('base64');
  return { ...loaded, source: `${text}\n//# sourceMappingURL=data:application/json;base64,${map}\n` };
};
