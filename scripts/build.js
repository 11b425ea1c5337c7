// Bundles src/ into dist/. Rollup keeps top-level `const`, which V8 folds into optimised code; esbuild would make it `var`.
import { createHash } from 'node:crypto';
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isAbsolute, join, relative, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build as esbuild, transform } from 'esbuild';
import { rollup } from 'rollup';

const root = join(import.meta.dirname, '..');
const source = join(root, 'src');
const dist = join(root, 'dist');

function compilerVersion() {
  const hash = createHash('sha256').update(readFileSync(join(root, 'package.json')));
  for (const file of readdirSync(source, { recursive: true }).sort()) {
    if (/^(abi|compiler)\b.*\.ts$/.test(file)) hash.update(readFileSync(join(source, file)));
  }
  return hash.digest('hex');
}

const define = { COMPILER_VERSION: JSON.stringify(compilerVersion()) };
// Fields become assignments in the constructor, which spares V8 a second function for each object.
const tsconfigRaw = { compilerOptions: { useDefineForClassFields: false, verbatimModuleSyntax: true } };
const stripTypes = {
  name: 'strip-types',
  transform: async (code, sourcefile) =>
    (await transform(code, { loader: 'ts', target: 'node20', sourcefile, define, tsconfigRaw })).code,
};

/** V8 assumes that a module's top-level functions and classes may be reassigned. A function's are constants. */
const wrapRuntime = {
  name: 'wrap-runtime',
  renderChunk(code, chunk) {
    if (chunk.name !== 'runtime') return null;
    const IMPORT = /^import .*\n/gm;
    const imports = code.match(IMPORT).join('');
    const [, body, names] = /^([\s\S]*)\nexport \{ (.*) \};\s*$/.exec(code.replace(IMPORT, ''));
    const locals = names.replace(/ as [\w$]+/g, '');
    return `${imports}const { ${locals} } = (function () {${body}return { ${locals} };\n})();\n\nexport { ${names} };\n`;
  },
};

/** Importing one of Node's modules runs all its lazy getters, which costs each thread milliseconds. */
const getBuiltins = {
  name: 'get-builtins',
  renderChunk: (code) =>
    code.replace(/^import (.*) from ('node:.*');$/gm, (_line, clause, name) =>
      clause
        .split(/(?<=^\w+), /)
        .map((part) => `const ${part.replaceAll(' as ', ': ')} = process.getBuiltinModule(${name});`)
        .join(' '),
    ),
};

/** Imports of what is bundled by itself, with the file that it becomes. */
const SEPARATE = { './library/parallel.ts': './parallel.js' };

async function bundle(entries, output) {
  const build = await rollup({
    input: Object.fromEntries(Object.entries(entries).map(([name, file]) => [name, join(source, file)])),
    external: (id) => id in SEPARATE || (!id.startsWith('.') && !isAbsolute(id)),
    // Some statements are there only for their effect on V8's object layouts, and Rollup would take them for dead.
    treeshake: false,
    preserveEntrySignatures: 'allow-extension',
    makeAbsoluteExternalsRelative: false,
    plugins: [stripTypes, getBuiltins, wrapRuntime],
    onwarn(warning) {
      // The second is about options of `import()` that are not written out.
      if (!['CIRCULAR_DEPENDENCY', 'INVALID_IMPORT_ATTRIBUTE'].includes(warning.code)) throw new Error(warning.message);
    },
  });
  await build.write({
    dir: dist,
    paths: SEPARATE,
    generatedCode: 'es2015',
    hoistTransitiveImports: false,
    minifyInternalExports: false,
    ...output,
  });
}

/** The observer's page. uPlot becomes part of it, under its licence, and so is needed only here. */
function bundlePage(folder, outdir) {
  const licence = `/*! This file includes uPlot.\n\n${readFileSync(new URL('../LICENSE', import.meta.resolve('uplot')))}*/`;
  return esbuild({
    entryPoints: ['index.html', 'icon.svg', 'page.ts', 'page.css'].map((name) => join(folder, name)),
    loader: { '.html': 'copy', '.svg': 'copy' },
    banner: { js: licence, css: licence },
    bundle: true,
    minify: true,
    format: 'esm',
    outdir,
  });
}

rmSync(dist, { recursive: true, force: true });
// The runtime is one file, so every thread runs it in the same order and lays out shared memory alike.
const entries = {
  index: 'index.ts',
  net: 'net.ts',
  testing: 'testing.ts',
  cluster: 'cluster.ts',
  register: 'register.ts',
  cli: 'cli.ts',
  worker: 'worker.ts',
  subprocess: 'subprocess.ts',
  nodes: 'nodes.ts',
  trace: 'trace.ts',
  moving: 'nodes/move/index.ts',
  'observer-probe': 'observer/probe/index.ts',
  coverage: 'coverage/report.ts',
  'vitest-setup': 'vitest/setup.ts',
  hooks: 'loader/hooks.ts',
  build: 'loader/build.ts',
};
/** Only a main thread that has another node to talk to loads these. */
const PEERS =
  /^nodes\/(peer|debt|frames|pacer|run|trees|lists|launch|exporter|importer|forgetting|code-source|subprocess\/(child|parent|pipes|protocol))\.ts$/;
/** These need no runtime, so that Node's thread for hooks loads none. */
const HOOKS =
  /^loader\/(ahead|cache|commonjs|hooks|install|manifests|required-modules|resolution|selection|tsconfig)\.ts$/;

function chunkOf(id) {
  const file = relative(source, id).replaceAll(sep, '/');
  if (HOOKS.test(file) || ['abi/bundling.ts', 'platform/quota.ts'].includes(file)) return 'hooks';
  if (file === 'loader/sources.ts' || /^(cluster|coverage|testing|trace|vitest)\//.test(file)) return undefined;
  if (Object.values(entries).includes(file) || /^nodes\/move\/(?!orders)/.test(file)) return undefined;
  if (/^observer\/(?!link)/.test(file)) return undefined;
  return PEERS.test(file) ? 'peers' : 'runtime';
}

await bundle(entries, { chunkFileNames: '[name].js', manualChunks: chunkOf, onlyExplicitManualChunks: true });
await bundle({ monitor: 'monitor.ts' });
await bundle({ observer: 'observer.ts' });
await bundlePage(join(source, 'observer/page'), join(dist, 'observer'));
await bundle({ 'cluster-pulse': 'cluster/pulse.ts' });
await bundle({ 'trace-writer': 'trace-writer.ts' });
await bundle({ vitest: 'vitest.ts' });
await bundle({ compiler: 'compiler/index.ts' });
// The library is ordinary code on the public API, so Heddle compiles it as it would a user's.
const { compile } = await import(pathToFileURL(join(dist, 'compiler.js')));
for (const name of ['parallel', 'otp']) {
  await bundle({ [name]: `library/${name}.ts` });
  const file = join(dist, `${name}.js`);
  writeFileSync(file, compile(readFileSync(file, 'utf8'), file).text.replaceAll("from 'heddle'", "from './index.js'"));
}
chmodSync(join(dist, 'cli.js'), 0o755);
