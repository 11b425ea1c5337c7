import './runtime.ts';

export * from './api.ts';
export { type ParallelOptions, parallelMap, parallelStream } from './library/parallel.ts';
