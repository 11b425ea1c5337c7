import { readFileSync } from 'node:fs';

/** A file of an installed package, as real input that the lock file keeps the same on every machine. */
export const readPackageFile = (path) =>
  readFileSync(new URL(`../../../node_modules/${path}`, import.meta.url), 'utf8');
