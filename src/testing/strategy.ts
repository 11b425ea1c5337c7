// Turns a seed into every choice of one run.
//
// A seed holds 32 random bits, a guess at the run's length, and the most crashes to inject, so it replays by itself.
// Given a length, most runs follow PCT (Burckhardt et al., ASPLOS 2010): each task gets a random priority, the highest
// runs, and at a few random steps the running one drops to the lowest. The others pick evenly at each step.

const BITS = 2 ** 32;
const LENGTHS = 64;
export const MAX_CRASHES = 15;

/** Lengths go up by a factor of √2. 0 stands for none. */
const lengthFrom = (grade: number): number => (grade === 0 ? 0 : Math.ceil(2 ** (grade / 2)));
const gradeOf = (length: number): number => (length === 0 ? 0 : Math.max(Math.ceil(2 * Math.log2(length)), 1));

export const seedFrom = (bits: number, length: number, crashes: number): number =>
  withCrashes((bits >>> 0) + BITS * gradeOf(length), crashes);

export const crashesIn = (seed: number): number => Math.floor(seed / BITS / LENGTHS) % (MAX_CRASHES + 1);

export const withCrashes = (seed: number, crashes: number): number =>
  (seed % (BITS * LENGTHS)) + BITS * LENGTHS * crashes;

/** A SplitMix generator on 32 bits, so that neighbouring seeds have nothing in common. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed | 0;
  }

  bits(): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    const first = Math.imul(this.#state ^ (this.#state >>> 16), 0x21f0aaad);
    const second = Math.imul(first ^ (first >>> 15), 0x735a2d97);
    return second ^ (second >>> 15);
  }

  fraction(): number {
    return (this.bits() >>> 0) / BITS;
  }

  below(limit: number): number {
    return Math.floor(this.fraction() * limit);
  }
}

export interface Ranked {
  priority: number;
}

/** How many times a run's priorities change. Most bugs need no change or one. -1 picks evenly instead. */
const CHANGES = [0, 1, 1, 1, 2, 3, -1, -1];
/** For the crashes of a run whose length is not known. */
const USUAL_LENGTH = 100;
/** After so many steps a run picks evenly, so that a task that polls cannot starve the others. */
export const patienceFor = (length: number): number => 300 + 4 * length;

export class Strategy {
  readonly random: Random;
  /** The steps at which these are due, last first. */
  readonly #changes: number[];
  readonly #crashes: number[];
  readonly #evenFrom: number;
  #lowest = 0;

  constructor(seed: number) {
    const random = new Random((seed % BITS) ^ Math.imul(Math.floor(seed / BITS), 0x85ebca6b));
    const length = lengthFrom(Math.floor(seed / BITS) % LENGTHS);
    const stepsFor = (count: number): number[] =>
      Array.from({ length: count }, () => random.below(length || USUAL_LENGTH)).sort((a, b) => b - a);
    const changes = length === 0 ? -1 : CHANGES[random.below(CHANGES.length)];
    this.#changes = stepsFor(Math.max(changes, 0));
    this.#crashes = stepsFor(crashesIn(seed) === 0 ? 0 : 1 + random.below(crashesIn(seed)));
    this.#evenFrom = changes < 0 ? 0 : patienceFor(length);
    this.random = random;
  }

  newPriority(): number {
    return this.random.fraction();
  }

  demote(actor: Ranked): void {
    actor.priority = --this.#lowest;
  }

  /** The index of the one that takes this step. In a crowd it is the best of a few, so that a step takes constant time. */
  choose(actors: Ranked[], step: number): number {
    if (step >= this.#evenFrom) return this.random.below(actors.length);
    const sample = actors.length > CROWD ? this.random.below(actors.length - CROWD + 1) : 0;
    const best = (): number => highest(actors, sample, Math.min(sample + CROWD, actors.length));
    while (this.#changes.length > 0 && (this.#changes.at(-1) as number) <= step) {
      this.#changes.pop();
      this.demote(actors[best()]);
    }
    return best();
  }

  isCrashDue(step: number): boolean {
    return this.#crashes.length > 0 && (this.#crashes.at(-1) as number) <= step;
  }

  noteCrash(): void {
    this.#crashes.pop();
  }
}

const CROWD = 64;

function highest(actors: Ranked[], from: number, to: number): number {
  let best = from;
  for (let index = from + 1; index < to; index++) if (actors[index].priority > actors[best].priority) best = index;
  return best;
}
