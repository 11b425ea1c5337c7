// Babel's part: what Node 20 cannot run becomes what it can.
import type * as Babel from '@babel/core';
import { require, TraceMap } from './libraries.ts';
import type { CompileOptions, SyntaxOptions } from './options.ts';
import { syntaxError } from './syntax-error.ts';
import { assignedFields } from './typescript/assigned-fields.ts';
import { commonJsWhereNeeded } from './typescript/commonjs.ts';
import { experimentalDecorators } from './typescript/decorators.ts';

export const needsLowering = (filename: string): boolean => /\.([cm]?ts|[jt]sx)$/.test(filename);

/** Removes types, and lowers JSX, decorators and `using`. */
export function lowerSyntax(
  text: string,
  filename: string,
  options: CompileOptions,
  enums: Set<string>,
): { code: string; map: InstanceType<typeof TraceMap> } {
  // Babel replaces these for good, and may be on the program's own thread.
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    // It takes a quarter of a second to load, and JavaScript files rarely need it.
    const babel: typeof Babel = require('@babel/core');
    const result = babel.transformSync(text, {
      filename,
      sourceType: options.format === 'commonjs' && !needsLowering(filename) ? 'unambiguous' : 'module',
      parserOpts: { allowReturnOutsideFunction: options.format === 'commonjs' },
      babelrc: false,
      configFile: false,
      browserslistConfigFile: false,
      compact: false,
      highlightCode: false,
      retainLines: true,
      sourceMaps: true,
      plugins: pluginsFor(text, filename, options),
    }) as { code: string; map: ConstructorParameters<typeof TraceMap>[0]; metadata: Notes };
    for (const name of result.metadata.enums ?? []) enums.add(name);
    return { code: result.code, map: new TraceMap(result.map) };
  } catch (error) {
    throw syntaxError(error, text, filename);
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

interface Notes {
  enums?: string[];
}

const noteEnums: Babel.PluginObj = {
  visitor: {
    Program(path, { file }) {
      const enums: string[] = [];
      if (/\benum\b/.test(file.code)) path.traverse({ TSEnumDeclaration: ({ node }) => void enums.push(node.id.name) });
      Object.assign(file.metadata, { enums } satisfies Notes);
    },
  },
};

/** Babel's helper for `using` holds bound functions, which cannot be copied. Closures can, so a task may move in its block. */
const unbindUsing = ({ template }: typeof Babel): Babel.PluginObj => ({
  visitor: {},
  post(file) {
    const name = Reflect.get(file, 'declarations').usingCtx?.name;
    const helper = file.path.get('body').find((path) => path.isFunctionDeclaration() && path.node.id?.name === name);
    helper?.traverse({
      ObjectProperty({ node }) {
        if (node.value.type !== 'CallExpression' || node.value.callee.type !== 'MemberExpression') return;
        const [add, isAsync] = [node.value.callee.object, node.value.arguments[1]];
        node.value = template.expression.ast`(resource) => ${add}(${isAsync}, resource)`;
      },
    });
  },
});

/** Babel sets its plugins up again for each list that it has not seen. */
const pluginLists = new Map<string, Babel.PluginItem[]>();

function pluginsFor(text: string, filename: string, options: CompileOptions): Babel.PluginItem[] {
  const isTyped = /\.([cm]?ts|tsx)$/.test(filename);
  const hasJsx = /\.[jt]sx$/.test(filename);
  // A plugin costs time even where it finds nothing.
  const mayDecorate = /@(?!\/)|\baccessor\b/.test(text);
  const mayDispose = /\busing\b/.test(text);
  const { syntax = {} } = options;
  const key = JSON.stringify([isTyped, hasJsx, mayDecorate, mayDispose, options]);
  const plugins = pluginLists.get(key) ?? [
    ...(isTyped ? typeScriptPlugins(syntax, hasJsx, mayDecorate) : []),
    ...(hasJsx ? [jsxPlugin(syntax)] : []),
    ...(mayDispose ? [require('@babel/plugin-transform-explicit-resource-management'), unbindUsing] : []),
    ...((isTyped || hasJsx) && options.format === 'commonjs' ? [commonJsWhereNeeded] : []),
  ];
  pluginLists.set(key, plugins);
  return plugins;
}

function typeScriptPlugins(syntax: SyntaxOptions, isTSX: boolean, mayDecorate: boolean): Babel.PluginItem[] {
  const removal = {
    allowDeclareFields: true,
    isTSX,
    jsxPragma: syntax.jsxFactory,
    jsxPragmaFrag: syntax.jsxFragmentFactory,
    onlyRemoveTypeImports: syntax.verbatimModuleSyntax,
  };
  return [
    noteEnums,
    ...(mayDecorate && syntax.experimentalDecorators ? [[experimentalDecorators, syntax]] : []),
    ...(syntax.useDefineForClassFields === false ? [assignedFields] : []),
    [require('@babel/plugin-transform-typescript'), removal],
    // It must find the members without their modifiers.
    ...(mayDecorate && !syntax.experimentalDecorators
      ? [[require('@babel/plugin-proposal-decorators'), { version: '2023-11' }]]
      : []),
  ];
}

/** What a tsconfig preserves for a later tool gets the automatic runtime, unless it names a factory. */
function jsxPlugin({ jsx, jsxFactory, jsxFragmentFactory, jsxImportSource }: SyntaxOptions): Babel.PluginItem {
  const isClassic = jsx === 'react' || (jsxFactory !== undefined && !jsx?.startsWith('react-jsx'));
  const runtime = isClassic
    ? { runtime: 'classic', pragma: jsxFactory, pragmaFrag: jsxFragmentFactory, useSpread: true }
    : { runtime: 'automatic', importSource: jsxImportSource };
  return [require('@babel/plugin-transform-react-jsx'), { ...runtime, throwIfNamespace: false }];
}
