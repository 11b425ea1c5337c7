export type Format = 'module' | 'commonjs';

/** All that a file's compiled text depends on, besides its source and its extension. */
export interface CompileOptions {
  /** The default is `module`. */
  format?: Format;
}
