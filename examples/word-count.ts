// Counts the words in a directory's text files, on all cores: heddle run word-count.ts DIRECTORY
import { chan, go, stats } from 'heddle';
import { directoryArgument, filesUnder } from './files.ts';
import { countWords, mergeCounts, printSummary } from './words.ts';

const directory = directoryArgument();
const paths = chan<string>(256);

// Each counter keeps a Map of its own, so only paths and one result for each core cross between threads.
async function counter() {
  const counts = new Map<string, number>();
  for await (const path of paths) countWords(path, counts);
  return counts;
}

const counters = Array.from({ length: stats().processors }, () => go(counter));
for (const path of filesUnder(directory)) await paths.send(path);
paths.close();

printSummary((await Promise.all(counters)).reduce(mergeCounts));
