// Concurrency bugs of different kinds. Each scenario has the bug unless it is told to be right.
import assert from 'node:assert/strict';
import {
  after,
  Cond,
  chan,
  go,
  Mutex,
  registered,
  scope,
  select,
  self,
  sleep,
  spawn,
  Table,
  WaitGroup,
  yieldNow,
} from 'heddle';
import { serverNamed, startServer, supervise } from 'heddle/otp';

async function dawdle(turns) {
  for (let turn = 0; turn < turns; turn++) await yieldNow();
}

class Counter {
  value = 0;
  get() {
    return this.value;
  }
  set(value) {
    this.value = value;
  }
  add() {
    this.value++;
  }
}

async function lostUpdate(isRight) {
  const counter = await startServer(() => new Counter());
  const add = async (turns) => {
    await dawdle(turns);
    if (isRight) await counter.call.add();
    else await counter.call.set((await counter.call.get()) + 1);
  };
  await Promise.all([go(() => add(0)), go(() => add(20))]);
  assert.equal(await counter.call.get(), 2);
}

async function tableUpdate(isRight) {
  const table = new Table<string, number>();
  table.set('hits', 0);
  const hit = () => (isRight ? table.update('hits', (hits) => hits + 1) : table.set('hits', table.get('hits') + 1));
  await Promise.all([spawn(hit).join(), spawn(hit).join()]);
  assert.equal(table.get('hits'), 2);
}

async function checkThenAct(isRight) {
  const account = { balance: 10 };
  const mutex = new Mutex();
  const audit = async () => {};
  const spend = async () => {
    if (account.balance < 10) return;
    await audit();
    account.balance -= 10;
  };
  const withdraw = async (turns) => {
    await dawdle(turns);
    await (isRight ? mutex.run(spend) : spend());
  };
  await Promise.all([go(() => withdraw(0)), go(() => withdraw(10))]);
  assert.equal(account.balance, 0);
}

async function order(isRight) {
  const log = chan<string>(2);
  const opening = go(() => log.send('open'));
  if (isRight) await opening;
  await dawdle(15);
  await go(() => log.send('write'));
  await opening;
  assert.deepEqual([await log.recv(), await log.recv()], ['open', 'write']);
}

async function lockCycle(isRight) {
  const forks = [new Mutex(), new Mutex(), new Mutex()];
  await scope((tasks) => {
    for (let seat = 0; seat < 3; seat++) {
      const pair = [seat, (seat + 1) % 3];
      const [first, second] = (isRight ? pair.sort() : pair).map((index) => forks[index]);
      tasks.go(async () => {
        await dawdle(3 * seat);
        await first.run(() => second.run(() => {}));
      });
    }
  });
}

async function lostWakeUp(isRight) {
  const mutex = new Mutex();
  const changed = new Cond(mutex);
  const flags = new Table<string, boolean>();
  const waiter = go(async () => {
    const wasReady = flags.has('ready');
    await mutex.lock();
    if (!(isRight ? flags.has('ready') : wasReady)) await changed.wait();
    mutex.unlock();
  });
  await dawdle(10);
  await mutex.run(() => {
    flags.set('ready', true);
    changed.signal();
  });
  await waiter;
}

async function sendOnClosed(isRight) {
  const results = chan<number>(3);
  const group = new WaitGroup();
  const workers = [1, 2, 3].map((value) => {
    if (isRight) group.add();
    return go(async () => {
      if (!isRight) group.add();
      await results.send(value);
      group.done();
    });
  });
  await dawdle(12);
  await group.wait();
  results.close();
  await Promise.all(workers);
}

async function leakAfterTimeout(isRight) {
  const answers = chan<number>(isRight ? 1 : 0);
  go(async () => {
    await sleep(100);
    await answers.send(1);
  });
  await select({ answer: answers, late: after(100) });
}

async function restartRace(isRight) {
  const start = () => startServer(() => new Counter(), { name: 'counter' });
  const supervisor = await supervise({ children: [{ id: 'counter', start }] });
  registered('counter').kill();
  await dawdle(40);
  if (isRight) await serverNamed<Counter>('counter').call.add();
  else assert.ok(registered('counter'), 'it has been restarted');
  await supervisor.stop();
}

async function callCycle(isRight) {
  const node = (other) => ({
    ping() {},
    async greet() {
      if (isRight) serverNamed(other).cast.ping();
      else await serverNamed(other).call.ping();
    },
  });
  const a = await startServer(() => node('b'), { name: 'a' });
  const b = await startServer(() => node('a'), { name: 'b' });
  const late = async () => {
    await dawdle(10);
    await b.call.greet();
  };
  await Promise.all([go(() => a.call.greet()), go(late)]);
}

async function missedExit(isRight) {
  const me = self();
  const worker = spawn((it) => (isRight ? it.receive() : dawdle(8)));
  await dawdle(1);
  me.monitor(worker);
  worker.send('go');
  assert.equal((await me.receive()).reason, 'normal');
}

/** It fails only if a process crashes. */
async function halfTransfer(isRight) {
  const accounts = new Table<string, number[]>();
  accounts.set('both', [10, 0]);
  const bank = () => ({
    transfer() {
      if (isRight) return accounts.set('both', [5, 5]);
      accounts.set('both', [5, 0]);
      accounts.set('both', [5, 5]);
    },
  });
  const supervisor = await supervise({ children: [{ id: 'bank', start: () => startServer(bank, { name: 'bank' }) }] });
  await Promise.allSettled([serverNamed('bank').call.transfer()]);
  await supervisor.stop();
  const [from, to] = accounts.get('both');
  assert.equal(from + to, 10);
}

/** Each with what it fails with, and the options that it needs. */
export const BUGS = [
  [lostUpdate, 'ERR_ASSERTION'],
  [tableUpdate, 'ERR_ASSERTION'],
  [checkThenAct, 'ERR_ASSERTION'],
  [order, 'ERR_ASSERTION'],
  [lockCycle, 'HEDDLE_DEADLOCK'],
  [lostWakeUp, 'HEDDLE_DEADLOCK'],
  [sendOnClosed, 'ChannelClosed'],
  [leakAfterTimeout, 'HEDDLE_LEFT_BEHIND'],
  [restartRace, 'ERR_ASSERTION'],
  [callCycle, /TimedOut|Exited/],
  [missedExit, 'ERR_ASSERTION'],
  [halfTransfer, 'ERR_ASSERTION', { crashes: 1 }],
];
