// The benchmark's command line.
import { parseArgs } from 'node:util';
import { buildPath, projectPath } from './paths.js';

const CHART = 'benchmarks.svg';

const usage = ({ workloads, peers }) => `Usage: npm run bench -- [options]

  --workloads=a,b  ${workloads.join(', ')}
  --peers=a,b      ${peers.join(', ')}
  --runs=N         Runs of each, interleaved; the tables give medians (default 3)
  --threads=N      Threads for Heddle, Go, Erlang and Piscina (default: each one's own)
  --small          Small sizes, to check results quickly; the figures mean little
  --chart=FILE     Where the chart goes (default: docs/benchmarks.svg, or with any option above bench/build/)`;

function parseNames(flag, text, known) {
  const names = text?.split(',') ?? known;
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`Unknown name "${unknown}" in --${flag}`);
  return known.filter((name) => names.includes(name));
}

function parseCount(flag, text) {
  if (text === undefined) return undefined;
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${flag} must be a whole number above 0, not "${text}"`);
  return Number(text);
}

/** `known` holds the names of all workloads and peers. Exits with a message on a bad argument. */
export function parseOptions(known) {
  try {
    const { values } = parseArgs({
      options: {
        workloads: { type: 'string' },
        peers: { type: 'string' },
        runs: { type: 'string' },
        threads: { type: 'string' },
        small: { type: 'boolean' },
        chart: { type: 'string' },
        help: { type: 'boolean' },
      },
    });
    if (values.help) {
      console.log(usage(known));
      process.exit(0);
    }
    return {
      workloads: parseNames('workloads', values.workloads, known.workloads),
      peers: parseNames('peers', values.peers, known.peers),
      runs: parseCount('runs', values.runs) ?? 3,
      threads: parseCount('threads', values.threads),
      small: values.small,
      chart: values.chart ?? (Object.keys(values).length === 0 ? projectPath('docs', CHART) : buildPath(CHART)),
    };
  } catch (error) {
    console.error(`${error.message}\n\n${usage(known)}`);
    process.exit(2);
  }
}
