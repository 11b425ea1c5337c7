// How a place in the user's source is written.
import { fileURLToPath } from 'node:url';
import { columnOf, lineOf, type Position } from '../abi/image.ts';
import type { Caller } from '../scheduler/stack.ts';

export const describePlace = (url: string, position: Position): string =>
  `${fileURLToPath(url)}:${lineOf(position)}:${columnOf(position) + 1}`;

/** As a line of a stack trace. It names a module by its URL, as Node's do. */
export function describeCaller({ name, url, position }: Caller): string {
  const place = `${url}:${lineOf(position)}:${columnOf(position) + 1}`;
  return `\n    at ${name ? `${name} (${place})` : place}`;
}
