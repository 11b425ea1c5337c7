// Coverage under NODE_V8_COVERAGE, which `node --test` and c8 use. It is bundled apart, and loaded only then.
//
// Taking V8's counts resets them, so Node's own report will have none of them. This writes a report in its place, in
// which each compiled module looks as if its source had run as it is. All threads use the same spans, so they add up.
import { randomInt } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { type Debugger, type Profiler, Session } from 'node:inspector';
import { findSourceMap, type SourceMap } from 'node:module';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { threadId } from 'node:worker_threads';
import { columnOf, lineOf, type Position } from '../abi/image.ts';
import type { Module } from '../code/module.ts';
import { outlineOf } from './outline.ts';
import { type CountedScript, lineStartsOf, Tally } from './tally.ts';

const OWN_FOLDER = new URL('./', import.meta.url).href;
/** Taken now: a test may fake the clock. */
const { now } = Date;

/** A session on its own thread answers at once. */
function ask<R>(session: Session, method: string, parameters?: object): R {
  let answer: { error: Error | null; result: unknown } | undefined;
  session.post(method, parameters, (error, result) => {
    answer = { error, result };
  });
  if (answer?.error) throw answer.error;
  return answer?.result as R;
}

function sourceMapOf(url: string): SourceMap | undefined {
  try {
    return findSourceMap(url);
  } catch {
    // The file names a map that is missing.
    return undefined;
  }
}

function functionsOfSource({ url, info }: Module, tally: Tally): Profiler.FunctionCoverage[] {
  const path = fileURLToPath(url);
  const { file, source, functions: outlines } = outlineOf(path, info.commonJs ? 'commonjs' : 'module');
  const lineStarts = lineStartsOf(source);
  const offsetOf = (at: Position): number => file.length - source.length + lineStarts[lineOf(at) - 1] + columnOf(at);
  const functions = outlines.map(({ name, spans }) => ({
    functionName: name,
    isBlockCoverage: true,
    ranges: spans.map(({ start, entry, end }) => ({
      startOffset: offsetOf(start),
      endOffset: offsetOf(end),
      count: tally.count(entry, end),
    })),
  }));
  functions[0].ranges.unshift({ startOffset: 0, endOffset: file.length, count: 1 });
  return functions.filter(({ ranges }) => ranges.length > 0);
}

/** Returns the function that writes a report. `nameOfTwins` gives the URL of a module's twin script. */
export function startCoverage(given: string, modules: Module[], nameOfTwins: (module: Module) => string): () => void {
  const folder = resolve(given);
  const session = new Session();
  session.connect();
  ask(session, 'Profiler.enable');
  ask(session, 'Profiler.startPreciseCoverage', { callCount: true, detailed: true });

  function take(): Profiler.ScriptCoverage[] {
    const { result } = ask<Profiler.TakePreciseCoverageReturnType>(session, 'Profiler.takePreciseCoverage');
    const plainForms = new Map(modules.filter(({ isForeign }) => !isForeign).map((module) => [module.url, module]));
    const twins = new Map(modules.map((module) => [nameOfTwins(module), module]));
    const counted = new Map<string, CountedScript[]>();
    const others: Profiler.ScriptCoverage[] = [];
    ask(session, 'Debugger.enable');
    for (const script of result) {
      const { url, scriptId, functions } = script;
      const module = plainForms.get(url) ?? twins.get(url);
      if (!module) others.push(script);
      else {
        const hasTwins = twins.has(url);
        const mappings = hasTwins ? module.image.scriptMappings : module.image.moduleMappings;
        const text = ask<Debugger.GetScriptSourceReturnType>(session, 'Debugger.getScriptSource', {
          scriptId,
        }).scriptSource;
        counted.set(module.url, [...(counted.get(module.url) ?? []), { text, mappings, functions, hasTwins }]);
      }
    }
    ask(session, 'Debugger.disable');
    const isReported = (url: string): boolean => url.startsWith('file:') && !url.startsWith(OWN_FOLDER);
    const sources = [...counted].filter(([url]) => isReported(url) && existsSync(new URL(url)));
    return [
      ...others.filter(({ url }) => isReported(url)),
      ...sources.map(([url, scripts]) => ({
        scriptId: '',
        url,
        functions: functionsOfSource(modules.find((module) => module.url === url) as Module, new Tally(scripts)),
      })),
    ];
  }

  return () => {
    const result = take();
    const maps = result.flatMap(({ url, scriptId }) => {
      const map = scriptId === '' ? undefined : sourceMapOf(url);
      return map ? [[url, { data: map.payload, lineLengths: Reflect.get(map, 'lineLengths'), url: null }]] : [];
    });
    mkdirSync(folder, { recursive: true });
    // Named as Node's are, but for the last number, which there is the thread's alone.
    const name = `coverage-${process.pid}-${now()}-${randomInt(1e6, 1e9)}${threadId}.json`;
    writeFileSync(join(folder, name), JSON.stringify({ result, 'source-map-cache': Object.fromEntries(maps) }));
    // Node need not report the compiler, which has only now run.
    ask(session, 'Profiler.takePreciseCoverage');
  };
}
