// What the plugin, in Vitest's main process, and the setup file, beside the tests, agree on.
import { PREFIX } from '../abi/image.ts';

/** The global function that each compiled module calls first, with its `import.meta` and its `Resolutions`. */
export const PREPARE = `${PREFIX}prepare`;

/** For each specifier that a module imports: where Vite finds it, and whether that file is one to compile. */
export type Resolutions = Record<string, [url: string, isCompiled: boolean]>;

/** Ends the name of a twin script. Vitest takes coverage only of what has a file's URL. */
export const TWINS = '?heddle-twins';
