// The scheduler's own random numbers, which the program can neither replace nor use up.
const seed = new Int32Array([(Math.random() * 2 ** 32) | 1]);

export function reseed(bits: number): void {
  seed[0] = bits | 1;
}

/** A whole number from 0 up to the limit, by xorshift. */
export function randomBelow(limit: number): number {
  let bits = seed[0];
  bits ^= bits << 13;
  bits ^= bits >>> 17;
  bits ^= bits << 5;
  seed[0] = bits;
  return ((bits >>> 0) * limit * 2 ** -32) | 0;
}

/** Indices into a list: its last `count`, and as many in a row from anywhere before those. They start at any of them. */
export function samplePlaces(length: number, count: number): number[] {
  const older = Math.max(length - count, 0);
  const taken = Math.min(count, older);
  const total = taken + length - older;
  const [start, turn] = [randomBelow(older), randomBelow(total)];
  return Array.from({ length: total }, (_, index) => {
    const rank = (index + turn) % total;
    return rank < taken ? (start + rank) % older : older + rank - taken;
  });
}
