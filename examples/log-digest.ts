// Digests gzipped NDJSON request logs, on all cores and in bounded memory.
//
//   heddle run log-digest.ts --generate 1000000 sample.ndjson.gz
//   heddle run log-digest.ts sample.ndjson.gz
import { parallelStream } from 'heddle';
import { BadInput, blocksOf, sizeOf } from './logs/blocks.ts';
import { Digest, digestBlock } from './logs/digest.ts';
import { Progress } from './logs/progress.ts';
import { writeSample } from './logs/sample.ts';

const USAGE = `Usage: heddle run log-digest.ts FILE.ndjson.gz...
       heddle run log-digest.ts --generate LINES FILE.ndjson.gz
Each line is like {"route":"/cart","status":200,"ms":12.5}`;

async function digestFiles(paths: string[]): Promise<Digest> {
  using progress = new Progress(paths.reduce((bytes, path) => bytes + sizeOf(path), 0));
  const all = new Digest();
  for (const path of paths) {
    const linesBefore = all.lines;
    // The main thread only inflates and cuts. Results come in order, so the lines before a bad one have been counted.
    for await (const { digest, problem } of parallelStream(blocksOf(path, progress), digestBlock)) {
      all.merge(digest);
      if (problem) throw new BadInput(`${path}:${all.lines - linesBefore}: ${problem}`);
    }
  }
  return all;
}

const args = process.argv.slice(2);
try {
  if (args[0] === '--generate' && args.length === 3 && /^\d+$/.test(args[1]))
    await writeSample(args[2], Number(args[1]));
  else if (args.length > 0 && !args.some((arg) => arg.startsWith('-'))) console.log(String(await digestFiles(args)));
  else {
    console.error(USAGE);
    process.exitCode = 2;
  }
} catch (error) {
  if (!(error instanceof BadInput)) throw error;
  console.error(`log-digest: ${error.message}`);
  process.exitCode = 1;
}
