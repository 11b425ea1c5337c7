// Reads `samples/`. A line `== title [flags]` starts a sample; see `differential.ts` for what its code can use.
//
// An operand in «» is tried as a call that cannot wait, as one that is preempted, and as an `await`. One in ‹› is in a
// place where `await` is not allowed. Flags: `stays` (its heap need not move), `outside` (promise order, not in tasks).
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

function variantsOf(text) {
  const count = text.match(/[«‹]/g)?.length ?? 0;
  const fill = (choose) => {
    let index = 0;
    const open = (bracket) => `(${choose(index++, bracket === '«' ? 'await a' : 't')}(`;
    return text.replace(/[«‹]/g, open).replace(/[»›]/g, '))');
  };
  const variants = [fill(() => 'w'), fill(() => 't'), fill((_, waiting) => waiting)];
  // With one operand waiting, those before it must be kept, and those after it must not run early.
  for (let stride = Math.min(count, 4), first = 0; first < stride; first++) {
    variants.push(fill((index, waiting) => (index % stride === first ? waiting : 'p')));
  }
  return [...new Set(variants)];
}

export function samplesIn(file) {
  const text = readFileSync(join(import.meta.dirname, 'samples', file), 'utf8');
  return Array.from(text.matchAll(/^== (.*?)(?: \[(.*)\])?\n((?:(?!== ).*\n)*)/gm), ([, title, flag, code]) => ({
    title,
    cases: variantsOf(code).map((body) => ({ body, stays: flag !== undefined, outsideOnly: flag === 'outside' })),
  }));
}
