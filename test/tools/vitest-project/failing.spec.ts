import { isolate } from 'heddle';
import { expect, test } from 'vitest';
import { findUser } from './src/db.ts';

test('fails in a process', async () => {
  await isolate(() => findUser(1));
});

test('fails in the test', () => {
  const sum: number = 1 + 1;
  expect(sum).toBe(3);
});
