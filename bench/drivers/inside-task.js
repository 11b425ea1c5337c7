// Times a program inside a task, where its resumable form runs.
import { go } from 'heddle';
import { timeRounds } from './time-rounds.js';

await timeRounds((run) => go(() => run()));
