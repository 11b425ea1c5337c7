// Counts and ranks words. Ordinary code: it knows nothing of Heddle.
import { readFileSync } from 'node:fs';

type Counts = Map<string, number>;

/** Adds a text file's words to `counts`. A word is a run of letters, in any script, whatever its case. */
export function countWords(path: string, counts: Counts): void {
  const bytes = readFileSync(path);
  if (bytes.includes(0)) return; // Binary, by the test that grep uses.
  for (const match of bytes.toString().matchAll(/\p{L}[\p{L}\p{M}]*/gu)) add(counts, match[0].toLowerCase(), 1);
}

export function mergeCounts(into: Counts, from: Counts): Counts {
  for (const [word, count] of from) add(into, word, count);
  return into;
}

function add(counts: Counts, word: string, count: number): void {
  counts.set(word, (counts.get(word) ?? 0) + count);
}

export function printSummary(counts: Counts): void {
  let total = 0;
  const top: { word: string; count: number }[] = [];
  // One pass instead of a sort of every word, since this part cannot be shared between cores.
  for (const [word, count] of counts) {
    total += count;
    if (count < (top[9]?.count ?? 0)) continue;
    top.push({ word, count });
    // Ties go by spelling, so that the order in which files were counted does not show.
    top.sort((a, b) => b.count - a.count || (a.word < b.word ? -1 : 1)).splice(10);
  }
  console.log(`${total} words, ${counts.size} distinct`);
  for (const { word, count } of top) console.log(`${String(count).padStart(9)}  ${word}`);
}
