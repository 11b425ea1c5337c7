// Makes stack traces show the user's lines, and in a task its logical callers: those whose frames are saved too.
import { SourceMap, type SourceMapPayload, type SourceMapping } from 'node:module';
import { PREFIX, RESUME_NAME, TWIN_NAME, toPosition } from '../abi/image.ts';
import { type Module, modules, SCRIPT_SCHEME } from '../code/module.ts';
import { callersOfError } from '../scheduler/stack.ts';
import { describeCaller } from './places.ts';

const OWN_FOLDER = new URL('./', import.meta.url).href;
const TWIN = new RegExp(`^(?:${TWIN_NAME}|${RESUME_NAME})(\\d+)$`.replaceAll(PREFIX, `\\${PREFIX}`));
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
    scripts.set(SCRIPT_SCHEME + module.url, { module, mappings: module.image.scriptMappings });
  }
  return scripts.get(url);
}

function describeCompiled(site: NodeJS.CallSite, script: Script): string {
  const { module, mappings } = script;
  script.map ??= new SourceMap({ version: 3, sources: [module.url], mappings } as SourceMapPayload);
  const entry = script.map.findEntry(
    (site.getLineNumber() ?? 1) - 1,
    (site.getColumnNumber() ?? 1) - 1,
  ) as Partial<SourceMapping>;
  const position = toPosition((entry.originalLine ?? 0) + 1, entry.originalColumn ?? 0);
  const index = TWIN.exec(site.getFunctionName() ?? '')?.[1];
  const nativeName = /^(.*?) \(/.exec(String(site))?.[1] ?? (site.isAsync() ? 'async' : '');
  const name =
    index !== undefined
      ? module.codes[Number(index)].info.name
      : nativeName === 'eval' || nativeName.includes(PREFIX)
        ? ''
        : nativeName;
  return describeCaller({ name, url: module.url, position });
}

export function mapStackTraces(): void {
  const format = Error.prepareStackTrace;
  Error.stackTraceLimit += HIDDEN_FRAMES;
  Error.prepareStackTrace = (error, sites) => {
    const header: string = format(error, []);
    const isOwn = (site: NodeJS.CallSite): boolean => site.getFileName()?.startsWith(OWN_FOLDER) === true;
    // Below the scheduler there is only the event loop.
    const bottom = sites.findIndex((site) => isOwn(site) && site.getFunctionName() === 'advance');
    let stack = header;
    for (const site of bottom < 0 ? sites : sites.slice(0, bottom)) {
      const script = scriptAt(site.getScriptNameOrSourceURL() ?? '');
      if (script) stack += describeCompiled(site, script);
      else if (!isOwn(site)) stack += format(error, [site]).slice(header.length);
    }
    return stack + callersOfError(error).map(describeCaller).join('');
  };
}
