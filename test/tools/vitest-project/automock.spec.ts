import { isolate } from 'heddle';
import { expect, test, vi } from 'vitest';
import { findUser } from './src/db.ts';

vi.mock('./src/db.ts');

test('a process sees a module that is mocked with no factory', async () => {
  vi.mocked(findUser).mockResolvedValue('automatic');
  expect(await isolate(() => findUser(1))).toBe('automatic');
});
