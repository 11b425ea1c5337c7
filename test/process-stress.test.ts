// For a longer search: STRESS_SEED=7 STRESS_ROUNDS=200 node --import ./dist/register.js test/process-stress.test.ts
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from './support/run.ts';

const SEED = Number(process.env.STRESS_SEED ?? 1);
const ROUNDS = Number(process.env.STRESS_ROUNDS ?? 12);

/** The seed fixes what each process does. The interleaving is the machine's. */
const program = (seed: number, rounds: number) => `
  import assert from 'node:assert/strict';
  import { after, Cancelled, chan, Cond, Down, Exit, Exited, go, isolate, Mutex, Question, registered, RWMutex, scope,
    select, self, sleep, spawn, stats, TimedOut } from 'heddle';

  class Dice {
    state: number;
    constructor(seed: number) { this.state = Math.imul(seed + 1, 0x9e3779b1); }
    below(bound: number) {
      this.state = (Math.imul(this.state, 1664525) + 1013904223) | 0;
      return (this.state >>> 8) % bound;
    }
  }
  const spin = (ms: number) => { for (const end = performance.now() + ms; performance.now() < end; ); };
  const expected = (error) => { if (![Exited, TimedOut, Cancelled].some((type) => error instanceof type)) throw error; };
  const SIZE = 24;

  async function work({ locks, cond, values, beats }, index: number, seed: number) {
    const dice = new Dice(seed);
    for (let step = 0; step < 4; step++) {
      Atomics.add(beats, index, 1);
      const kind = dice.below(5);
      if (kind === 0) await locks[dice.below(2)].run(() => (dice.below(2) ? spin(0.1) : sleep(0)));
      else if (kind === 1) await select({ values, sent: values.offer({ index }), late: after(1) });
      else if (kind === 2) await locks[0].run(() => cond.broadcast());
      else spin(dice.below(10) / 10);
    }
  }

  async function live(me, world, index: number, seed: number) {
    const dice = new Dice(seed);
    me.trapExits = dice.below(2) === 0;
    me.register('p' + index);
    const peers = await me.receive({ match: Array.isArray });
    const [sent, received, gone] = [peers.map(() => 0), peers.map(() => 0), new Set()];
    for (;;) {
      const [other, next] = [dice.below(SIZE), dice.below(1e6)];
      const peer = peers[other];
      const kind = dice.below(14);
      if (kind < 4) peer.send({ from: index, number: sent[other]++ });
      else if (kind === 4 && other !== index) {
        try { assert.equal(await peer.ask(next, 2), next); } catch (error) { expected(error); }
      } else if (kind === 5) dice.below(4) === 0 ? me.link(peer) : me.unlink(peer);
      else if (kind === 6) dice.below(2) === 0 ? me.monitor(peer) : me.monitor(peer).cancel();
      else if (kind === 7) go(() => work(world, index, next));
      else if (kind === 8) {
        const all = (tasks) => { for (let i = 0; i < 3; i++) tasks.go(() => work(world, index, next + i)); };
        try { await scope(all, { timeout: 3, limit: 2 }); } catch (error) { expected(error); }
      } else if (kind === 9) {
        try { await isolate(() => spin(1), { timeout: dice.below(3) }); } catch (error) { expected(error); }
      } else if (kind === 10) {
        try { await scope(() => world.locks[0].run(() => world.cond.wait()), { timeout: 1 }); } catch (error) { expected(error); }
      } else await work(world, index, next);
      await sleep(0);
      for (let taken = me.tryReceive(); taken; taken = me.tryReceive()) {
        const message = taken.value;
        if (message instanceof Question) message.reply(message.message);
        else if (message instanceof Down || (message instanceof Exit && message.linked)) gone.add(message.from);
        else if (!(message instanceof Exit)) {
          assert.equal(message.number, received[message.from]++, 'out of order');
          assert.ok(!gone.has(peers[message.from]), 'an exit overtook a message');
        }
      }
    }
  }

  const me = self();
  for (let round = 0; round < ${rounds}; round++) {
    const dice = new Dice(${seed} * 1000 + round);
    const locks = [new Mutex(), new RWMutex()];
    const beats = new Int32Array(new SharedArrayBuffer(4 * SIZE));
    const world = { locks, cond: new Cond(locks[0]), values: chan(), beats };
    const controllers = Array.from({ length: SIZE }, () => new AbortController());
    const pids = controllers.map(({ signal }, index) => {
      const seed = dice.below(1e6);
      const options = [{}, { grace: 2 }, { timeout: 30 }, { priority: 'low' }][dice.below(4)];
      return spawn((me) => live(me, world, index, seed), { ...options, signal });
    });
    for (const pid of pids) me.monitor(pid);
    for (const pid of pids) pid.send(pids);
    const atDeath = [];
    const downs = (async () => {
      for (const _ of pids) {
        const { from, reason } = await me.receive();
        const index = pids.indexOf(from);
        assert.ok(['killed', 'shutdown', 'timeout', 'noproc'].includes(reason), reason);
        assert.equal(registered('p' + index), undefined);
        atDeath[index] = Atomics.load(beats, index);
      }
    })();
    await sleep(30);
    for (let blow = 0; blow < SIZE; blow++) {
      const index = dice.below(SIZE);
      [() => pids[index].kill(), () => pids[index].exit(), () => controllers[index].abort()][dice.below(3)]();
      await sleep(dice.below(4));
    }
    for (const [index, pid] of pids.entries()) index % 2 ? pid.kill() : controllers[index].abort();
    await downs;
    assert.ok(locks.every((lock) => lock.tryLock()), 'a lock was left held');
    assert.deepEqual([world.values.trySend(1), world.values.tryRecv()], [false, undefined]);
    while (stats().processes > 1 || stats().tasks > 0) await sleep(1);
    assert.deepEqual([...beats], atDeath, 'a dead process ran');
  }
  console.log(stats().migrations > 0 && stats().threads > 2);`;

for (const [title, env, rounds] of [
  ['', {}, ROUNDS],
  [', suspended and moved at every point', { HEDDLE_STRESS: '1' }, ROUNDS / 3],
]) {
  test(`random kills, exits and cancellations on eight threads keep order and leave nothing behind${title}`, async () => {
    const outcome = await runProgram(program(SEED, rounds), { threads: 8, env, timeout: 60_000 + 1000 * rounds });
    assert.deepEqual(outcome, { code: 0, signal: null, stdout: 'true\n', stderr: '' });
  });
}
