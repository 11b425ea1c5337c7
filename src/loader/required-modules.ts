// `require()` of an ES module, on a Node without synchronous hooks. That loads the module's imports past all hooks,
// unless it has them already. So they are loaded first, in their order, and the module is made to name them by URL.
import { readFileSync } from 'node:fs';
import Module, { createRequire, isBuiltin } from 'node:module';
import { pathToFileURL } from 'node:url';
import { types } from 'node:util';
import type * as Acorn from 'acorn';
import { compileFile } from './cache.ts';
import type { LoadingModule } from './commonjs.ts';
import { isRelative, ownModule } from './resolution.ts';
import { formatOf, isDialect, isProgramFile, withTools } from './selection.ts';

interface Import {
  source: Acorn.Literal;
  specifier: string;
  /** Set if it is Heddle's or the program's, and Node alone may not load it. */
  file: string | undefined;
  hasAttributes: boolean;
}

/** The modules that wait for their imports. */
const waiting = new Set<string>();
const importsByPath = new Map<string, Import[]>();
let stubCount = 0;

export function withImportsLoaded(text: string, path: string): string {
  const imports = importsIn(text, path);
  waiting.add(path);
  try {
    const urls = imports.map((each) => load(each, path));
    return imports.reduceRight(
      (result, { source: { start, end } }, index) =>
        urls[index] === undefined ? result : result.slice(0, start) + JSON.stringify(urls[index]) + result.slice(end),
      text,
    );
  } finally {
    waiting.delete(path);
    if (waiting.size === 0) importsByPath.clear();
  }
}

/** Returns the URL under which Node now has it, if that is not what the module wrote. */
function load({ specifier, file, hasAttributes }: Import, importer: string): string | undefined {
  if (hasAttributes) return file && pathToFileURL(file).href;
  if (file === undefined) return void importAsNodeDoes(specifier, importer);
  const url = pathToFileURL(file).href;
  const cycle = cycleFrom(file);
  if (cycle) {
    // Node can still load JavaScript, which then has no twins.
    if (!cycle.some(isDialect)) return url;
    throw new Error(
      `Node ${process.versions.node} cannot require() TypeScript ES modules that import each other: ${[importer, ...cycle].join(' → ')}. Use import(), or the latest Node 22 or a later one.`,
    );
  }
  const exports = createRequire(importer)(file);
  if (types.isModuleNamespaceObject(exports) || /\.c?js$/.test(file)) return url;
  const value = `process.getBuiltinModule('module').createRequire(${JSON.stringify(url)})(${JSON.stringify(file)})`;
  return `data:text/javascript,${encodeURIComponent(`const value=${value};${exportsOfValue(Object.keys(Object(exports)))}`)}`;
}

/** The text by which a module exports its variable `value`, and these members of it. */
export function exportsOfValue(keys: string[]): string {
  const members = keys
    .filter((key) => key !== 'default' && key.isWellFormed())
    .map((key) => JSON.stringify(key))
    .map((key, index) => `const _${index}=value[${key}];export{_${index} as ${key}};`);
  return `export default value;${members.join('')}`;
}

/** Through a module beside the importer, since `require` may resolve a package's name to another file. */
function importAsNodeDoes(specifier: string, importer: string): void {
  if (isBuiltin(specifier)) return;
  const stub = new Module(importer) as LoadingModule;
  stub._compile(`import ${JSON.stringify(specifier)};`, `${importer}.${stubCount++}.mjs`, 'module');
}

/** The imports that lead from a file to one that waits for it. */
function cycleFrom(file: string, seen = new Set<string>()): string[] | undefined {
  if (waiting.has(file)) return [file];
  if (seen.size === seen.add(file).size) return undefined;
  for (const next of importsOf(file)) {
    const cycle = next.file && cycleFrom(next.file, seen);
    if (cycle) return [file, ...cycle];
  }
  return undefined;
}

function importsOf(path: string): Import[] {
  if (!importsByPath.has(path)) {
    const isCompiled = isDialect(path) || (/\.m?js$/.test(path) && isProgramFile(path));
    const compiled = isCompiled ? compileFile(readFileSync(path, 'utf8'), path, formatOf(path)) : undefined;
    importsByPath.set(path, compiled?.format === 'module' ? importsIn(compiled.text, path) : []);
  }
  return importsByPath.get(path) as Import[];
}

function importsIn(text: string, path: string): Import[] {
  const { parse }: typeof Acorn = withTools((require) => require('acorn'));
  return parse(text, { ecmaVersion: 'latest', sourceType: 'module' }).body.flatMap((statement) => {
    if (!('source' in statement) || !statement.source) return [];
    const specifier = statement.source.value as string;
    const hasAttributes = statement.attributes.length > 0;
    return { source: statement.source, specifier, file: fileOf(specifier, path), hasAttributes };
  });
}

function fileOf(specifier: string, importer: string): string | undefined {
  if (isBuiltin(specifier)) return undefined;
  try {
    const file = createRequire(importer).resolve(specifier);
    const isModule = isProgramFile(file) && formatOf(file) === 'module';
    return isRelative(specifier) || ownModule(specifier) || isDialect(file) || isModule ? file : undefined;
  } catch {
    // Node may find it by the rules for `import`, and else reports it.
    return undefined;
  }
}
