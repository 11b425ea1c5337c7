import { go, isolate, sleep } from 'heddle';
import { afterEach, expect, test, vi } from 'vitest';
import { findUser } from './src/db.ts';
import { greet } from './src/users.ts';

const { prefix } = vi.hoisted(() => ({ prefix: 'user' }));
vi.mock('./src/db.ts', () => ({
  REGION: 'mocked',
  client: { query: (sql: string) => `fake ${sql}` },
  findUser: vi.fn(async (id: number) => `${prefix} ${id}`),
}));

afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

test('a process sees a mocked module, by an alias too', async () => {
  expect(await greet(7)).toBe('user 7 of mocked, fake x');
  expect(await isolate(() => findUser(8))).toBe('user 8');
  expect(vi.mocked(findUser).mock.calls).toEqual([[7], [8]]);
});

test('a process may capture a mock', async () => {
  const report = vi.fn();
  const listeners = { report };
  await isolate(() => listeners.report(1));
  await go(() => report(2));
  expect(report.mock.calls).toEqual([[1], [2]]);
});

test('a process sees spies on globals', async () => {
  vi.spyOn(Math, 'random').mockReturnValue(0.25);
  vi.spyOn(globalThis, 'fetch').mockResolvedValue(new Response('faked'));
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  await isolate(async () => console.log(Math.random(), await (await fetch('about:blank')).text()));
  expect(log.mock.calls).toEqual([[0.25, 'faked']]);
});

test('fake timers change the date in a process, and do not stop the scheduler', async () => {
  vi.useFakeTimers({ now: 5000 });
  const read = async () => {
    await sleep(1);
    return [Date.now(), new Date().getUTCFullYear()];
  };
  expect(await isolate(read)).toEqual([5000, 1970]);
});
