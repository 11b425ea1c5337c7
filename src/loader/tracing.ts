import { createRequire } from 'node:module';
import type { startRecording } from '../trace/recorder.ts';
import type { startTrace } from '../trace/start.ts';

export const loadTracing = (): { startTrace: typeof startTrace; startRecording: typeof startRecording } =>
  createRequire(import.meta.url)('./trace.js');
