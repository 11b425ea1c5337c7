// A real package: a recursive-descent parser on prototype methods, parsing its own source.
import { parse } from 'acorn';
import { readPackageFile } from './support/package-file.js';

const source = readPackageFile('acorn/dist/acorn.mjs');

export function run() {
  let checksum = 0;
  for (const statement of parse(source, { ecmaVersion: 'latest', sourceType: 'module' }).body) {
    checksum += statement.end * statement.type.length;
  }
  return checksum;
}
