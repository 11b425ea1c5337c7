// What a bad neighbour does, and how a server is timed beside it.
import { execSync } from 'node:child_process';
import { now } from './kernels.js';

/** In milliseconds. */
const NEIGHBOUR_STARTS_AT = 200;
export const STUCK_FOR = 100;

export const echo = (value) => value;
export const stickInRegex = () => /^(a+)+$/.test(`${'a'.repeat(50)}b`);
export const blockInExec = () => void execSync('sleep 1');

export function hoardAndCrash() {
  const list = [];
  for (let i = 0; i < 100_000_000; i++) list.push(i);
  throw new RangeError(`${list.length} numbers`);
}

/** Calls once a millisecond, and notes how long each call took. The warm-up, which is short, has no neighbour. */
export async function timeCalls({ call, sleep, startNeighbour }, ms, figures) {
  const start = now();
  let neighbour = ms > 1000 ? startNeighbour : undefined;
  figures.callMs = [];
  while (now() < start + ms) {
    if (now() > start + NEIGHBOUR_STARTS_AT) {
      neighbour?.();
      neighbour = undefined;
    }
    const before = now();
    await call();
    figures.callMs.push(now() - before);
    await sleep(1);
  }
  return ms;
}
