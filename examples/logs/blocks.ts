// Reads a gzipped file as blocks of whole lines.
import { createReadStream, statSync } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { Progress } from './progress.ts';

/** The user's mistake, to be shown without a stack. */
export class BadInput extends Error {}

export const MAX_LINE_BYTES = 2 ** 20;
const BLOCK_BYTES = 2 ** 18;
const NEWLINE = 0x0a;

const PROBLEMS: Record<string, string> = {
  ENOENT: 'no such file or directory',
  EACCES: 'permission denied',
  EEXIST: 'the file exists already',
  EISDIR: 'it is a directory',
  Z_BUF_ERROR: 'the gzip data is truncated',
  Z_DATA_ERROR: 'it is not gzip data, or it is corrupt',
};

export function badFile(path: string, error: unknown): BadInput {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return new BadInput(`${path}: ${PROBLEMS[code] ?? message}`);
}

export function sizeOf(path: string): number {
  try {
    return statSync(path).size;
  } catch (error) {
    throw badFile(path, error);
  }
}

/** A line past the limit ends the last block, cut short, so that an endless one is never held whole. */
export async function* blocksOf(path: string, progress: Progress): AsyncGenerator<Buffer> {
  const file = createReadStream(path).on('data', (chunk) => progress.advance(chunk.length));
  // The loop below gets any error, so the callback has nothing to do.
  const chunks: AsyncIterable<Buffer> = pipeline(file, createGunzip({ chunkSize: BLOCK_BYTES }), () => {});
  let rest = Buffer.alloc(0);
  try {
    for await (const chunk of chunks) {
      const bytes = Buffer.concat([rest, chunk]);
      const end = bytes.lastIndexOf(NEWLINE) + 1;
      if (end > 0) yield bytes.subarray(0, end);
      rest = bytes.subarray(end);
      if (rest.length > MAX_LINE_BYTES) break;
    }
  } catch (error) {
    throw badFile(path, error);
  }
  if (rest.length > 0) yield rest;
}
