import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cpuQuota } from '../src/platform/quota.ts';
import { folderWith } from './support/run.ts';

const NONE = Number.POSITIVE_INFINITY;
const version1 = (folder, time) => ({
  [`sys/fs/cgroup/${folder}/cpu.cfs_quota_us`]: `${time}\n`,
  [`sys/fs/cgroup/${folder}/cpu.cfs_period_us`]: '100000\n',
});

const CASES = {
  'a system without control groups': [NONE, {}],
  'version 2 without a limit': [NONE, { 'proc/self/cgroup': '0::/\n', 'sys/fs/cgroup/cpu.max': 'max 100000\n' }],
  'version 2 in a container': [1.5, { 'proc/self/cgroup': '0::/\n', 'sys/fs/cgroup/cpu.max': '150000 100000\n' }],
  'version 2 under a tighter ancestor': [
    2,
    {
      'proc/self/cgroup': '0::/pods/pod/app\n',
      'sys/fs/cgroup/pods/cpu.max': '200000 100000\n',
      'sys/fs/cgroup/pods/pod/cpu.max': 'max 100000\n',
      'sys/fs/cgroup/pods/pod/app/cpu.max': '200000 50000\n',
    },
  ],
  'version 1 without a limit': [NONE, { 'proc/self/cgroup': '3:cpu,cpuacct:/\n', ...version1('cpu', -1) }],
  "version 1 in a container, which sees the host's path but only its own folder": [
    0.5,
    { 'proc/self/cgroup': '5:cpuset:/other\n3:cpu,cpuacct:/docker/abc\n', ...version1('cpu', 50_000) },
  ],
  'version 1 beside an unused version 2': [
    3,
    { 'proc/self/cgroup': '4:cpuacct,cpu:/app\n0::/\n', ...version1('cpu/app', 300_000), ...version1('cpu', -1) },
  ],
  'version 1 with no link named cpu': [
    4,
    { 'proc/self/cgroup': '3:cpu,cpuacct:/\n', ...version1('cpu,cpuacct', 400_000) },
  ],
};

for (const [name, [quota, files]] of Object.entries(CASES))
  test(`the CPU quota of ${name} is ${quota}`, () => assert.equal(cpuQuota(folderWith(files)), quota));
