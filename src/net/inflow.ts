// The bytes that have come through a socket and have not been read, as chunks or as lines.
import { Deque } from '../scheduler/deque.ts';

const LINE_FEED = 10;
const RETURN = 13;
const EMPTY = Buffer.alloc(0);

const textOf = (bytes: Buffer, start: number, end: number): string =>
  bytes.toString('utf8', start, end > start && bytes[end - 1] === RETURN ? end - 1 : end);

export class Inflow {
  /** The bytes that have not been looked at. */
  size = 0;
  /** Those of an unfinished line, which come before them. */
  begun = 0;
  #line = EMPTY;
  #chunk: Buffer | undefined;
  #offset = 0;
  #later: Deque<Buffer> | undefined;

  add(chunk: Buffer): void {
    this.size += chunk.length;
    if (this.#chunk === undefined) this.#chunk = chunk;
    else {
      this.#later ??= new Deque();
      this.#later.push(chunk);
    }
  }

  takeChunk(): Buffer | undefined {
    if (this.begun > 0) return this.#takeBegun();
    const chunk = this.#chunk;
    if (chunk === undefined) return undefined;
    const rest = this.#offset === 0 ? chunk : chunk.subarray(this.#offset);
    this.#advanceTo(chunk.length);
    return rest;
  }

  /** Nothing, if no line is whole yet. A line that is too long stays where it is. */
  takeLine(maxLength: number, isLast: boolean): string | undefined {
    for (let chunk = this.#chunk; chunk !== undefined; chunk = this.#chunk) {
      const start = this.#offset;
      const found = chunk.indexOf(LINE_FEED, start);
      const end = found < 0 ? chunk.length : found;
      const last = end > start ? chunk[end - 1] : this.#line[this.begun - 1];
      if (this.begun + end - start - (last === RETURN ? 1 : 0) > maxLength)
        throw new RangeError(`A line is longer than ${maxLength} bytes. The option "maxLine" sets that limit`);
      this.#advanceTo(found < 0 ? end : end + 1);
      if (found >= 0 && this.begun === 0) return textOf(chunk, start, end);
      this.#extendLine(chunk, start, end);
      if (found >= 0) return this.#takeBegunLine();
    }
    return isLast && this.begun > 0 ? this.#takeBegunLine() : undefined;
  }

  #advanceTo(offset: number): void {
    this.size -= offset - this.#offset;
    this.#offset = offset;
    if (offset < (this.#chunk as Buffer).length) return;
    this.#chunk = this.#later?.shift();
    this.#offset = 0;
  }

  /** It copies, so that a line which comes a byte at a time costs no more than its length. */
  #extendLine(chunk: Buffer, start: number, end: number): void {
    const length = this.begun + end - start;
    if (length > this.#line.length) {
      const larger = Buffer.alloc(Math.max(length, 2 * this.#line.length));
      this.#line.copy(larger, 0, 0, this.begun);
      this.#line = larger;
    }
    this.begun += chunk.copy(this.#line, this.begun, start, end);
  }

  #takeBegun(): Buffer {
    const bytes = this.#line.subarray(0, this.begun);
    this.#line = EMPTY;
    this.begun = 0;
    return bytes;
  }

  #takeBegunLine(): string {
    const bytes = this.#takeBegun();
    return textOf(bytes, 0, bytes.length);
  }
}
