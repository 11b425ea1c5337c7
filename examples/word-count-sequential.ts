// What word-count.ts computes, on one thread and without Heddle.
import { directoryArgument, filesUnder } from './files.ts';
import { countWords, printSummary } from './words.ts';

const counts = new Map<string, number>();
for (const path of filesUnder(directoryArgument())) countWords(path, counts);
printSummary(counts);
