// Generated text carries its origins inline, as marks, so that the other phases can work with plain strings.
import type { SourceMapSegment } from '@jridgewell/sourcemap-codec';
import { encode } from './libraries.ts';
import { LINE_BREAK, type Parsed } from './parse.ts';

const MARK = '\0';

/** Says that what follows came from this offset of the parsed text. */
export const mark = (offset: number): string => `${MARK}${offset}${MARK}`;

/** The file's own text. An empty mark stands for the character that marks are made of. */
export const verbatim = (text: string): string => (text.includes(MARK) ? text.replaceAll(MARK, MARK + MARK) : text);

/** Takes the marks out, and makes source-map `mappings` of them. */
export function resolveMarks(marked: string, locate: Parsed['locate']): { text: string; mappings: string } {
  const parts = marked.split(MARK);
  const lines: SourceMapSegment[][] = [[]];
  let text = '';
  let column = 0;
  for (let i = 0; i < parts.length; i += 2) {
    const isEscape = parts[i - 1] === '';
    const part = isEscape ? MARK + parts[i] : parts[i];
    if (part === '') continue;
    if (i > 0 && !isEscape) {
      const [sourceLine, sourceColumn] = locate(Number(parts[i - 1]));
      const segments = lines[lines.length - 1];
      const last = segments.at(-1);
      // A debugger would stop at both.
      const isRepeat = last?.[2] === sourceLine - 1 && last[3] === sourceColumn;
      if (!isRepeat) segments.push([column, 0, sourceLine - 1, sourceColumn]);
    }
    text += part;
    column += part.length;
    LINE_BREAK.lastIndex = 0;
    while (LINE_BREAK.test(part)) {
      lines.push([]);
      column = part.length - LINE_BREAK.lastIndex;
    }
  }
  return { text, mappings: encode(lines) };
}
