// Bundles the real runtime for a model's threads, with stand-ins for some of its modules.
import { readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { build, type Plugin } from 'esbuild';

export const SOURCE = join(import.meta.dirname, '../../src');

/** A change to the text of a file under src/. */
export type Edit = [file: string, from: string | RegExp, to: string];

const ALWAYS: Edit[] = [
  // A model has a thread for each processor, and no more for processes.
  ['threads/roles.ts', 'if (role === PROCESSES) return 1', 'if (role === PROCESSES) return 0'],
  // It has no monitor either, and no heap to measure.
  ['runtime.ts', "import './guard/index.ts';", ''],
  ['process/spawn.ts', 'if (THREAD === 0) watchProcesses();', ''],
];

/** The folder's files with these names take the place of the runtime's. */
export const standIns = (folder: string, names: string[]): Plugin => ({
  name: 'stand-ins',
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`/(${names.join('|')})\\.ts$`) }, ({ path, importer }) =>
      dirname(importer) === folder ? undefined : { path: join(folder, path.slice(path.lastIndexOf('/'))) },
    );
  },
});

function edited(edits: Edit[]): Plugin {
  const texts = new Map<string, string>();
  for (const [file, from, to] of edits) {
    const text = texts.get(file) ?? readFileSync(join(SOURCE, file), 'utf8');
    if (text.replace(from, to) === text) throw new SyntaxError(`src/${file} no longer contains ${from}`);
    texts.set(file, text.replace(from, to));
  }
  return {
    name: 'edits',
    setup(bundler) {
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
        const contents = texts.get(relative(SOURCE, path));
        return contents === undefined ? undefined : { contents, loader: 'ts' };
      });
    },
  };
}

export async function bundle(entry: string, plugins: Plugin[], edits: Edit[]): Promise<string> {
  const { outputFiles } = await build({
    format: 'iife',
    entryPoints: [entry],
    bundle: true,
    write: false,
    platform: 'node',
    target: 'node20',
    logLevel: 'error',
    define: { 'import.meta.url': '"file:///selection.ts"' },
    banner: { js: '"use strict";' },
    plugins: [...plugins, edited([...ALWAYS, ...edits])],
  });
  return outputFiles[0].text;
}
