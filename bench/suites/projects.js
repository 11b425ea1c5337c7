// How long a large TypeScript project takes to start, beside tsx.
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { execute, nodeCommand } from '../runner/commands.js';
import { generateProject } from '../runner/generated-project.js';
import { costAtMost } from '../runner/goals.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath, buildPath, projectPath } from '../runner/paths.js';

const TSX = benchPath('node_modules/tsx/dist/loader.mjs');

/** Gives the times of cold and of warm starts. Each cold one leaves the cache for a warm one. */
function timeStarts(files, { hasHeddle, runs }) {
  const folder = buildPath(`project-${files}`);
  const { entry, expected } = generateProject(folder, files);
  const starts = (name, loader, cacheVariable) => {
    const cache = join(folder, `.${name}`);
    const env = { [cacheVariable]: cache, TSX_TSCONFIG_PATH: join(folder, 'tsconfig.json') };
    const command = { ...nodeCommand('--import', pathToFileURL(loader).href, entry), env };
    return { [`${name} cold`]: { ...command, cache }, [`${name} warm`]: command };
  };
  const commands = {
    ...(existsSync(TSX) && starts('tsx', TSX, 'TMPDIR')),
    ...(hasHeddle && starts('heddle', projectPath('dist/register.js'), 'HEDDLE_CACHE_DIR')),
  };
  function sample({ cache, ...command }) {
    if (cache) {
      rmSync(cache, { recursive: true, force: true });
      mkdirSync(cache, { mode: 0o700 });
    }
    return execute(command);
  }
  return medians(measure(`project of ${files} files`, commands, { runs, expected, sample }));
}

export const projectSuite = {
  workloads: ['project'],
  run(_names, settings) {
    if (!existsSync(TSX)) console.error('Skipping tsx, which is missing. To get it: npm ci --prefix bench');
    const files = settings.small ? 20 : 500;
    const [times, tenfold] = [files, 10 * files].map((count) => timeStarts(count, settings));
    const comparisons = Object.entries({ warm: 1.2, cold: 3 }).flatMap(([cache, most]) => {
      const [heddle, tsx] = [`heddle ${cache}`, `tsx ${cache}`];
      const row = (count, figures) => ({
        title: `${cache} start of ${count} files`,
        unit: 'ms',
        heddle: figures[heddle],
      });
      return [
        { ...row(files, times), against: 'tsx', baseline: times[tsx], goal: costAtMost(most) },
        { ...row(10 * files, tenfold), against: 'tsx', baseline: tenfold[tsx], goal: costAtMost(most) },
        { ...row(10 * files, tenfold), against: `${files} files`, baseline: times[heddle], goal: costAtMost(10) },
      ];
    });
    return { comparisons };
  },
};
