// What the operations and the piles are made of.
import { startServer } from 'heddle/otp';

export const HOUR = 3_600_000;
export const record = (id) => ({ id, name: 'Ada', tags: ['a', 'b'] });
export const range = (n) => Array.from({ length: n }, (_, index) => index);
export const counter = () => ({
  count: 0,
  add(n) {
    this.count += n;
    return this.count;
  },
});

export async function echo(me) {
  for await (const question of me) question.reply(question.message);
}

export async function withServer(use, options) {
  const server = await startServer(counter, options);
  await use(server);
  await server.stop();
}
