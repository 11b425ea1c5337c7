// How often each place of a source file has run. V8 counts in compiled scripts, where one place may be many times over:
// in the plain form, in a twin, in the function that resumes the twin, and in the factories of closures.
import type { Profiler } from 'node:inspector';
import { decode } from '@jridgewell/sourcemap-codec';
import { type Position, toPosition } from '../abi/image.ts';

export interface CountedScript {
  text: string;
  mappings: string;
  functions: Profiler.FunctionCoverage[];
  /** The length of what the script had before `text`. */
  prefix?: number;
  hasTwins?: boolean;
}

export const lineStartsOf = (text: string): number[] => [
  0,
  ...Array.from(text.matchAll(/\r\n?|[\n\u2028\u2029]/g), (match) => match.index + match[0].length),
];

type Range = Profiler.CoverageRange & { owner: Profiler.FunctionCoverage };

/** The function that it returns gives the ranges around an offset, outermost first. Offsets must not decrease. */
function sweep(functions: Profiler.FunctionCoverage[]): (offset: number) => Range[] {
  const ranges = functions.flatMap((owner) => owner.ranges.map((range) => ({ ...range, owner })));
  ranges.sort((a, b) => a.startOffset - b.startOffset || b.endOffset - a.endOffset);
  let open: Range[] = [];
  let next = 0;
  return (offset) => {
    while (next < ranges.length && ranges[next].startOffset <= offset) open.push(ranges[next++]);
    open = open.filter(({ endOffset }) => offset < endOffset);
    return open;
  };
}

export class Tally {
  readonly #counts = new Map<Position, number>();
  readonly #places: Position[];

  constructor(scripts: CountedScript[]) {
    for (const script of scripts) this.#add(script);
    this.#places = [...this.#counts.keys()].sort((a, b) => a - b);
  }

  #add({ text, mappings, functions, prefix = 0, hasTwins }: CountedScript): void {
    const lineStarts = lineStartsOf(text);
    const rangesAt = sweep(functions);
    /** Only a place's first appearance in each function counts. */
    const seen = new Map<object | undefined, Set<Position>>();
    for (const [line, segments] of decode(mappings).entries()) {
      for (const [column, , sourceLine, sourceColumn] of segments) {
        if (sourceLine === undefined) continue;
        const place = toPosition(sourceLine + 1, sourceColumn as number);
        const offset = prefix + lineStarts[line] + column;
        const around = rangesAt(offset);
        // A function's start stands for making it, not for calling it. Twins are all made at once.
        const range = around.findLast(({ owner }, depth) => depth === 0 || owner.ranges[0].startOffset < offset);
        if (hasTwins && range !== around.at(-1)) continue;
        const places = seen.get(range?.owner) ?? new Set();
        if (places.has(place)) continue;
        seen.set(range?.owner, places.add(place));
        this.#counts.set(place, (this.#counts.get(place) ?? 0) + (range?.count ?? 0));
      }
    }
  }

  /** How often the code between the two has been entered. */
  count(start: Position, end: Position): number {
    const places = this.#places;
    let index = 0;
    for (let high = places.length; index < high; ) {
      const middle = (index + high) >> 1;
      if (places[middle] < start) index = middle + 1;
      else high = middle;
    }
    // Not every form has every place. If any part has run, so has the start.
    for (; places[index] < end; index++) {
      const count = this.#counts.get(places[index]);
      if (count) return count;
    }
    return 0;
  }
}
