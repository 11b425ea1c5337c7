// Draws Heddle's speed beside Go's and Erlang's as an SVG. It has no background, and suits a light page or a dark one.
import { init } from 'echarts';
import { PEERS } from './peers.js';
import { geometricMean } from './statistics.js';

const COLOURS = { go: '#1a9cc7', erlang: '#d9632b' };
const INK = '#7a828c';
const GROUPS = { messages: 'Bound by scheduling and messages', computation: 'Bound by computation' };
const WIDTH = 800;
const ROW_HEIGHT = 27;
const MARGINS = { top: 84, bottom: 30, left: 264, right: 24 };

/** Bars are logarithms, so that a loss is as long as the same gain. */
const formatSpeed = (logarithm) => `${Number((2 ** logarithm).toPrecision(2))}×`;

/** A row for each workload that has a rival, the best first. */
function rowsOf(timings) {
  const rows = timings.map(({ name, figures }) => {
    const speeds = Object.keys(COLOURS).map((rival) => figures[rival] / figures.heddle);
    return { name, speeds, rank: geometricMean(speeds.filter(Number.isFinite)) };
  });
  return rows.filter(({ speeds }) => speeds.some(Number.isFinite)).sort((a, b) => b.rank - a.rank);
}

function barOf(speed) {
  if (!Number.isFinite(speed)) return null;
  return { value: Math.log2(speed), label: { position: speed < 1 ? 'left' : 'right' } };
}

/** Gives nothing if no workload has a figure for Heddle and for a rival. */
export function drawChart(timings) {
  const rows = Object.entries(GROUPS).flatMap(([boundBy, heading]) => {
    const members = rowsOf(timings.filter((timing) => timing.boundBy === boundBy));
    return members.length > 0 ? [{ name: `{heading|${heading}}`, speeds: [] }, ...members] : [];
  });
  if (rows.length === 0) return undefined;
  const height = MARGINS.top + rows.length * ROW_HEIGHT + MARGINS.bottom;
  const chart = init(null, null, { renderer: 'svg', ssr: true, width: WIDTH, height });
  const axis = {
    type: 'value',
    min: ({ min }) => Math.floor(Math.min(min, 0) - 0.3),
    max: ({ max }) => Math.ceil(Math.max(max, 0) + 0.3),
    interval: 1,
    axisLabel: { color: INK, formatter: (power) => (power < 0 ? `1/${2 ** -power}` : `${2 ** power}×`) },
    splitLine: { lineStyle: { color: INK, opacity: 0.2 } },
  };
  chart.setOption({
    animation: false,
    textStyle: { fontFamily: 'sans-serif' },
    title: {
      text: "Heddle's speed, as a multiple of Go's and of Erlang's",
      subtext: 'Left of the line, Heddle is slower. A missing bar means that the peer has no such program.',
      top: 8,
      textStyle: { color: INK, fontSize: 16 },
      subtextStyle: { color: INK },
    },
    legend: { top: 58, itemGap: 24, textStyle: { color: INK } },
    grid: { ...MARGINS, outerBoundsMode: 'none' },
    xAxis: axis,
    yAxis: {
      type: 'category',
      inverse: true,
      data: rows.map(({ name }) => name),
      axisTick: { show: false },
      axisLine: { lineStyle: { color: INK, width: 1.5 } },
      axisLabel: { interval: 0, color: INK, rich: { heading: { fontWeight: 'bold' } } },
    },
    series: Object.entries(COLOURS).map(([rival, color], index) => ({
      type: 'bar',
      name: `Against ${PEERS[rival].title}`,
      color,
      barGap: 0,
      barCategoryGap: 5,
      silent: true,
      label: { show: true, color, fontSize: 10, formatter: ({ value }) => formatSpeed(value) },
      data: rows.map(({ speeds }) => barOf(speeds[index])),
    })),
  });
  const svg = chart.renderToSVGString();
  chart.dispose();
  return svg;
}
