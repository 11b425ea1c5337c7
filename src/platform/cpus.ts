import { usableCpus } from './quota.ts';
import { MAX_THREADS, settings } from './settings.ts';

export function processorCount(): number {
  settings.threads ||= Math.min(usableCpus(), MAX_THREADS - 1);
  return settings.threads;
}
