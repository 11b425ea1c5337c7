// Node's permission model.

export const mayUseInspector = (): boolean =>
  process.features.inspector && (process.permission === undefined || process.permission.has('inspector'));

const TAKES_PATH = ['--allow-fs-read', '--allow-fs-write'];

/** The program's flags for it, without which a worker would be free of it. `--allow-natives-syntax` is V8's. */
export const permissionFlags = (): string[] =>
  process.execArgv.filter(
    (flag, index, flags) =>
      /^--((experimental-)?permission$|allow-(?!natives))/.test(flag) || TAKES_PATH.includes(flags[index - 1]),
  );

export const mayStartWorkers = (): boolean => process.permission === undefined || process.permission.has('worker');
