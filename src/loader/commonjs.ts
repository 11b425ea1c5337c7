// Compiles what `require` loads, in the same way on every Node.
import { readFileSync } from 'node:fs';
import Module from 'node:module';
import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { compileFile, withSourceMap } from './cache.ts';
import { withImportsLoaded } from './required-modules.ts';
import { formatOf, isDialect, isProgramFile } from './selection.ts';

/** Undocumented: `require` gives each file's text to `_compile`, which runs it. */
export interface LoadingModule extends Module {
  _compile(text: string, path: string, format?: string): unknown;
}

const LOAD_AGAIN = 'return module.load(__filename);';

/** With `hooksSeeImports`, Node's hooks also load the imports of an ES module that is required. */
export function compileRequires(hooksSeeImports: boolean): void {
  const prototype = Module.prototype as LoadingModule;
  const run = prototype._compile;
  prototype._compile = function (source, path, format) {
    const isFile = this.filename === path && isAbsolute(path);
    if (!isFile || !(isDialect(path) || isProgramFile(path))) return run.call(this, source, path, format);
    const compiled = compileFile(
      source.startsWith(LOAD_AGAIN) ? readFileSync(path, 'utf8') : source,
      path,
      formatOf(path),
    );
    // JavaScript has the format that its package says, and Node reports what does not fit that.
    if (!isDialect(path) && format && format !== compiled.format) return run.call(this, source, path, format);
    const text = withSourceMap(compiled, pathToFileURL(path).href);
    const needsImports = compiled.format === 'module' && !hooksSeeImports && this !== process.mainModule;
    return run.call(this, needsImports ? withImportsLoaded(text, path) : text, path, compiled.format);
  };
  // Node 20 has a loader for these, which passes `_compile` by.
  const { _extensions: loaders } = Module as unknown as { _extensions: NodeJS.RequireExtensions };
  loaders['.mjs'] &&= (module, path) => (module as LoadingModule)._compile(readFileSync(path, 'utf8'), path, 'module');
}

/**
 * What the hook for `import` gives Node for TypeScript that is CommonJS. Node finds the names of the exports in it, but
 * would run it with a `require` that lacks much. So it only has the file loaded in the ordinary way.
 */
export const importedCommonJs = (text: string): string => `${LOAD_AGAIN}{${text}\n}`;
