// How numbers and times are written.

const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });

export const whole = (count: number): string => WHOLE.format(count);
export const compact = (count: number): string => COMPACT.format(count);
export const percent = (share: number): string => `${Math.round(100 * share)}%`;
export const clock = (time: number): string => CLOCK.format(time);

export const counted = (count: number, one: string, many = `${one}s`): string =>
  `${whole(count)} ${count === 1 ? one : many}`;

export function duration(ms: number): string {
  if (ms < 1) return `${Math.round(1000 * ms)} µs`;
  if (ms < 1000) return `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const [hours, minutes, seconds] = [ms / 3_600_000, (ms / 60_000) % 60, (ms / 1000) % 60].map(Math.floor);
  return hours === 0 ? `${minutes} min ${seconds} s` : `${hours} h ${minutes} min`;
}

export const within = (folder: string, path: string): string =>
  path.startsWith(folder) ? path.slice(folder.length) : path;

export const threadName = (thread: number): string => (thread === 0 ? 'Main' : `Worker ${thread}`);

const SERIES_COLOURS = 8;
/** The name of a variable of the style sheet. */
export const threadColour = (thread: number): string => `--series-${thread % SERIES_COLOURS}`;
