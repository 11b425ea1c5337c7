// For a longer search: MODEL_SEED=7 MODEL_SCHEDULES=20000 node --import ./dist/register.js test/model-runtime.test.ts
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check } from './model/check.ts';

const seed = Number(process.env.MODEL_SEED ?? 1);
const schedules = Number(process.env.MODEL_SCHEDULES ?? 500);

const GUARANTEES = {
  wordLock: 'the word lock admits one thread, and wakes those that sleep on it',
  ring: 'a ring of four slots gives each parcel to one taker, across 32-bit wrap-around',
  inbox: "an inbox delivers each letter once, in its sender's order",
  parking: 'a parked or quiet thread misses no wake-up, and the program ends neither early nor never',
  stealing: 'a task that is stolen or overflows runs once, can be cancelled, and reports home',
  handles: 'every thread that holds a handle hears how its task ended',
  channel: 'a shared channel loses, repeats and reorders nothing, with waits cancelled at random',
  closing: 'a value that races with a close is either received or refused',
  selecting: 'selects on shared channels commit one case each, with waits cancelled at random',
  mutex: 'a shared Mutex admits one holder and strands no waiter',
  readersAndWriters: 'a shared RWMutex keeps writers alone and strands no waiter',
  semaphore: 'a shared Semaphore neither loses nor invents permits',
  condition: 'a shared Cond misses no broadcast',
  processQueue: 'each process in the queue runs once, on a worker, and the program waits for it',
  migrating: "a process that keeps moving gets every message, in its sender's order",
  dying: 'a question to a process that moves and is killed is answered or refused',
};

for (const [scenario, title] of Object.entries(GUARANTEES)) {
  test(title, async (context) => {
    const { distinct, steps, switches } = await check({ scenario, seed, schedules });
    context.diagnostic(`${distinct} distinct schedules, ${steps} steps, ${switches} switches`);
    assert.ok(distinct > schedules / 2);
  });
}
