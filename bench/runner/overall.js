// The goals that span workloads. A *timing* is `{ name, boundBy, figures }`, with milliseconds by entrant.
import { costAtMost, speedUpOf } from './goals.js';
import { ONE_THREAD } from './peer-suite.js';
import { PEERS } from './peers.js';
import { geometricMean } from './statistics.js';

const rivalling = (timings, rival) => timings.filter(({ figures }) => 'heddle' in figures && rival in figures);

function meanAgainst(timings, rival, goal) {
  const all = rivalling(timings, rival);
  if (all.length === 0) return [];
  const meanOf = (entrant) => geometricMean(all.map(({ figures }) => figures[entrant]));
  const title = `geometric mean of ${all.length} bound by scheduling and messages`;
  return { title, unit: 'ms', goal, heddle: meanOf('heddle'), against: PEERS[rival].title, baseline: meanOf(rival) };
}

/** A goal for each workload, in one row: it shows the worst, and names all that miss. */
function worstAgainst(timings, rival, kind, goal) {
  const costOf = ({ figures }) => figures.heddle / figures[rival] || Number.POSITIVE_INFINITY;
  const all = rivalling(timings, rival).sort((a, b) => costOf(b) - costOf(a));
  if (all.length === 0) return [];
  const missing = all.filter(({ figures }) => !goal.isMet(goal.compare(figures.heddle, figures[rival])));
  const [{ name, figures }] = all;
  return {
    title: `worst of ${all.length} ${kind}: ${name}`,
    unit: 'ms',
    goal,
    heddle: figures.heddle,
    against: PEERS[rival]?.title ?? rival,
    baseline: figures[rival],
    shortfall: missing.map((timing) => timing.name).join(', '),
  };
}

export function overallComparisons(timings) {
  const messaging = timings.filter(({ boundBy }) => boundBy === 'messages');
  return [
    meanAgainst(messaging, 'go', speedUpOf(3)),
    meanAgainst(messaging, 'erlang', speedUpOf(5)),
    worstAgainst(messaging, 'async', 'bound by scheduling and messages', speedUpOf(1)),
    worstAgainst(timings, ONE_THREAD, 'on all threads', costAtMost(1.1)),
  ].flat();
}
