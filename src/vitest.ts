// The entry point of `heddle/vitest`. Vitest runs modules through Vite and not through Node's hooks, so this compiles them.
import { isAbsolute } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Plugin } from 'vitest/config';
import type { ModuleImage, ModuleInfo } from './abi/image.ts';
import { compileFile } from './loader/cache.ts';
import { isProgramFile } from './loader/selection.ts';
import { adaptCoverage, images } from './vitest/coverage.ts';
import { PREPARE, type Resolutions } from './vitest/protocol.ts';

const ownFile = (name: string): string => fileURLToPath(new URL(name, import.meta.url)).replaceAll('\\', '/');

/** Node must load the runtime, once for each thread. Vitest would run a linked package's files itself. */
const OWN_FILES = new RegExp(ownFile('./').replace(/[^\w/]/g, '\\$&'));

/** An id with a query is another plugin's. */
const isCompiled = (id: string): boolean => isAbsolute(id) && /^[^?]*\.(m?[jt]s|[jt]sx)$/.test(id) && isProgramFile(id);

/** It ends the compiled text. Inside it, all quotes are escaped. */
function imageIn(text: string): ModuleImage {
  const start = text.lastIndexOf('{"info":');
  return JSON.parse(text.slice(start, text.indexOf('"}', text.lastIndexOf('Mappings":"') + 'Mappings":"'.length) + 2));
}

function specifiersOf({ info }: ModuleImage): Set<string> {
  const { slots, packages, packagesRun }: ModuleInfo = JSON.parse(info);
  return new Set([...slots.flatMap(({ from }) => from ?? []), ...packages, ...packagesRun]);
}

/** Compiles the program and its tests, and runs their tasks and processes on the thread of the test. */
export function heddle(): Plugin[] {
  /** By id, what must run before all else in the module. */
  const prologues = new Map<string, string>();
  const compiler: Plugin = {
    name: 'heddle',
    enforce: 'pre',
    config(config) {
      config.test ??= {};
      config.test.setupFiles = [ownFile('vitest-setup.js'), ...[config.test.setupFiles ?? []].flat()];
      return { test: { server: { deps: { external: [OWN_FILES] } } } };
    },
    configureVitest({ vitest, project: { config } }) {
      if (config.pool.startsWith('vm') || config.browser.enabled)
        throw new Error("heddle/vitest needs Node's own globals. Use the pool 'forks' or 'threads'");
      adaptCoverage(vitest);
    },
    async transform(source, id) {
      if (!isCompiled(id)) return null;
      const { text, mappings } = compileFile(source, id, 'module');
      const image = imageIn(text);
      images.set(id, image);
      const resolutions: Resolutions = {};
      for (const specifier of specifiersOf(image)) {
        const found = (await this.resolve(specifier, id))?.id;
        if (found && isAbsolute(found)) resolutions[specifier] = [pathToFileURL(found).href, isCompiled(found)];
      }
      // The first statement registers the module.
      prologues.set(
        id,
        `${PREPARE}(import.meta,${JSON.stringify(resolutions)});${text.slice(0, text.indexOf(';') + 1)}`,
      );
      const map = { version: 3, sources: [id], sourcesContent: [source], names: [], mappings: `;${mappings}` };
      return { code: `\n${text}`, map };
    },
  };
  const prologue: Plugin = {
    name: 'heddle:prologue',
    enforce: 'post',
    // After Vitest has moved the calls of `vi.mock` to the top. It adds no line, so the map still holds.
    transform: {
      order: 'post',
      handler: (code, id) => (prologues.has(id) ? { code: prologues.get(id) + code, map: null } : null),
    },
  };
  return [compiler, prologue];
}
