// A suite of workloads that peers run by the protocol of ../peers/harness.js.
//
// A workload has `size` and `smallSize`, and:
// - `entrants`: who runs it, by key. Each names its `peer` (by default the key), and may name another `workload` of
//   that peer's, or another `program`.
// - `goals`: by the key of the entrant that Heddle is compared with. Each makes a row of the Goals table.
// - `boundBy`: `messages` (or scheduling), `computation` or `copying`, if its figure is the time that its work takes.
//   Heddle then also runs it on one thread, and it counts towards the goals of overall.js.
import { formatFigure } from './markdown.js';
import { measure, medians } from './measure.js';
import { PEERS } from './peers.js';

/** As a key of `goals`: whichever rival did best. */
export const FASTEST = 'fastest peer';
export const ONE_THREAD = 'Heddle, 1 thread';

const DEFAULTS = { unit: 'ms', answer: (n) => n, warmUpSize: (n) => Math.floor(n / 10) };

function fastestPeer(figures) {
  const rivals = Object.keys(figures).filter(
    (name) => name !== 'heddle' && name !== ONE_THREAD && !Number.isNaN(figures[name]),
  );
  return rivals.sort((a, b) => figures[a] - figures[b])[0];
}

function entrantsOf({ entrants, boundBy }, { threads }) {
  if (boundBy === undefined || threads === 1) return entrants;
  return { ...entrants, [ONE_THREAD]: { ...entrants.heddle, peer: 'heddle', threads: 1 } };
}

function commandsFor(name, { entrants, warmUpSize }, size, settings) {
  const commands = Object.entries(entrants).flatMap(([key, entrant]) => {
    const { peer = key, workload = name, program, threads = settings.threads } = entrant;
    const ready = settings.peers.find((candidate) => candidate.name === peer);
    return ready ? [[key, ready.command([workload, String(warmUpSize(size)), String(size)], threads, program)]] : [];
  });
  return Object.fromEntries(commands);
}

function runWorkload(name, workload, settings) {
  const { title = name, unit, boundBy } = workload;
  const size = settings.small ? workload.smallSize : workload.size;
  const commands = commandsFor(name, { ...workload, entrants: entrantsOf(workload, settings) }, size, settings);

  const samples = measure(name, commands, { runs: settings.runs, expected: workload.answer(size) });
  const figures = medians(samples, workload.figureOf);
  const shortfallOf = (peer) =>
    samples
      .get(peer)
      ?.map((sample) => workload.shortfallOf?.(sample))
      .find(Boolean);
  const cell = (peer) => formatFigure(figures[peer], unit) + (shortfallOf(peer) ? ` (${shortfallOf(peer)})` : '');
  return {
    timing: { name, boundBy, figures },
    rowFor: (peers) => [name, size.toLocaleString('en'), ...peers.map((peer) => cell(peer.name))],
    comparisons: Object.entries(workload.goals).map(([against, goal]) => {
      const rival = against === FASTEST ? fastestPeer(figures) : against;
      return {
        title,
        unit,
        goal,
        heddle: figures.heddle,
        against: PEERS[rival]?.title ?? against,
        baseline: figures[rival],
        shortfall: shortfallOf('heddle'),
      };
    }),
  };
}

/** `defaultsOf` gives, for a workload's name, what the workloads of this suite have in common. */
export function peerSuite(heading, workloads, defaultsOf) {
  const describe = (name) => ({ ...DEFAULTS, ...defaultsOf(name), ...workloads[name] });
  return {
    workloads: Object.keys(workloads),
    run(names, settings) {
      const results = names.map((name) => runWorkload(name, describe(name), settings));
      const peers = settings.peers.filter((peer) => names.some((name) => peer.name in describe(name).entrants));
      const timings = results.map(({ timing }) => timing).filter(({ boundBy }) => boundBy !== undefined);
      if (timings.some(({ figures }) => ONE_THREAD in figures))
        peers.splice(1, 0, { name: ONE_THREAD, title: ONE_THREAD });
      return {
        timings,
        comparisons: results.flatMap(({ comparisons }) => comparisons),
        table: {
          heading,
          columns: ['Workload', 'Size', ...peers.map((peer) => peer.title)],
          rows: results.map(({ rowFor }) => rowFor(peers)),
        },
      };
    },
  };
}
