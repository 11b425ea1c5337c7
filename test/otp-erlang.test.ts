// Heddle's supervisors and Erlang's play the same scenarios, and must give the same events in the same order.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { crossing, play, REASONS, RESTARTS, STRATEGIES, tree, worker } from './otp/scenarios.ts';
import { folderWith } from './support/run.ts';

const crash = (id) => ['end', id, 'boom'];
const finish = [['list'], ['stop'], ['reason', 'top']];
const scenarios = new Map();

for (const strategy of STRATEGIES) {
  const add = (title, maxRestarts, children, steps) =>
    scenarios.set(`${strategy}: ${title}`, { top: tree('top', strategy, maxRestarts, children), steps });
  const abc = (b = {}, c = {}) => [worker('a'), worker('b', b), worker('c', c)];
  for (const restart of RESTARTS)
    for (const reason of REASONS)
      scenarios.set(`${strategy}: ${restart}, ${reason}`, crossing(strategy, restart, reason));
  add('no restart allowed', 0, abc(), [crash('b'), ...finish]);
  add('children share the intensity', 2, abc(), [crash('a'), crash('c'), ['list'], crash('b'), ...finish]);
  add('a failed start', 3, abc({}, { fails: [1] }), []);
  add('a failed restart is tried again', 3, abc({ fails: [2, 3] }), [crash('b'), ['running', 'b'], ...finish]);
  add('failed restarts count', 2, abc({ fails: [2, 3] }), [crash('b'), ['wait', 'top'], ...finish]);
  add('a sibling fails to restart', 3, abc({}, { fails: [2] }), [crash('b'), ['running', 'c'], ...finish]);
  add('a finished transient sibling', 3, abc({ restart: 'transient' }), [
    ['end', 'b', 'normal'],
    crash('a'),
    ...finish,
  ]);
  add('a stubborn child', 3, abc({ stubborn: true, shutdown: 20 }), [crash('a'), ...finish, ['reason', 'b']]);
  add('a child to kill', 3, abc({ shutdown: 'kill' }), [crash('a'), ...finish, ['reason', 'b'], ['reason', 'c']]);
  add('children added and removed', 3, abc(), [
    ['add', worker('d')],
    ['add', worker('a')],
    ['add', worker('e', { fails: [1] })],
    ['remove', 'a'],
    crash('c'),
    ...finish,
  ]);
  const nested = [worker('a'), tree('inner', 'one_for_one', 0, [worker('x'), worker('y')]), worker('c')];
  add('an inner supervisor gives up', 3, nested, [['replaced', 'inner', 'x', 'boom'], ...finish]);
  add('an inner supervisor is restarted with its siblings', 3, nested, [crash('a'), ...finish, ['reason', 'inner']]);
  const chain = [tree('inner', 'one_for_one', 0, [worker('x')])];
  add('a killed parent', 3, chain, [['kill'], ['reason', 'inner'], ['reason', 'x'], ['reason', 'top']]);
}

function term(value) {
  if (Array.isArray(value)) return `[${value.map(term)}]`;
  if (typeof value === 'object') return `#{${Object.entries(value).map(([key, part]) => `${key} => ${term(part)}`)}}`;
  return typeof value === 'string' ? `'${value}'` : String(value);
}

const skip = spawnSync('escript').error !== undefined && 'needs Erlang: apt-get install erlang-base';

test("supervisors do what Erlang's do, in the same order", { skip, timeout: 120_000 }, async () => {
  const folder = folderWith({ terms: [...scenarios.values()].map((scenario) => `${term(scenario)}.\n`).join('') });
  const script = join(import.meta.dirname, 'otp/scenarios.escript');
  const lines = execFileSync('escript', [script, 'terms'], { cwd: folder, encoding: 'utf8', timeout: 60_000 })
    .trim()
    .split('\n');
  assert.equal(lines.length, scenarios.size);
  for (const [title, scenario] of scenarios)
    assert.deepEqual({ title, events: await play(scenario) }, { title, events: lines.shift().split(',') });
});
