import { isolate } from 'heddle';
import { expect, test } from 'vitest';
import { grade } from './src/grade.ts';

test('grades in a process', async () => {
  expect(await isolate(() => grade([3, -1, 4]))).toBe('pass 14');
});
