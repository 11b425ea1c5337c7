// The charts of each thread's load and queue. The sample under the pointer is shown in the place of the latest.
import uPlot from 'uplot';
import type { Crash, Sample, ThreadSample } from '../views.ts';
import { byId } from './dom.ts';
import { compact, percent, threadColour } from './format.ts';
import { showSample } from './processors.ts';

const FONT = '11px system-ui, sans-serif';
/** By the seconds that are shown, the marks of the time axis. */
const AGOS: Record<string, number[]> = {
  30: [30, 20, 10, 0],
  120: [120, 90, 60, 30, 0],
  300: [300, 240, 180, 120, 60, 0],
};
const spanChoice = byId<HTMLSelectElement>('span');

let samples: Sample[] = [];
let crashTimes: number[] = [];
let pointedAt: Sample | undefined;

/** A function, so that each drawing follows the colour scheme. */
const colour = (variable: string) => (): string => getComputedStyle(document.body).getPropertyValue(variable);

function axis(options: uPlot.Axis): uPlot.Axis {
  const grid = { stroke: colour('--line'), width: 1 };
  return { font: FONT, stroke: colour('--quiet'), grid, ticks: { show: false }, ...options };
}

function timeRange(): [number, number] {
  const end = samples.at(-1)?.time ?? Date.now();
  return [end - 1000 * Number(spanChoice.value), end];
}

function markCrashes(plot: uPlot): void {
  const { ctx, bbox } = plot;
  const size = 4 * devicePixelRatio;
  ctx.save();
  ctx.fillStyle = colour('--bad')();
  for (const time of crashTimes) {
    const x = plot.valToPos(time, 'x', true);
    if (x >= bbox.left) ctx.fill(new Path2D(`M${x} ${bbox.top - 1}l${size} ${-2 * size}h${-2 * size}z`));
  }
  ctx.restore();
}

function showPointedSample(): void {
  const sample = pointedAt ?? samples.at(-1);
  if (sample) showSample(sample, pointedAt === undefined);
}

function followPointer({ cursor }: uPlot): void {
  pointedAt = typeof cursor.idx === 'number' ? samples[cursor.idx] : undefined;
  showPointedSample();
}

class Chart {
  readonly #plot: uPlot;
  readonly #read: (thread: ThreadSample) => number;

  constructor(id: string, read: (thread: ThreadSample) => number, options: Omit<uPlot.Options, 'width' | 'series'>) {
    const holder = byId(id);
    const cursor = { y: false, drag: { x: false, y: false }, sync: { key: 'timeline' } };
    const common = { width: holder.clientWidth, ms: 1 as const, series: [{}], legend: { show: false }, cursor };
    this.#plot = new uPlot({ ...common, ...options }, [[]], holder);
    this.#read = read;
    new ResizeObserver(() => this.#plot.setSize({ width: holder.clientWidth, height: options.height })).observe(holder);
  }

  draw(): void {
    const plot = this.#plot;
    const threadCount = 1 + Math.max(...samples.map(({ threads }) => threads.at(-1)?.thread ?? 0), 0);
    for (let thread = plot.series.length - 1; thread < threadCount; thread++)
      plot.addSeries({ stroke: colour(threadColour(thread)), width: 1.5, points: { show: false } });
    const lines = plot.series.slice(1).map(() => samples.map((): number | null => null));
    for (const [index, { threads }] of samples.entries())
      for (const each of threads) lines[each.thread][index] = this.#read(each);
    plot.setData([samples.map(({ time }) => time), ...lines]);
  }
}

/** Its marks count back from the latest sample, so they stand still. */
function timeAxis(size: number): uPlot.Axis {
  const ago = (seconds: number): string =>
    seconds === 0 ? '0 s' : seconds % 60 === 0 ? `−${seconds / 60} min` : `−${seconds} s`;
  const agos = (): number[] => AGOS[spanChoice.value];
  return axis({
    size,
    splits: (_plot, _axis, _start, end) => agos().map((seconds) => end - 1000 * seconds),
    values: () => agos().map((seconds) => (size > 0 ? ago(seconds) : '')),
  });
}

const charts = [
  new Chart('load-chart', ({ load }) => load, {
    height: 124,
    padding: [12, 14, 8, 0],
    scales: { x: { range: timeRange }, y: { range: [0, 1.02] } },
    axes: [timeAxis(0), axis({ size: 46, splits: [0, 0.5, 1], values: (_plot, shares) => shares.map(percent) })],
    hooks: { draw: [markCrashes], setCursor: [followPointer] },
  }),
  new Chart('queue-chart', ({ queue }) => queue, {
    height: 92,
    padding: [8, 14, 0, 0],
    scales: { x: { range: timeRange }, y: { range: (_plot, _least, most) => [0, 2 * Math.ceil((most || 1) / 2)] } },
    axes: [
      timeAxis(24),
      axis({
        size: 46,
        splits: (_plot, _axis, _least, most) => [0, most / 2, most],
        values: (_plot, counts) => counts.map(compact),
      }),
    ],
  }),
];

function draw(): void {
  for (const chart of charts) chart.draw();
}

spanChoice.addEventListener('change', draw);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', draw);

export function showTimeline(latest: Sample[], crashes: Crash[]): void {
  samples = latest;
  crashTimes = crashes.map(({ time }) => time);
  draw();
  showPointedSample();
}
