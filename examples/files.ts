// Finds the files that the word counts read.
import { readdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';

/** The directory named on the command line. Exits with a message if there is none. */
export function directoryArgument(): string {
  const [directory, ...others] = process.argv.slice(2);
  if (directory === undefined || others.length > 0) refuse('Expected one argument, the directory to count.');
  try {
    if (statSync(directory).isDirectory()) return directory;
  } catch (error) {
    refuse(`Cannot open "${directory}": ${(error as Error).message}`);
  }
  refuse(`"${directory}" is not a directory.`);
}

function refuse(problem: string): never {
  console.error(`${problem}\nUsage: heddle run ${basename(process.argv[1] ?? '')} DIRECTORY`);
  process.exit(2);
}

/** Lazy, so that counting can start before the walk ends. Skips symbolic links, which could form a cycle. */
export function* filesUnder(directory: string): Generator<string> {
  for (const entry of readdirSync(directory, { withFileTypes: true })) {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) yield* filesUnder(path);
    else if (entry.isFile()) yield path;
  }
}
