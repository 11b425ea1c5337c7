// Cycles and leaks in programs that go on. A wait must last seconds to be looked at, so a few programs hold all the cases.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { watched } from './support/watched.ts';

/** Each report as the names of its tasks, in order. */
const reportsIn = (stderr, kind) =>
  stderr
    .split(/^(?=heddle: )/m)
    .filter((report) => report.startsWith(`heddle: ${kind}`))
    .map((report) => Array.from(report.matchAll(/^\S[^"\n]*"([^"]+)".* waits for/gm), ([, name]) => name));

const untilNamed = async (program, names) => {
  for (const name of names) await program.until('stderr', new RegExp(`"${name}"`));
};

/** Keeps a program alive, and lets a test call its `later`. */
const GOING_ON = "setInterval(() => {}, 1000); process.on('SIGUSR2', () => later());";

const CYCLES = `
  const named = (name, body) => go(body, { name });
  const both = (first, second, met) => first.run(async () => { met.done(); await met.wait(); await second.run(() => {}); });
  const meeting = (count) => { const group = new WaitGroup(); group.add(count); return group; };
  const calling = (next) => () => ({ go: () => serverNamed(next).withTimeout(Infinity).call.go() });
  const start = (server) => void server.withTimeout(Infinity).call.go();
  function lockCycle(one, other) {
    const [a, b, met] = [new Mutex(), new Mutex(), meeting(2)];
    named(one, () => both(a, b, met));
    named(other, () => both(b, a, met));
    named('bystander', async () => { await met.wait(); await a.run(() => {}); });
  }
  lockCycle('left', 'right');
  {
    const [a, b, met] = [new Mutex(), new RWMutex(), meeting(2)];
    named('here', async () => { await both(a, b, met); });
    spawn(async () => { await both(b, a, met); }, { name: 'there' });
  }
  { const m = new Mutex(); named('twice', () => m.run(() => m.run(() => {}))); }
  { const once = new Once(); named('once', () => once.run(() => once.run(() => {}))); }
  { const m = new Mutex(); named('parent', () => m.run(() => Promise.all([named('child', () => m.run(() => {}))]))); }
  { const m = new Mutex(); named('owner', () => m.run(() => scope((s) => { s.go(() => m.lock(), { name: 'member' }); }))); }
  { const m = new Mutex(); named('caller', () => m.run(() => isolate(() => m.lock(), { name: 'isolated' }))); }
  await startServer(calling('b'), { name: 'a' });
  await startServer(calling('c'), { name: 'b', maxHeap: 2 ** 26 });
  start(await startServer(calling('a'), { name: 'c' }));
  {
    const m = new Mutex();
    const server = await startServer(() => ({ go: () => m.lock() }), { name: 'locking' });
    named('holder', () => m.run(() => server.withTimeout(Infinity).call.go()));
  }
  {
    const pool = await serverPool((key) => ({
      pass: (pool) => pool.get(key === 'x' ? 'y' : 'x').withTimeout(Infinity).call.pass(pool),
    }), { name: 'pool' });
    pool.get('x').withTimeout(Infinity).call.pass(pool);
  }
  {
    const asker = (name) => spawn(async (me) => { await (await me.receive()).ask('?'); }, { name });
    const [p, q] = [asker('p'), asker('q')];
    p.send(q);
    q.send(p);
  }

  // None of these is a deadlock.
  const gate = chan();
  { const m = new Mutex(); named('slow', () => m.run(() => gate.recv())); named('patient', () => m.run(() => {})); }
  { const m = new Mutex(); named('racer', () => m.run(() => Promise.race([named('rival', () => m.lock()), named('winner', () => gate.recv())]))); }
  {
    const [m, n, met] = [new Mutex(), new Mutex(), meeting(2)];
    named('released', () => m.run(async () => { m.unlock(); met.done(); await met.wait(); await sleep(200); await n.lock(); }));
    named('taker', async () => { await sleep(50); await m.run(async () => { met.done(); await gate.recv(); }); });
    named('second', () => n.run(async () => { await met.wait(); await m.lock(); }));
  }
  {
    const m = new Mutex(), cond = new Cond(m), met = meeting(1);
    named('relocking', () => m.run(() => { met.done(); return cond.wait(); }));
    named('signaller', async () => { await met.wait(); await m.run(() => { cond.signal(); return gate.recv(); }); });
  }
  {
    const helped = spawn(async (me) => {
      const other = await me.receive();
      go(async () => { await gate.recv(); (await me.receive()).reply(1); });
      await other.ask('?');
    }, { name: 'helped' });
    helped.send(spawn(async (me) => { const question = await me.receive(); question.reply(await helped.ask('?')); }));
  }

  function later() {
    lockCycle('left again', 'right again');
    const m = new Mutex();
    named('last', async () => { await m.run(() => m.run(() => {})); });
  }
  ${GOING_ON}`;

const LEAKS = `
  const cleaned = (name) => console.log('cleaned ' + name);
  function leak() {
    { const c = chan(); go(() => c.send(1), { name: 'sender' }); }
    { const c = chan(); for (let i = 0; i < 3; i++) go(async () => { for await (const job of c) console.log(job); }, { name: 'pool' }); }
    { const [a, b] = [chan(), chan()]; go(() => select({ a, b: b.offer(1) }), { name: 'chooser' }); }
    { const group = new WaitGroup(); group.add(1); go(() => group.wait(), { name: 'group' }); }
    { const m = new Mutex(); m.tryLock(); go(() => m.lock(), { name: 'locker' }); }
    { const c = chan(), data = {}; const dropped = go(async () => { data.x = await c.recv(); }, { name: 'dropped' }); }
    go(async () => { await go(() => chan().recv(), { name: 'child' }); }, { name: 'parent' });
    go(() => scope((s) => { s.go(() => new Semaphore(0).acquire(), { name: 'member' }); }), { name: 'owner' });
    {
      const c = chan(2), label = 'guarded';
      go(async () => {
        try { for (const n of [1, 2, 3]) await c.send(n); } finally { cleaned(label + c.tryRecv().value + c.length); }
      }, { name: 'guarded' });
    }
  }
  leak();
  function collectOften() { setInterval(() => process.getBuiltinModule('node:vm').runInNewContext('gc')(), 400); }
  collectOften();
  const lock = new Mutex();
  const host = spawn(async (me) => {
    collectOften();
    go(async () => { try { await chan().recv(); } finally { cleaned('hosted'); } }, { name: 'hosted' });
    go(async () => { await lock.run(async () => { await chan().recv(); }); }, { name: 'holding' });
    for await (const [name, a, b] of me) listen(name, a, b);
  });
  function listen(name, a, b) {
    if (b) go(() => select({ a, b }), { name });
    else go(async () => console.log(name, await a.recv()), { name });
  }
  (() => { host.send(['shared', chan()]); host.send(['shared select', chan(), chan()]); })();

  // Somebody can still reach or cancel each of these.
  const kept = { local: chan(), shared: chan(), sent: chan(1), moved: chan() };
  listen('local', kept.local);
  listen('moved', kept.moved);
  host.send(['kept shared', kept.shared]);
  (() => { const c = chan(); host.send(['in a message', c]); kept.sent.trySend(c); })();
  const handle = go(async () => { try { await chan().recv(); } finally { cleaned('handle'); } }, { name: 'handle' });
  // Its channels are in shared memory, and it alone holds them.
  const keeper = spawn(async (me) => {
    const [used, given] = [chan(), chan()];
    await isolate(() => [used, given].length, { maxHeap: 2 ** 26 });
    listen('used', used);
    listen('given', given);
    const question = await me.receive();
    await used.send(5);
    question.reply(given);
    await me.receive();
  });
  async function later() {
    await kept.local.send(1);
    await kept.shared.send(2);
    await (await kept.sent.recv()).send(3);
    const { moved } = kept;
    await isolate(() => moved.send(4));
    await (await keeper.ask('channel')).send(6);
    handle.cancel();
    await handle.catch(() => {});
    console.log(dump({ print: false }));
    host.exit();
    await lock.run(() => console.log('unlocked'));
  }
  go(() => select({}), { name: 'no cases' });
  go(() => void (async () => 1 + await chan().recv())().finally(() => cleaned('callback')).catch(() => {}));
  go(() => sleep(Infinity), { name: 'sleeper' });
  ${GOING_ON}`;

describe('while the program goes on', { concurrency: 5 }, () => {
  test('each cycle is reported once, in order, and no wait that can still end', () =>
    watched(CYCLES, {}, async (program) => {
      const cycles = [
        ['left', 'right'],
        ['here', 'there'],
        ['twice'],
        ['once'],
        ['child', 'parent'],
        ['member', 'owner'],
        ['caller', 'isolated'],
        ['a', 'b', 'c'],
        ['holder', 'locking'],
        ['pool/x', 'pool/y'],
        ['p', 'q'],
      ];
      await untilNamed(program, cycles.flat());
      program.signal('SIGUSR2');
      await untilNamed(program, ['last']);
      const fromLeast = (names) => {
        const first = names.indexOf([...names].sort()[0]);
        return [...names.slice(first), ...names.slice(0, first)];
      };
      assert.deepEqual(
        reportsIn(program.stderr, 'partial deadlock').map(fromLeast).sort(),
        [...cycles, ['last']].sort(),
      );
      assert.match(
        program.stderr,
        /task "left" waits for a lock\n +at app\.ts:3:\d+\n +at both \(app\.ts:3:\d+\)\n +at app\.ts:9:/,
      );
      assert.match(program.stderr, /process "b" waits for an answer\n +at go \(app\.ts:5:/);
      assert.match(program.stderr, /this waits for itself\n\ntask "twice"/);
    }));

  test('a cycle is reported in a program that has no task', () =>
    watched(`const m = new Mutex(); m.run(() => m.run(() => {})); ${GOING_ON}`, {}, (program) =>
      program.until(
        'stderr',
        /^heddle: partial deadlock: this waits for itself\n\nan async call waits for a lock\n +at app\.ts:1:/,
      ),
    ));

  test('each leak is reported once, and the task is still listed and cleaned up. The others can still be woken', () =>
    watched(LEAKS, { flags: ['--expose-gc'] }, async (program) => {
      const leaks =
        'sender pool chooser group locker dropped child parent member owner guarded hosted holding shared'.split(' ');
      await untilNamed(program, [...leaks, 'shared select']);
      assert.equal(program.stdout, '');
      program.signal('SIGUSR2');
      const lines = ['local 1', 'kept shared 2', 'in a message 3', 'moved 4', 'used 5', 'given 6', 'unlocked'];
      for (const line of [...lines, 'cleaned handle', 'cleaned hosted'])
        await program.until('stdout', new RegExp(`^${line}$`, 'm'));
      program.signal('SIGTERM');
      assert.deepEqual(await program.ended, [143, null]);
      assert.match(program.stdout, /^cleaned guarded11$/m);
      assert.match(program.stdout, /^cleaned callback$/m);
      assert.match(program.stdout, /^3 × task "pool" waits for a value from a channel \(leaked\) \[\d+ s, /m);
      assert.match(program.stderr, /task "sender" waits for room in a channel \(leaked\)\n +at app\.ts:4:/);
      assert.deepEqual(reportsIn(program.stderr, 'leak').flat().sort(), [...leaks, 'shared select'].sort());
    }));

  test('a leak is reported in an idle program, unless HEDDLE_DETECT is 0', () => {
    const source = `go(() => chan().recv()); const m = new Mutex(); m.run(() => m.run(() => {})); console.log('ready');
      const later = () => console.log('later'); ${GOING_ON}`;
    return watched(source, { env: { HEDDLE_DETECT: '0' } }, async (quiet) => {
      await quiet.until('stdout', /ready/);
      await watched(source, {}, (program) => program.until('stderr', /heddle: leak: .*\n\na task waits for a value/));
      quiet.signal('SIGUSR2');
      await quiet.until('stdout', /later/);
      assert.equal(quiet.stderr, '');
    });
  });
});
