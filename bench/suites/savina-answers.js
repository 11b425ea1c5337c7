// What the Savina workloads must compute, with no actors.
import { times, total } from '../peers/harness.js';
import { share } from '../peers/kernels.js';
import { BIG_ACTORS, curve, edgeLength, LIST_CLIENTS, nextRandom, transferOf } from '../peers/savina-kernels.js';

/** The numbers that follow the seed. */
function draws(seed, count) {
  let last = seed;
  return times(count, () => {
    last = nextRandom(last);
    return last;
  });
}

/** The sum of each balance times its account's number. */
export const bankingChecksum = (n) =>
  total([1, ...draws(1, n - 1)].map(transferOf).map(({ source, target, amount }) => (target - source) * amount));

/** The sum of the numbers of the actors that answered. */
export const bigChecksum = (n) =>
  total(times(BIG_ACTORS, (id) => total(draws(id, share(n, BIG_ACTORS, id)).map((seed) => seed % BIG_ACTORS))));

/** A client looks only for what it has added, and so always finds it. */
export function sortedListChecksum(n) {
  const values = times(LIST_CLIENTS, (id) => draws(id, Math.ceil(share(n, LIST_CLIENTS, id) / 10))).flat();
  return n - values.length + total(values.sort((a, b) => a - b).map((value, index) => value * (index + 1)));
}

export function queenSolutions(size) {
  const all = 2 ** size - 1;
  function count(columns, rising, falling) {
    let solutions = columns === all ? 1 : 0;
    for (let free = all & ~(columns | rising | falling); free !== 0; free &= free - 1) {
      const bit = free & -free;
      solutions += count(columns | bit, (rising | bit) << 1, (falling | bit) >> 1);
    }
    return solutions;
  }
  return count(0, 0, 0);
}

/** In millionths, by Simpson's rule. */
export function areaUnderCurve() {
  const pieces = 100_000;
  const width = 4 / pieces;
  const areaFrom = (x) => ((curve(x) + 4 * curve(x + width / 2) + curve(x + width)) * width) / 6;
  return Math.round(total(times(pieces, (i) => areaFrom(1 + i * width))) * 1e6);
}

/** By Dijkstra's algorithm, from each node. */
export function sumOfShortestPaths(nodes) {
  const edges = times(nodes, (from) => times(nodes, (to) => edgeLength(from, to)));
  function sumFrom(firstEdges) {
    const distances = [...firstEdges];
    for (const open = times(nodes, (node) => node); open.length > 0; ) {
      const nearest = open.reduce((best, node) => (distances[node] < distances[best] ? node : best));
      open.splice(open.indexOf(nearest), 1);
      for (const node of open) distances[node] = Math.min(distances[node], distances[nearest] + edges[nearest][node]);
    }
    return total(distances);
  }
  return total(edges.map(sumFrom));
}
