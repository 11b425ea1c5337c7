import { sleep } from 'heddle';

export async function grade(scores: number[]): Promise<string> {
  let total = 0;
  for (const score of scores) {
    if (score < 0) {
      continue;
    }
    await sleep(1);
    total += score;
  }
  if (total > 1000) {
    throw new RangeError('too high'); // never
  }
  const double = (n: number) => {
    return 2 * n;
  };
  return total > 5 ? `pass ${double(total)}` : 'fail';
}

export function unused(): number {
  return Date.now(); // never
}
