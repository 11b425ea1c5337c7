import { writeFileSync } from 'node:fs';
import { chan, currentThread, go, isolate, sleep } from 'heddle';
import { listen, serve } from 'heddle/net';
import { explore } from 'heddle/testing';
import { expect, test } from 'vitest';
import { runScenarios } from './src/scenarios.ts';

test('runs the scenarios', async () => {
  writeFileSync('scenarios.json', JSON.stringify(await runScenarios()));
  expect(await isolate(() => currentThread())).toBe(0);
});

test('a process can log and assert', async () => {
  await isolate(() => {
    console.log('from a process');
    expect(1 + 1).toBe(2);
  });
});

test('says that it cannot serve', async () => {
  await expect(async () => serve(() => () => {}, { port: 0 })).rejects.toThrow(/serve\(\) needs threads of its own/);
  await expect(async () => listen(() => {}, { port: 0 })).rejects.toThrow(/listen\(\) needs threads of its own/);
});

test('explores schedules', async () => {
  const race = async () => {
    const order = chan(2);
    await Promise.all([1, 2].map((n) => go(() => sleep(60_000).then(() => order.send(n)))));
    expect([await order.recv(), await order.recv()]).toEqual([1, 2]);
  };
  await expect(explore(race)).rejects.toThrow(/seed: \d+.*processes\.spec\.ts:\d+/s);
});
