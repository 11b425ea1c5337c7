// Sums up requests by route. Ordinary code: it knows nothing of Heddle.
import { MAX_LINE_BYTES } from './blocks.ts';

interface Totals {
  requests: number;
  errors: number;
  ms: number;
  maxMs: number;
}

/** Routes past the first so many are summed as one, so that a log of unique URLs cannot fill memory. */
const MAX_ROUTES = 10_000;
const MAX_ROUTE_LENGTH = 200;
const OTHERS = '(others)';
const SHOWN_ROUTES = 10;

export class Digest {
  lines = 0;
  readonly routes = new Map<string, Totals>();

  add(route: string, more: Totals): void {
    const totals = this.routes.get(route);
    if (totals === undefined) {
      this.routes.set(route, more);
      return;
    }
    totals.requests += more.requests;
    totals.errors += more.errors;
    totals.ms += more.ms;
    totals.maxMs = Math.max(totals.maxMs, more.maxMs);
  }

  merge(other: Digest): void {
    this.lines += other.lines;
    for (const [route, totals] of other.routes)
      this.add(this.routes.size < MAX_ROUTES || this.routes.has(route) ? route : OTHERS, totals);
  }

  toString(): string {
    const routes = [...this.routes].sort(([a, x], [b, y]) => y.requests - x.requests || (a < b ? -1 : 1));
    const sum = (field: keyof Totals) => routes.reduce((total, [, totals]) => total + totals[field], 0);
    const row = (cells: unknown[], route: string) =>
      `${cells.map((cell) => `${cell}`.padStart(10)).join('')}  ${route}`;
    return [
      `${sum('requests')} requests, ${sum('errors')} server errors`,
      row(['requests', 'errors', 'mean ms', 'max ms'], 'route'),
      ...routes
        .slice(0, SHOWN_ROUTES)
        .map(([route, { requests, errors, ms, maxMs }]) =>
          row([requests, errors, (ms / requests).toFixed(1), maxMs.toFixed(1)], route),
        ),
    ].join('\n');
  }
}

/** It stops at the first bad line, which is then the last that the digest has counted. Blank lines are skipped. */
export function digestBlock(block: Buffer): { digest: Digest; problem?: string } {
  const digest = new Digest();
  const lines = block.toString().split('\n');
  if (lines.at(-1) === '') lines.pop();
  for (const line of lines) {
    digest.lines++;
    const problem = addLine(digest, line);
    if (problem) return { digest, problem };
  }
  return { digest };
}

/** Returns what is wrong with it, if anything. */
function addLine(digest: Digest, line: string): string | undefined {
  // A character has at most three bytes, so most lines need no counting.
  if (3 * line.length > MAX_LINE_BYTES && Buffer.byteLength(line) > MAX_LINE_BYTES)
    return `the line is longer than ${MAX_LINE_BYTES} bytes`;
  if (line.trim() === '') return undefined;
  let request: Record<string, unknown> | null;
  try {
    request = JSON.parse(line);
  } catch {
    return `the line is not JSON: ${JSON.stringify(line.slice(0, 60))}`;
  }
  const { route, status, ms } = request ?? {};
  if (typeof route !== 'string' || typeof status !== 'number' || typeof ms !== 'number')
    return 'the line needs a string "route", and numbers "status" and "ms"';
  digest.add(route.slice(0, MAX_ROUTE_LENGTH), { requests: 1, errors: status >= 500 ? 1 : 0, ms, maxMs: ms });
  return undefined;
}
