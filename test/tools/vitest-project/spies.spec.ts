import { isolate } from 'heddle';
import { expect, test, vi } from 'vitest';
import { client, REGION } from './src/db.ts';

vi.mock(import('./src/db.ts'), async (original) => ({ ...(await original()), REGION: 'partial' }));

class Clock {
  read(): string {
    return 'real';
  }
}

test('a process sees a module that is mocked in part', async () => {
  expect(await isolate(() => REGION)).toBe('partial');
});

test("a spy on a module's object is seen, and can be restored", async () => {
  const query = () => isolate(() => client.query('x'));
  const spy = vi.spyOn(client, 'query').mockReturnValue('spied');
  expect(await query()).toBe('spied');
  spy.mockRestore();
  expect(await query()).toBe('real x');
});

test('a spy on a class that a process has used is seen, and can be restored', async () => {
  const read = () => isolate(() => new Clock().read());
  expect(await read()).toBe('real');
  const spy = vi.spyOn(Clock.prototype, 'read').mockReturnValue('spied');
  expect(await read()).toBe('spied');
  spy.mockRestore();
  expect(await read()).toBe('real');
});
