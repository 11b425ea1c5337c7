// Times a program outside any task. Runs under `node` and under `heddle run` alike.
import { timeRounds } from './time-rounds.js';

await timeRounds((run) => run());
