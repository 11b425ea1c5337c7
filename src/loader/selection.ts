// Which files Heddle compiles.
import { dirname, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

const OWN_FOLDER = dirname(fileURLToPath(import.meta.url)) + sep;
const chosenPackages = process.env.HEDDLE_COMPILE?.split(',').map((name) => name.trim()) ?? [];

/** It is the program's own, or in a package that is to be compiled. */
export function isProgramFile(path: string): boolean {
  const inPackage = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)\//.exec(path.replaceAll(sep, '/'))?.[1];
  return !path.startsWith(OWN_FOLDER) && (inPackage === undefined || chosenPackages.includes(inPackage));
}
