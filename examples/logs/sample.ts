// Makes up a log. The same number of lines always gives the same log.
import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { badFile } from './blocks.ts';

const ROUTES = ['/', '/', '/', '/search', '/search', '/product', '/product', '/cart', '/login', '/checkout'];
const LINES_PER_CHUNK = 1000;
const START = Date.UTC(2025, 0, 1);

function* sampleText(lines: number): Generator<string> {
  let seed = 1;
  const randomBelow = (end: number): number => {
    seed = (seed * 48_271) % (2 ** 31 - 1);
    return seed % end;
  };
  for (let line = 0; line < lines; ) {
    let text = '';
    for (const end = Math.min(line + LINES_PER_CHUNK, lines); line < end; line++) {
      const route = ROUTES[randomBelow(ROUTES.length)];
      const status = randomBelow(100) === 0 ? 503 : 200;
      const ms = 1 + randomBelow(40 * route.length) / 4;
      text += `${JSON.stringify({ time: START + 10 * line, user: `u${randomBelow(5000)}`, route, status, ms })}\n`;
    }
    yield text;
  }
}

/** It never overwrites a file. */
export async function writeSample(path: string, lines: number): Promise<void> {
  try {
    await pipeline(sampleText(lines), createGzip({ level: 1 }), createWriteStream(path, { flags: 'wx' }));
  } catch (error) {
    throw badFile(path, error);
  }
}
