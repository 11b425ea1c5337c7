import assert from 'node:assert/strict';
import { Cancelled, chan, Exited, go, IsolationError, isolate, registered, self, sleep, spawn, TimedOut } from 'heddle';
import { Refusal, serverNamed, startServer, supervise } from 'heddle/otp';
import { marked } from 'marked';
import { it, nameOf, range, reasonOf, reports, until } from './otp/support.ts';
import { drain, run, testEverywhere } from './support/threads.ts';

class Overdrawn extends Refusal {
  missing = 7;
}

class Counter {
  #count = 0;
  #stops;
  heard = [];
  constructor(stops = undefined) {
    this.#stops = stops;
  }
  add(amount) {
    this.#count += amount;
    return this.#count;
  }
  async addSlowly() {
    const count = this.#count;
    await sleep(0);
    this.#count = count + 1;
  }
  async hold(entered, gate) {
    await entered.send(true);
    await gate.recv();
    return 'late';
  }
  echo(value) {
    return value;
  }
  relay(server) {
    return server.call.add(1);
  }
  messages() {
    return this.heard;
  }
  uncopyable() {
    return new WeakMap();
  }
  refuse() {
    throw new Overdrawn('no funds');
  }
  crash() {
    throw new RangeError('bug');
  }
  spin(entered) {
    entered.trySend(true);
    for (;;);
  }
  onMessage(message) {
    this.heard.push(message);
  }
  async onStop(reason) {
    await sleep(0);
    this.#stops?.trySend(nameOf(reason));
  }
}

const counter = (options = undefined, stops = undefined) => startServer(() => new Counter(stops), options);

/** Returns once the server is inside a method, with the call and what lets it return. */
async function hold(server) {
  const [entered, gate] = [chan(), chan(1)];
  const call = server.call.hold(entered, gate);
  call.catch(() => {});
  await entered.recv();
  return { call, release: () => gate.trySend(true) };
}

testEverywhere('calls and casts arrive in order, and handles stay the same', async (start) => {
  const server = await counter();
  const patient = server.withTimeout(60_000);
  const [total, isSame, back] = await run(start, async () => {
    for (let i = 0; i < 100; i++) server.cast.add(1);
    return [await patient.call.add(0), (await server.call.echo(server)) === server, patient];
  });
  assert.deepEqual([total, isSame, back === patient], [100, true, true]);
  assert.equal(await isolate(() => server), server);
  await server.stop();
});

it('async methods run one at a time, whoever calls', async () => {
  const server = (await counter()).withTimeout(60_000);
  await Promise.all(range(60).map((i) => (i % 2 ? go : isolate)(() => server.call.addSlowly())));
  assert.equal(await server.call.add(0), 60);
});

it('a Refusal, a missing method and what cannot be copied reach the caller, and the server lives', async () => {
  const server = await counter();
  await server.call.add(1);
  await assert.rejects(server.call.refuse(), (error) => error instanceof Overdrawn && error.missing === 7);
  for (const name of ['nothing', 'heard', 'onStop', 'onMessage', 'constructor'])
    await assert.rejects(server.call[name](), { name: 'Refusal', message: `The server has no method "${name}"` });
  await assert.rejects(server.call.uncopyable(), IsolationError);
  await assert.rejects(server.call.echo(new WeakMap()), IsolationError);
  assert.throws(() => server.cast.echo(new WeakMap()), IsolationError);
  server.cast.refuse();
  assert.equal(await server.call.add(0), 1);
  assert.match(reports(), /refused a cast of "refuse": no funds/);
});

it('any other error crashes the server, and fails the calls behind it', async () => {
  const server = await counter({ name: 'fragile' });
  const { release } = await hold(server);
  const outcomes = Promise.allSettled([server.call.crash(), server.call.add(1)]);
  release();
  const [crashed, behind] = (await outcomes).map(({ reason }) => reason);
  assert.ok(crashed instanceof Exited && crashed.reason instanceof RangeError);
  assert.deepEqual([crashed.unread, behind.unread], [false, true]);
  await assert.rejects(server.call.add(1), { reason: 'noproc' });
  assert.equal(registered('fragile'), undefined);
  await until(() => /"fragile" crashed\nRangeError: bug\n +at Counter.crash .*otp-server.test.ts/.test(reports()));
});

it('onStop runs on every end but a kill, and before anyone hears of the end', async () => {
  const ends = {
    normal: (server) => server.stop(),
    shutdown: (server) => server.pid.exit('shutdown'),
    custom: (server) => server.pid.exit(new Error('custom')),
    bug: (server) => server.cast.crash(),
    killed: (server) => server.pid.kill(),
  };
  for (const [reason, end] of Object.entries(ends)) {
    const stops = chan(2);
    const server = await counter(undefined, stops);
    await end(server);
    assert.equal(await reasonOf(server.pid), reason);
    assert.deepEqual(drain(stops), reason === 'killed' ? [] : [reason]);
  }
});

it('an exit signal interrupts a method that spins', async () => {
  const [entered, stops] = [chan(1), chan(1)];
  const server = await counter(undefined, stops);
  server.cast.spin(entered);
  await entered.recv();
  server.pid.exit('shutdown');
  assert.equal(await stops.recv(), 'shutdown');
});

it('an exit signal interrupts a method that spins, though its cast was there before the server had started', async () => {
  const [entered, stops] = [chan(1), chan(1)];
  const create = () => {
    serverNamed('early').cast.spin();
    return {
      spin() {
        for (entered.trySend(0); ; );
      },
      onStop: (reason) => stops.trySend(reason),
    };
  };
  for (let round = 0; round < 20; round++) {
    const server = await startServer(create, { name: 'early' });
    await entered.recv();
    server.pid.exit('shutdown');
    assert.deepEqual([await stops.recv(), await reasonOf(server.pid)], ['shutdown', 'shutdown']);
  }
});

it('onMessage gets what is neither a call nor a cast', async () => {
  const server = await counter();
  for (const message of ['a', null, { b: 1 }]) server.pid.send(message);
  assert.deepEqual(await server.call.messages(), ['a', null, { b: 1 }]);
});

it('a server that traps exits hears of its links, and still follows its parent', async () => {
  const [made, events] = [chan(1), chan(2)];
  const create = () => {
    self().trapExits = true;
    spawn((me) => me.pid.kill(), { link: true });
    return {
      onMessage: (exit) => events.trySend(`heard ${exit.reason}`),
      onStop: (reason) => events.trySend(`stop ${reason}`),
    };
  };
  const parent = spawn(async (me) => {
    made.trySend(await startServer(create, { link: true }));
    await me.receive();
  });
  const server = await made.recv();
  assert.equal(await events.recv(), 'heard killed');
  parent.kill();
  assert.equal(await reasonOf(server.pid), 'killed');
  assert.deepEqual(drain(events), ['stop killed']);
});

it('a server outlives a parent that it is not linked to', async () => {
  const server = await isolate(() => counter());
  assert.equal(await server.call.add(2), 2);
  assert.deepEqual(await server.call.messages(), []);
});

it('a late reply is dropped, and the work is not undone', async () => {
  const server = await counter();
  const { release } = await hold(server);
  await assert.rejects(server.withTimeout(1).call.add(5), TimedOut);
  release();
  assert.equal(await server.call.add(1), 6);
  assert.equal(self().tryReceive(), undefined);
});

it('a server that calls itself gets an error at once', async () => {
  for (const byName of [false, true]) {
    const server = await counter({ name: 'selfish' });
    await assert.rejects(server.call.relay(byName ? serverNamed('selfish') : server), /cannot ask itself/);
  }
});

it('with a full mailbox a cast throws and a call waits', async () => {
  const server = await counter({ mailbox: 2 });
  const { release } = await hold(server);
  server.cast.add(1);
  server.cast.add(10);
  assert.throws(() => server.cast.add(100), /mailbox is full/);
  await assert.rejects(server.withTimeout(1).call.add(1000), TimedOut);
  const waiting = server.call.add(0);
  release();
  assert.equal(await waiting, 11);
  await server.stop();
});

it('a failed or cancelled start throws, and leaves no process or name', async () => {
  const fail = async () => {
    throw new SyntaxError('bad config');
  };
  await assert.rejects(startServer(fail, { name: 'failing', link: true }), SyntaxError);
  assert.equal(registered('failing'), undefined);
  await assert.rejects(startServer(Math.random, {}));
  await assert.rejects(
    startServer(() => 1),
    /must be an object/,
  );
  await assert.rejects(startServer(new Counter()), /needs a function/);
  const first = await counter({ name: 'taken' });
  await assert.rejects(counter({ name: 'taken' }), /already registered/);
  assert.equal(registered('taken'), first.pid);
  const starting = go(() => startServer(() => chan().recv(), { name: 'stuck' }));
  await until(() => registered('stuck'));
  starting.cancel();
  await assert.rejects(starting, Cancelled);
  assert.equal(registered('stuck'), undefined);
});

it('a server may use a package', async () => {
  const server = await startServer(() => ({ render: (text) => marked(text) }));
  assert.equal(await server.call.render('*a*'), '<p><em>a</em></p>\n');
});

it('serverNamed waits for a name, and times out if none comes', async () => {
  await assert.rejects(serverNamed('nobody').withTimeout(5).call.add(1), /No server named "nobody"/);
  const early = serverNamed('somebody').withTimeout(60_000).call.add(3);
  await counter({ name: 'somebody' });
  assert.equal(await early, 3);
});

it('serverNamed follows restarts: only the call that crashed fails', async () => {
  const children = [{ id: 'a', start: () => counter({ name: 'phoenix' }) }];
  const supervisor = await supervise({ maxRestarts: 1000, children });
  const server = serverNamed('phoenix').withTimeout(60_000);
  const caller = async () => {
    for (let i = 0; i < 10; i++) {
      await assert.rejects(server.call.crash(), Exited);
      assert.equal(await server.call.echo(i), i);
    }
  };
  await Promise.all([caller(), go(caller), isolate(caller)]);
  assert.equal((await supervisor.children())[0].restarts, 30);
  await supervisor.stop();
});
