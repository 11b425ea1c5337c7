import { writeFileSync } from 'node:fs';
import { currentThread, isolate } from 'heddle';
import { listen, serve } from 'heddle/net';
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
