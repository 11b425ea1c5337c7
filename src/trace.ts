// The entry point of what only a program with `--trace` loads.
export { startRecording } from './trace/recorder.ts';
export { startTrace } from './trace/start.ts';
