// Actor workloads after the Savina suite. Each actor is a process in Heddle and Erlang, and a goroutine in Go.
import { BLOCKS } from '../peers/savina-kernels.js';
import { peerSuite } from '../runner/peer-suite.js';
import { sumBelow } from './answers.js';
import {
  areaUnderCurve,
  bankingChecksum,
  bigChecksum,
  queenSolutions,
  sortedListChecksum,
  sumOfShortestPaths,
} from './savina-answers.js';

const WORKLOADS = {
  banking: { size: 5e5, smallSize: 10_007, answer: bankingChecksum },
  philosophers: { size: 5e5, smallSize: 5003 },
  big: { size: 2e6, smallSize: 20_011, answer: bigChecksum },
  chameneos: { size: 1e6, smallSize: 10_007, answer: (n) => 2 * n },
  counting: { size: 4e6, smallSize: 20_011, answer: sumBelow },
  throughput: { size: 4e6, smallSize: 20_011, answer: sumBelow },
  'bounded-buffer': { size: 1e6, smallSize: 10_007, answer: sumBelow },
  'sorted-list': { size: 6e4, smallSize: 2003, answer: sortedListChecksum, boundBy: 'computation' },
  queens: { size: 13, smallSize: 8, warmUpSize: (n) => n - 2, answer: queenSolutions, boundBy: 'computation' },
  trapezoid: { size: 1e7, smallSize: 200_003, answer: areaUnderCurve, boundBy: 'computation' },
  'shortest-paths': {
    size: 100 * BLOCKS,
    smallSize: 10 * BLOCKS,
    warmUpSize: (n) => n / 2,
    answer: sumOfShortestPaths,
    boundBy: 'computation',
  },
};

export const savinaSuite = peerSuite('Savina workloads', WORKLOADS, () => ({
  entrants: { heddle: { program: 'heddle-savina.ts' }, go: {}, erlang: {}, async: { program: 'async-savina.js' } },
  boundBy: 'messages',
  goals: {},
}));
