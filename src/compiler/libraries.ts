// The compiler's packages. They are required, because an `import` would pass through the loader's hooks: for a package
// that the user has asked to compile, those would wait for the compiler, and the compiler for them.
import { createRequire } from 'node:module';

export const require = createRequire(import.meta.url);

export const { parse: parseModule, tokTypes }: typeof import('acorn') = require('acorn');
export const { analyze }: typeof import('eslint-scope') = require('eslint-scope');
export const { KEYS }: typeof import('eslint-visitor-keys') = require('eslint-visitor-keys');
export const { encode }: typeof import('@jridgewell/sourcemap-codec') = require('@jridgewell/sourcemap-codec');
export const {
  originalPositionFor,
  TraceMap,
}: typeof import('@jridgewell/trace-mapping') = require('@jridgewell/trace-mapping');
