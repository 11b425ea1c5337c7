// Makes stack traces show the user's lines, and in a task its logical callers: those whose frames are saved too.
import { SourceMap, type SourceMapPayload, type SourceMapping } from 'node:module';
import { PREFIX, RESUME_NAME, TWIN_NAME, toPosition } from '../abi/image.ts';
import type { Code } from '../code/code.ts';
import { linkHooks, type Module, modules, OWN_FOLDER } from '../code/module.ts';
import { obstacleHooks } from '../heap/obstacle.ts';
import { type Caller, callersOfError, stackHooks, traced } from '../scheduler/stack.ts';
import { state } from '../scheduler/state.ts';
import { restoreAssertion, restoreNames } from './messages.ts';
import { describeCaller, describePlace } from './places.ts';

/** Frames that are hidden still count towards V8's limit. */
const HIDDEN_FRAMES = 6;

interface Script {
  module: Module;
  mappings: string;
  map?: SourceMap;
}

const scripts = new Map<string, Script>();
let modulesSeen = 0;

function scriptAt(url: string): Script | undefined {
  for (; modulesSeen < modules.length; modulesSeen++) {
    const module = modules[modulesSeen];
    scripts.set(module.url, { module, mappings: module.image.moduleMappings });
    if (module.commonJs) scripts.set(module.commonJs.filename, { module, mappings: module.image.moduleMappings });
    scripts.set(linkHooks.nameFor(module), { module, mappings: module.image.scriptMappings });
  }
  return scripts.get(url);
}

function callerAt(site: NodeJS.CallSite, script: Script): Caller {
  const { module, mappings } = script;
  script.map ??= new SourceMap({ version: 3, sources: [module.url], mappings } as SourceMapPayload);
  const entry = script.map.findEntry(
    (site.getLineNumber() ?? 1) - 1,
    (site.getColumnNumber() ?? 1) - 1,
  ) as Partial<SourceMapping>;
  const position = toPosition((entry.originalLine ?? 0) + 1, entry.originalColumn ?? 0);
  return { name: codeAt(site, module)?.info.name ?? plainNameAt(site), url: module.url, position };
}

function codeAt(site: NodeJS.CallSite, module: Module): Code | undefined {
  const name = site.getFunctionName() ?? '';
  const prefix = [TWIN_NAME, RESUME_NAME].find((each) => name.startsWith(each));
  return prefix === undefined ? undefined : module.codes[Number(name.slice(prefix.length))];
}

/** It is a twin, which can be preempted. */
export function isTwin(site: NodeJS.CallSite): boolean {
  const script = scriptOf(site);
  return script !== undefined && codeAt(site, script.module) !== undefined;
}

/** V8 names an anonymous function after the call that stamps it, or `eval` if it comes from a twin script. */
function plainNameAt(site: NodeJS.CallSite): string {
  const text = String(site);
  const name = text.includes(' (') ? text.slice(0, text.indexOf(' (')) : 'eval';
  const isInvented =
    name.includes(PREFIX) || name === 'eval' || name === 'async eval' || name.includes('codes.<computed>');
  if (isInvented) return site.isAsync() ? 'async' : '';
  return `${name} `.replace('.eval ', '.<anonymous> ').trimEnd();
}

const scriptOf = (site: NodeJS.CallSite): Script | undefined => scriptAt(site.getScriptNameOrSourceURL() ?? '');

/** It is in a compiled module, in either form. */
export const isCompiled = (site: NodeJS.CallSite): boolean => scriptOf(site) !== undefined;

export function isRuntime(site: NodeJS.CallSite): boolean {
  const file = site.getFileName() ?? site.getScriptNameOrSourceURL() ?? '';
  const isPrivateAccessor = site.getTypeName() === 'Kit' && site.getFunctionName()?.includes('_') === true;
  return file.startsWith(OWN_FOLDER) || file.startsWith('heddle:') || isPrivateAccessor;
}

/** The stack is being read by the very run of the task that made the error, before the scheduler has seen it. */
function isFromRunningTask(sites: NodeJS.CallSite[]): boolean {
  const resumed = sites.findLast(scriptOf);
  const code = resumed && codeAt(resumed, (scriptOf(resumed) as Script).module);
  return code !== undefined && code === state.current?.frame?.code;
}

/** For a stack that was written on the thread of the module hooks. */
export const withoutOwnFrames = (report: string): string =>
  report.replace(/\n +at .*\)$/gm, (line) => (line.includes(OWN_FOLDER) ? '' : line));

/** The lines for the sites that are the user's own. */
export const describeCompiledSites = (sites: NodeJS.CallSite[]): string =>
  sites
    .filter(scriptOf)
    .map((site) => describeCaller(callerAt(site, scriptOf(site) as Script)))
    .join('');

/** The lines for all but the runtime's sites. It uses no regular expression. */
export const describeSites = (sites: NodeJS.CallSite[]): string =>
  sites
    .filter((site) => !isRuntime(site))
    .map((site) => (scriptOf(site) ? describeCompiledSites([site]) : `\n    at ${site}`))
    .join('');

export function withFormat<R>(format: typeof Error.prepareStackTrace, limit: number, body: () => R): R {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: format, stackTraceLimit: limit });
  try {
    return body();
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

export const MAX_SITES = 200;

/** The callers of a running function, innermost first. None while another stack is being formatted. */
export function sitesBelow(callee: (...args: never[]) => unknown): NodeJS.CallSite[] {
  const holder: { stack?: unknown } = {};
  const capture = (): unknown => {
    Error.captureStackTrace(holder, callee);
    return holder.stack;
  };
  const sites = withFormat((_error, all) => all, MAX_SITES, capture);
  return Array.isArray(sites) ? sites : [];
}

/** Those of its caller, and below. */
export const callSites = (): NodeJS.CallSite[] => sitesBelow(callSites);

/** Below the scheduler there is only the event loop. */
export function aboveScheduler(sites: NodeJS.CallSite[]): NodeJS.CallSite[] {
  const bottom = sites.findIndex((site) => isRuntime(site) && site.getFunctionName() === 'advance');
  return bottom < 0 ? sites : sites.slice(0, bottom);
}

export function mapStackTraces(): void {
  obstacleHooks.placeOf = (given) => {
    const code = given ?? state.current?.code;
    return code && !code.module.isOwn ? describePlace(code.module.url, code.info.at) : undefined;
  };
  const format = Error.prepareStackTrace;
  Error.stackTraceLimit += HIDDEN_FRAMES;
  stackHooks.onError = restoreNames;
  Error.prepareStackTrace = (error, allSites) => {
    const above = aboveScheduler(allSites);
    const isInTask = above !== allSites;
    const sites = above.filter((site) => !isRuntime(site));
    const callers = sites.map((site) => {
      const script = scriptOf(site);
      return script && callerAt(site, script);
    });
    restoreNames(error);
    if (callers[0]) restoreAssertion(error, callers[0].url, callers[0].position);
    const header: string = format(error, []);
    const lines = callers.map((caller, i) =>
      caller ? describeCaller(caller) : format(error, [sites[i]]).slice(header.length),
    );
    if (isInTask && isFromRunningTask(sites)) traced(error);
    // The saved frames do not follow on from a stack that V8 has cut short.
    const isCutShort = !isInTask && allSites.length >= Error.stackTraceLimit;
    return header + [...lines, ...(isCutShort ? [] : callersOfError(error).map(describeCaller))].join('');
  };
}
