export type Format = 'module' | 'commonjs';

/** The options of a tsconfig that change what a file means. */
export interface SyntaxOptions {
  emitDecoratorMetadata?: boolean;
  experimentalDecorators?: boolean;
  jsx?: string;
  jsxFactory?: string;
  jsxFragmentFactory?: string;
  jsxImportSource?: string;
  /** Only for `emitDecoratorMetadata`. */
  strictNullChecks?: boolean;
  /** The default is true. */
  useDefineForClassFields?: boolean;
  verbatimModuleSyntax?: boolean;
}

/** All that a file's compiled text depends on, besides its source and its extension. */
export interface CompileOptions {
  /** The default is `module`. */
  format?: Format;
  syntax?: SyntaxOptions;
}
