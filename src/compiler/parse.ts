// From the user's file to a tree of the JavaScript that Node 20 runs.
import type * as acorn from 'acorn';
import { linkParents, type Node } from './ast.ts';
import { originalPositionFor, parseModule, tokTypes } from './libraries.ts';
import { lowerSyntax, needsLowering } from './lowering.ts';
import type { CompileOptions, Format } from './options.ts';
import { hasStrictDirective } from './sloppy.ts';
import { syntaxError } from './syntax-error.ts';

export interface Parsed {
  text: string;
  program: acorn.Program;
  isCommonJs: boolean;
  /** Its top level is not strict code. */
  isSloppy: boolean;
  /** Parents first. */
  nodes: Node[];
  /** The offset after each `=>`, in order. */
  arrowEnds: number[];
  /** The names of the file's TypeScript enums. */
  enums: Set<string>;
  /** The line (from 1) and column of the user's file that an offset of `text` came from. */
  locate(offset: number): [line: number, column: number];
}

export function parse(text: string, filename: string, options: CompileOptions): Parsed {
  const enums = new Set<string>();
  if (!needsLowering(filename)) {
    const parsed = parseEither(text, filename, options, enums);
    if (!parsed.nodes.some((node) => node.type === 'VariableDeclaration' && node.kind.endsWith('using'))) return parsed;
  }
  const { code, map } = lowerSyntax(text, filename, options, enums);
  const parsed = parseEither(code, filename, options, enums);
  return {
    ...parsed,
    locate(offset) {
      const [line, column] = parsed.locate(offset);
      const original = originalPositionFor(map, { line, column });
      return original.line === null ? [line, column] : [original.line, original.column];
    },
  };
}

/** As under Node, a file that only parses as an ES module is one, unless its extension says otherwise. */
function parseEither(
  text: string,
  filename: string,
  { format = 'module' }: CompileOptions,
  enums: Set<string>,
): Parsed {
  const formats: Format[] = format === 'commonjs' && !/\.c[jt]s$/.test(filename) ? [format, 'module'] : [format];
  let furthest: { pos: number } | undefined;
  for (const each of formats) {
    try {
      return parseJavaScript(text, each, enums);
    } catch (error) {
      const failure = error as { pos: number };
      if (!furthest || failure.pos > furthest.pos) furthest = failure;
    }
  }
  throw syntaxError(furthest, text, filename);
}

function parseJavaScript(text: string, format: Format, enums: Set<string>): Parsed {
  const arrowEnds: number[] = [];
  const program = parseModule(text, {
    ecmaVersion: 'latest',
    sourceType: format,
    ranges: true,
    onToken: (token) => token.type === tokTypes.arrow && arrowEnds.push(token.end),
  });
  const isCommonJs = format === 'commonjs';
  const isSloppy = isCommonJs && !hasStrictDirective(program);
  const lineStarts = [0, ...Array.from(text.matchAll(LINE_BREAK), (match) => match.index + match[0].length)];
  const locate = (offset: number): [number, number] => {
    const line = lastAtMost(lineStarts, offset);
    return [line + 1, offset - lineStarts[line]];
  };
  return { text, program, isCommonJs, isSloppy, nodes: linkParents(program), arrowEnds, enums, locate };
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
