// How a place in the user's source is written.
import { SourceMap, type SourceMapping } from 'node:module';
import { fileURLToPath } from 'node:url';
import { columnOf, lineOf, type Position } from '../abi/image.ts';
import { modules, OWN_FOLDER } from '../code/module.ts';
import { reserve, words } from '../platform/region.ts';
import type { Caller } from '../scheduler/stack.ts';
import { sourceOf } from './messages.ts';

/** Set before any worker starts, if Node runs with `--enable-source-maps`. Workers do not get Node's flags. */
const FOLLOWS_SOURCE_MAPS = reserve(1);

export function followSourceMaps(): void {
  words[FOLLOWS_SOURCE_MAPS] = 1;
}

/** The maps of modules that another tool has generated, each with the URL that its sources are relative to. */
const inputMaps = new Map<string, { map: SourceMap; base: URL } | undefined>();

/** It may run in an interrupt, and so uses no regular expression. */
function readInputMap(url: string): { map: SourceMap; base: URL } | undefined {
  const [lastLine] = sourceOf(url).trimEnd().split('\n').slice(-1);
  const link = lastLine.split('//# sourceMappingURL=')[1];
  if (link === undefined) return undefined;
  try {
    const target = new URL(link, url);
    const isInline = target.protocol === 'data:';
    const json = isInline ? Buffer.from(link.slice(link.indexOf(',') + 1), 'base64').toString() : sourceOf(target.href);
    const payload = JSON.parse(json);
    const root = payload.sourceRoot ? `${payload.sourceRoot}/` : '';
    return { map: new SourceMap(payload), base: new URL(root, isInline ? url : target) };
  } catch {
    // Node ignores a broken map too.
    return undefined;
  }
}

function locate(url: string, position: Position): [url: string, line: number, column: number] {
  if (words[FOLLOWS_SOURCE_MAPS] && !inputMaps.has(url)) inputMaps.set(url, readInputMap(url));
  const input = inputMaps.get(url);
  const entry = input?.map.findEntry(lineOf(position) - 1, columnOf(position)) as SourceMapping | undefined;
  return input && entry?.originalSource !== undefined
    ? [new URL(entry.originalSource, input.base).href, entry.originalLine + 1, entry.originalColumn + 1]
    : [url, lineOf(position), columnOf(position) + 1];
}

export function describePlace(moduleUrl: string, position: Position): string {
  const [url, line, column] = locate(moduleUrl, position);
  return `${url.startsWith('file:') ? fileURLToPath(url) : url}:${line}:${column}`;
}

/** How a stack names a module. A test runner may have its own way. */
export const placeHooks = { inStack: (url: string): string => url };

/** As a line of a stack trace. As Node's do, it names an ES module by URL and CommonJS by path. Heddle's own library has no lines. */
export function describeCaller({ name, url, position }: Caller): string {
  if (url.startsWith(OWN_FOLDER)) return '';
  const [source, ...at] = locate(url, position);
  const path = modules.find((module) => module.url === source)?.commonJs?.filename;
  const place = [path ?? placeHooks.inStack(source), ...at].join(':');
  return `\n    at ${name === 'async' ? `async ${place}` : name ? `${name} (${place})` : place}`;
}
