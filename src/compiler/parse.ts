// From the user's file to a tree of the JavaScript that Node 20 runs.
import type * as Babel from '@babel/core';
import type * as acorn from 'acorn';
import { linkParents, type Node } from './ast.ts';
import { originalPositionFor, parseModule, require, TraceMap, tokTypes } from './libraries.ts';

export interface Parsed {
  text: string;
  program: acorn.Program;
  /** Parents first. */
  nodes: Node[];
  /** The offset after each `=>`, in order. */
  arrowEnds: number[];
  /** The names of the file's TypeScript enums. */
  enums: Set<string>;
  /** The line (from 1) and column of the user's file that an offset of `text` came from. */
  locate(offset: number): [line: number, column: number];
}

export function parse(text: string, filename: string): Parsed {
  const enums = new Set<string>();
  const typed = /\.[cm]?ts$/.test(filename);
  if (!typed) {
    const parsed = parseJavaScript(text, filename, enums);
    if (!parsed.nodes.some((node) => node.type === 'VariableDeclaration' && node.kind.endsWith('using'))) return parsed;
  }
  const { code, map } = lowerSyntax(text, filename, typed, enums);
  const parsed = parseJavaScript(code, filename, enums);
  return {
    ...parsed,
    locate(offset) {
      const [line, column] = parsed.locate(offset);
      const original = originalPositionFor(map, { line, column });
      return original.line === null ? [line, column] : [original.line, original.column];
    },
  };
}

function parseJavaScript(text: string, filename: string, enums: Set<string>): Parsed {
  const arrowEnds: number[] = [];
  let program: acorn.Program;
  try {
    program = parseModule(text, {
      ecmaVersion: 'latest',
      sourceType: 'module',
      ranges: true,
      onToken: (token) => token.type === tokTypes.arrow && arrowEnds.push(token.end),
    });
  } catch (error) {
    throw syntaxError(error, text, filename);
  }
  const lineStarts = [0, ...Array.from(text.matchAll(LINE_BREAK), (match) => match.index + match[0].length)];
  const locate = (offset: number): [number, number] => {
    const line = lastAtMost(lineStarts, offset);
    return [line + 1, offset - lineStarts[line]];
  };
  return { text, program, nodes: linkParents(program), arrowEnds, enums, locate };
}

export const LINE_BREAK = /\r\n?|[\n\u2028\u2029]/g;

/** The index of the last of the sorted numbers that does not exceed the limit. */
export function lastAtMost(sorted: number[], limit: number): number {
  let low = 0;
  for (let high = sorted.length - 1; low < high; ) {
    const middle = (low + high + 1) >> 1;
    if (sorted[middle] <= limit) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Removes types and lowers `using`. */
function lowerSyntax(
  text: string,
  filename: string,
  typed: boolean,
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
      babelrc: false,
      configFile: false,
      browserslistConfigFile: false,
      compact: false,
      highlightCode: false,
      retainLines: true,
      sourceMaps: true,
      plugins: [...(typed ? typeScript : []), require('@babel/plugin-transform-explicit-resource-management')],
    }) as { code: string; map: ConstructorParameters<typeof TraceMap>[0] };
    return { code: result.code, map: new TraceMap(result.map) };
  } catch (error) {
    throw syntaxError(error, text, filename);
  }
}

/** Gives both parsers' errors one form: the cause, the file and line, and a code frame. */
function syntaxError(error: unknown, text: string, filename: string): unknown {
  const { loc, message } = error as Error & { loc?: { line: number; column: number } };
  if (!loc) return error;
  const { codeFrameColumns }: typeof import('@babel/code-frame') = require('@babel/code-frame');
  const [firstLine] = message.replace(`${filename}: `, '').split('\n');
  const cause = firstLine.replace(/ \(\d+:\d+\):?$/, '');
  const start = { line: loc.line, column: loc.column + 1 };
  const result = new SyntaxError(
    `${cause}\n    at ${filename}:${start.line}:${start.column}\n\n${codeFrameColumns(text, { start })}\n`,
  );
  result.stack = `SyntaxError: ${result.message}`;
  return result;
}
