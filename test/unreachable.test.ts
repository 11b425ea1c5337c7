// Processes whose threads cannot attend to them: in a native call, or in code that only V8's termination ends.
import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { Cancelled, Down, Exit, isolate, Mutex, Once, registered, self, sleep, spawn, stats, Table } from 'heddle';
import { forEver, reasonOf, started, testCleanly, testFromBothSides, until } from './support/processes.ts';
import { folderWith } from './support/run.ts';

/** On a dirty thread the call is made in place. */
const DIRTY = { on: 'dirty-io' };
const ENTERED = 0;
const RETURNED = 1;
const WENT_ON = 2;
const GATES = folderWith({});
/** The call lasts until this file exists, or for 30 s. */
const gateOf = (steps) => `${GATES}/${steps[3]}`;
const newSteps = () => new Int32Array(new SharedArrayBuffer(16)).fill(randomInt(2 ** 31), 3);

async function callNative(steps) {
  Atomics.store(steps, ENTERED, 1);
  execSync(`for i in $(seq 1500); do test -e '${gateOf(steps)}' && break; sleep 0.02; done`);
  Atomics.store(steps, RETURNED, 1);
  await sleep(1);
  Atomics.store(steps, WENT_ON, 1);
}

async function untilInside(steps) {
  await until(() => Atomics.load(steps, ENTERED));
  await sleep(30);
}

/** Runs `check` while the call lasts, and waits until the thread has come back and has reaped the process. */
async function whileInside(steps, check) {
  const living = stats().processes;
  await check();
  assert.equal(Atomics.load(steps, RETURNED), 0, 'the end was heard of only after the call');
  writeFileSync(gateOf(steps), '');
  await until(() => stats().processes < living);
  await sleep(20);
  assert.equal(Atomics.load(steps, WENT_ON), 0, 'the dead process ran on');
}

testFromBothSides('a kill reaches links, monitors, askers and joiners once, and frees the name', async () => {
  const [me, steps] = [self(), newSteps()];
  me.trapExits = true;
  const pid = spawn(
    async (it) => {
      it.register('native');
      await it.receive();
      await callNative(steps);
    },
    { ...DIRTY, link: true },
  );
  me.monitor(pid);
  const taken = assert.rejects(pid.ask('taken'), { reason: 'killed', unread: false });
  await untilInside(steps);
  me.monitor(pid);
  const unread = assert.rejects(pid.ask('unread'), { reason: 'killed', unread: true });
  const heir = await started(async (it, ready) => {
    ready();
    (await it.receive()).reply(it.register('native'));
    await forEver();
  });
  await whileInside(steps, async () => {
    pid.kill();
    assert.equal(await reasonOf(pid), 'killed');
    await Promise.all([taken, unread, heir.ask('take the name')]);
    for (const type of [Exit, Down, Down])
      assert.equal((await me.receive({ match: (message) => message instanceof type })).reason, 'killed');
  });
  assert.equal(me.tryReceive(), undefined);
  assert.equal(registered('native'), heir);
  assert.equal(await reasonOf(pid), 'killed');
  me.trapExits = false;
  heir.kill();
});

testCleanly('a kill that was sent just before the call began is announced too', async () => {
  const steps = newSteps();
  const pid = spawn(() => callNative(steps), { ...DIRTY, mailbox: 1 });
  await until(() => Atomics.load(steps, ENTERED));
  await whileInside(steps, async () => assert.equal(pid.kill() ?? (await reasonOf(pid)), 'killed'));
});

testCleanly("a name that a dead process takes on its way out is nobody's", async () => {
  const steps = newSteps();
  const pid = spawn((me) => {
    Atomics.store(steps, ENTERED, 1);
    const calls = [() => execSync('sleep 0.3'), () => me.register('late'), () => Atomics.store(steps, RETURNED, 1)];
    // Nothing is preempted under a native frame.
    [...calls, () => execSync('sleep 0.3')].map((call) => ({ toString: () => void call() })).join();
  }, DIRTY);
  await untilInside(steps);
  pid.kill();
  assert.equal(await reasonOf(pid), 'killed');
  await until(() => Atomics.load(steps, RETURNED) || stats().processes === 1);
  assert.equal(registered('late'), undefined);
  await spawn((me) => me.register('late')).join();
});

testCleanly('a timeout reaches a joiner', async () => {
  const steps = newSteps();
  const pid = spawn(() => callNative(steps), { ...DIRTY, timeout: 200 });
  await whileInside(steps, async () => assert.equal(await reasonOf(pid), 'timeout'));
});

testFromBothSides("a timeout reaches an isolate's awaiter", async () => {
  const steps = newSteps();
  const task = isolate(() => callNative(steps), { ...DIRTY, timeout: 200 });
  await whileInside(steps, () => assert.rejects(task, { reason: 'timeout' }));
});

testCleanly('a cancelled isolate rejects after its grace', async () => {
  const steps = newSteps();
  const task = isolate(() => callNative(steps), { ...DIRTY, grace: 100 });
  await untilInside(steps);
  const start = performance.now();
  task.cancel('enough');
  await whileInside(steps, async () => {
    await assert.rejects(task, (error) => error instanceof Cancelled && error.cause === 'enough');
    assert.ok(performance.now() - start >= 100);
  });
});

testCleanly('a process that nobody ends comes back from the call unharmed', async () => {
  const steps = newSteps();
  const pid = spawn(() => callNative(steps), { ...DIRTY, timeout: 30_000 });
  await untilInside(steps);
  await sleep(200);
  writeFileSync(gateOf(steps), '');
  await pid.join();
  assert.deepEqual([...steps.slice(0, 3)], [1, 1, 1]);
});

function stick(steps) {
  Atomics.store(steps, ENTERED, 1);
  return /^(a+)+$/.test(`${'a'.repeat(60)}!`);
}

testCleanly('code that is terminated lets go of the locks, the Once and the table that it was inside', async () => {
  const [outer, inner, once, table, steps] = [new Mutex(), new Mutex(), new Once(), new Table(), newSteps()];
  const pid = spawn(() =>
    outer.run(async () => {
      // The first is in a saved frame, and the others are only on the native stack.
      await sleep(1);
      await inner.run(() => once.run(() => table.update('key', () => stick(steps))));
    }),
  );
  await untilInside(steps);
  pid.kill();
  assert.equal(await reasonOf(pid), 'killed');
  await outer.run(() => inner.run(() => once.run(() => table.update('key', (old) => old ?? 'fresh'))));
  assert.equal(table.get('key'), 'fresh');
});
