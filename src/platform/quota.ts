// Node 20's `availableParallelism` knows the affinity mask but not a container's CPU quota.
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';

export const usableCpus = (): number => Math.min(availableParallelism(), Math.ceil(cpuQuota('/')));

/** The tightest quota, in CPUs, of the process's control group and its ancestors. */
export function cpuQuota(root: string): number {
  const read = (...path: string[]): string => {
    const file = join(root, ...path);
    return existsSync(file) ? readFileSync(file, 'utf8').trim() : '';
  };
  const groups = read('proc/self/cgroup');
  // Version 1 mounts a folder for each set of controllers, named as it lists them. Most systems link `cpu` to it.
  const [, controllers, version1] = /^\d+:((?:[^:\n]*,)?cpu(?:,[^:\n]*)?):(.*)$/m.exec(groups) ?? [];
  const mount = existsSync(join(root, 'sys/fs/cgroup/cpu')) ? 'cpu' : controllers;
  let quota = Number.POSITIVE_INFINITY;
  for (let group = version1 ?? /^0::(.*)$/m.exec(groups)?.[1] ?? '/'; ; group = dirname(group)) {
    const [time, period] =
      version1 === undefined
        ? read('sys/fs/cgroup', group, 'cpu.max').split(' ')
        : ['cpu.cfs_quota_us', 'cpu.cfs_period_us'].map((name) => read('sys/fs/cgroup', mount, group, name));
    // No limit is "max" in version 2 and -1 in version 1.
    if (Number(time) > 0) quota = Math.min(quota, Number(time) / Number(period));
    if (group === dirname(group)) return quota;
  }
}
