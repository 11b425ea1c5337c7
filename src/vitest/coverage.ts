// Makes Vitest's V8 coverage speak of the source. By itself it would count the compiler's statements, and miss twins.
// The report's statements, branches and functions come from the file as Vite transforms it without Heddle.
import type { Profiler } from 'node:inspector';
import type { Vitest } from 'vitest/node';
import { type ModuleImage, toPosition } from '../abi/image.ts';
import { outlineOf } from '../coverage/outline.ts';
import { type CountedScript, Tally } from '../coverage/tally.ts';
import { TWINS } from './protocol.ts';

/** Ends an id that the plugin leaves alone. */
const UNCOMPILED = '?heddle-source';

type Functions = Profiler.FunctionCoverage[];
type Point = { line?: number; column?: number | null };
type Location = { start: Point; end: Point };

interface Sources {
  code: string;
  map?: { mappings: string };
  uncompiled?: Sources;
}

/** Istanbul's. */
interface FileCoverage {
  statementMap: Record<string, Location>;
  fnMap: Record<string, { loc: Location }>;
  branchMap: Record<string, { type: string; loc: Location; locations: Location[] }>;
  s: Record<string, number>;
  f: Record<string, number>;
  b: Record<string, number[]>;
}

/** Undocumented: the methods of `@vitest/coverage-v8` that are wrapped. */
interface Provider {
  name: string;
  convertCoverage(coverage: { result: Profiler.ScriptCoverage[] }, ...rest: unknown[]): Promise<unknown>;
  getSources(url: string, ...rest: unknown[]): Promise<Sources>;
  remapCoverage(
    url: string,
    prefix: number,
    sources: Sources,
    functions: Functions,
  ): Promise<Record<string, FileCoverage>>;
}

/** By its path, the image of each file that the plugin has compiled. */
export const images = new Map<string, ModuleImage>();

/** The provider's URLs are not escaped. */
const pathOf = (url: string): string => url.replace(/^file:\/\/(\/(?=\w:))?/, '');

function fill({ statementMap, fnMap, branchMap, s, f, b }: FileCoverage, tally: Tally, path: string): void {
  // An end with no column is the end of its line.
  const at = ({ line = 0, column }: Point): number =>
    Number.isFinite(column) ? toPosition(line, column as number) : toPosition(line + 1, 0);
  const count = ({ start, end }: Location): number => tally.count(at(start), at(end));
  for (const id in statementMap) s[id] = count(statementMap[id]);
  for (const id in fnMap) f[id] = count(fnMap[id].loc);
  // For the first branch of an `if`, Istanbul gives the whole statement.
  const spans = outlineOf(path, 'module').functions.flatMap(({ spans }) => spans);
  const consequents = new Map(spans.map((span) => [span.statement, span]));
  for (const [id, { type, loc, locations }] of Object.entries(branchMap)) {
    b[id] = locations.map(count);
    const consequent = type === 'if' && consequents.get(at(loc.start));
    if (!consequent) continue;
    const taken = tally.count(consequent.entry, consequent.end);
    b[id] = locations.map(({ start }, index) =>
      start.line === undefined ? Math.max(count(loc) - taken, 0) : at(start) === at(loc.start) ? taken : b[id][index],
    );
  }
}

function adapt(provider: Provider): void {
  const { convertCoverage, getSources, remapCoverage } = provider;
  if (provider.name !== 'v8' || !convertCoverage || !getSources || !remapCoverage)
    throw new Error("heddle/vitest can measure coverage only with Vitest 4's provider 'v8'");
  let twins = new Map<string, Functions>();
  provider.convertCoverage = async (coverage, ...rest) => {
    const isTwins = ({ url }: { url: string }): boolean => url.endsWith(TWINS);
    twins = new Map(coverage.result.filter(isTwins).map(({ url, functions }) => [decodeURIComponent(url), functions]));
    const result = coverage.result.filter((script) => !isTwins(script));
    return convertCoverage.call(provider, { ...coverage, result }, ...rest).finally(() => twins.clear());
  };
  provider.getSources = async (url, ...rest) => {
    const sources = await getSources.call(provider, url, ...rest);
    return images.has(pathOf(url))
      ? { ...sources, uncompiled: await getSources.call(provider, url + UNCOMPILED, ...rest) }
      : sources;
  };
  provider.remapCoverage = async (url, prefix, sources, functions) => {
    const { code, map, uncompiled } = sources;
    const image = images.get(pathOf(url));
    if (!uncompiled || !map || !image) return remapCoverage.call(provider, url, prefix, sources, functions);
    const scripts: CountedScript[] = [
      { text: code, mappings: map.mappings, functions, prefix },
      { text: image.script, mappings: image.scriptMappings, functions: twins.get(url + TWINS) ?? [], hasTwins: true },
    ];
    const files = await remapCoverage.call(provider, url, 0, uncompiled, []);
    for (const file of Object.values(files)) fill(file, new Tally(scripts), pathOf(url));
    return files;
  };
}

const adapted = new WeakSet<object>();

/** Each project that has the plugin calls it. Vitest makes its provider later, and no hook comes between. */
export function adaptCoverage(vitest: Vitest): void {
  if (adapted.has(vitest)) return;
  adapted.add(vitest);
  const init: () => Promise<Provider | null | undefined> = Reflect.get(vitest, 'initCoverageProvider');
  Reflect.set(vitest, 'initCoverageProvider', async () => {
    const provider = await init.call(vitest);
    if (provider) adapt(provider);
    return provider;
  });
}
