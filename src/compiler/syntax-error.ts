import { require } from './libraries.ts';

/** Gives both parsers' errors one form: the cause, the file and line, and a code frame. */
export function syntaxError(error: unknown, text: string, filename: string): unknown {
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
