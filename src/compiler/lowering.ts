// Babel's part: what Node 20 cannot run becomes what it can.
import type * as Babel from '@babel/core';
import { require, TraceMap } from './libraries.ts';
import type { CompileOptions } from './options.ts';
import { syntaxError } from './syntax-error.ts';

export const needsLowering = (filename: string): boolean => /\.[cm]?ts$/.test(filename);

/** Removes types and lowers `using`. */
export function lowerSyntax(
  text: string,
  filename: string,
  options: CompileOptions,
  enums: Set<string>,
): { code: string; map: InstanceType<typeof TraceMap> } {
  // Babel takes a quarter of a second to load, and JavaScript files rarely need it.
  const babel: typeof Babel = require('@babel/core');
  const noteEnums: Babel.PluginObj = {
    visitor: { Program: (path) => path.traverse({ TSEnumDeclaration: ({ node }) => void enums.add(node.id.name) }) },
  };
  const typeScript = [noteEnums, [require('@babel/plugin-transform-typescript'), { allowDeclareFields: true }]];
  try {
    const result = babel.transformSync(text, {
      filename,
      parserOpts: { allowReturnOutsideFunction: options.format === 'commonjs' },
      babelrc: false,
      configFile: false,
      browserslistConfigFile: false,
      compact: false,
      highlightCode: false,
      retainLines: true,
      sourceMaps: true,
      plugins: [
        ...(needsLowering(filename) ? typeScript : []),
        require('@babel/plugin-transform-explicit-resource-management'),
      ],
    }) as { code: string; map: ConstructorParameters<typeof TraceMap>[0] };
    return { code: result.code, map: new TraceMap(result.map) };
  } catch (error) {
    throw syntaxError(error, text, filename);
  }
}
