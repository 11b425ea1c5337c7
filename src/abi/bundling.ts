/** Its threads and its compiler load Heddle's own files, which a bundle does not have. */
export const BUNDLED =
  'Heddle cannot be part of a bundle. Keep it external, as with `esbuild --packages=external` or `--external:heddle`, and run the bundle with `heddle run`';
