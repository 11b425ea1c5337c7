// Some error messages quote the code that failed. These put the user's code in place of the compiler's.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type * as Acorn from 'acorn';
import { columnOf, lineOf, type Position, PREFIX } from '../abi/image.ts';

const LINE_BREAK = /\r\n?|[\n\u2028\u2029]/;

/** In order. `@` stands for the prefix. */
const REWRITES = Object.entries({
  "'((?:class|function) [\\w$]+)[^]*@[^]*'$": "'$1'",
  '\\(0 , ([^()]*@[^()]*)\\)': '$1',
  '@module\\.initialised\\(\\.\\.\\.\\)': '(intermediate value)',
  '@slots\\.@meta(\\w*)': 'import.meta.$1',
  '@(slots|env)\\.': '',
  '@(self|this)\\b': 'this',
  '\\.@v\\b': '',
  '(?<=[\\w$])@(cell|\\d+)\\b': '',
  '(?<=[\\w$])@': '.',
  '@\\w*': '(intermediate value)',
}).map(([pattern, text]) => [new RegExp(pattern.replaceAll('@', `\\${PREFIX}`), 'g'), text] as const);

/** V8 prints the expression at fault, as in `a.b is not a function`. */
export function restoreNames(error: Error): void {
  if (!(error instanceof TypeError || error instanceof ReferenceError)) return;
  const message = Object.getOwnPropertyDescriptor(error, 'message')?.value;
  if (typeof message !== 'string' || !message.includes(PREFIX)) return;
  Reflect.set(
    error,
    'message',
    REWRITES.reduce((text, [pattern, name]) => text.replace(pattern, name), message),
  );
}

/** Nothing, if the file has gone since it was loaded. */
export function sourceOf(url: string): string {
  try {
    return new TextDecoder().decode(readFileSync(new URL(url)));
  } catch {
    return '';
  }
}

const FALSY = 'The expression evaluated to a falsy value:\n\n';
/** Node quotes no more than this. */
const LONGEST_CALL = 2500;

/** `assert.ok` quotes the file at the compiled code's position. Where that finds no call, it compares with `true`. */
export function restoreAssertion(error: Error, url: string, position: Position): void {
  if (!String(error.name).startsWith('AssertionError')) return;
  const { code, operator, expected, generatedMessage, message } = error as Error & Record<string, unknown>;
  if (code !== 'ERR_ASSERTION' || operator !== '==' || expected !== true) return;
  if (!(generatedMessage || message.startsWith(FALSY))) return;
  const call = callAt(sourceOf(url), position);
  if (call && !/^[^(]*\bequal\s*\(/.test(call)) error.message = `${FALSY}  ${call}\n`;
}

function callAt(source: string, position: Position): string | undefined {
  const lines = source.split(LINE_BREAK).slice(lineOf(position) - 1);
  if (lines.length === 0) return undefined;
  const start = lines[0].slice(0, columnOf(position)).search(/[\w$.]*$/);
  const text = lines.join('\n').slice(start, start + LONGEST_CALL);
  const { tokenizer, tokTypes }: typeof Acorn = createRequire(import.meta.url)('acorn');
  let depth = 0;
  try {
    for (const { type, end } of tokenizer(text, { ecmaVersion: 'latest' })) {
      if (type === tokTypes.parenL) depth++;
      if (type === tokTypes.parenR && --depth === 0)
        return text.slice(0, end).replace(new RegExp(`\n[ \t]{0,${start}}`, 'g'), '\n  ');
    }
  } catch {
    // The text was cut inside a token.
  }
  return undefined;
}

/** Node starts the stack of a failed import with the compiled line, and carets under it. */
export const restoreQuotedLine = (report: string): string =>
  report.replace(/^(file:\S+):(\d+)\n.*\n[ \t^]*\n+/, (_, url, line) => {
    return `${url}:${line}\n${sourceOf(url).split(LINE_BREAK)[line - 1] ?? ''}\n\n`;
  });
