import assert from 'node:assert/strict';
import { Cancelled, chan, Exited, go, registered, sleep, spawn, stats, Table } from 'heddle';
import { serverNamed, serverPool, startServer, supervise } from 'heddle/otp';
import { marked } from 'marked';
import { crossing, play, REASONS, RESTARTS, STRATEGIES } from './otp/scenarios.ts';
import { it, range, reasonOf, reports, until } from './otp/support.ts';
import { drain } from './support/threads.ts';

const idle = (id, more = {}) => ({ id, start: () => spawn((me) => me.receive()), ...more });

/** For the children a, b, c and d, of which b ends and d is temporary: those stopped, and those started again. */
const GROUPS = {
  one_for_one: ['', 'b'],
  one_for_all: ['dca', 'abc'],
  rest_for_one: ['dc', 'bc'],
};

for (const strategy of STRATEGIES) {
  for (const restart of RESTARTS) {
    it(`${strategy} with a ${restart} child, for every exit reason`, async () => {
      for (const reason of REASONS) {
        const isCrash = reason === 'killed' || reason === 'boom';
        const restarts = restart === 'permanent' || (restart === 'transient' && isCrash);
        const [stopped, started] = restarts ? GROUPS[strategy] : ['', ''];
        const b = restarts ? ['b+'] : restart === 'transient' ? ['b-'] : [];
        const listed = ['a+', ...b, 'c+', ...(stopped.includes('d') ? [] : ['d+'])];
        const running = listed.filter((child) => child.endsWith('+')).map(([id]) => id);
        assert.deepEqual(await play(crossing(strategy, restart, reason)), [
          ...[...'abcd'].map((id) => `start ${id}`),
          ...(reason === 'killed' ? [] : [`stop b ${reason}`]),
          ...[...stopped].map((id) => `stop ${id} shutdown`),
          ...[...started].map((id) => `start ${id}`),
          `list ${listed.join(' ')}`,
          ...running.reverse().map((id) => `stop ${id} shutdown`),
        ]);
      }
    });
  }
}

async function killFirst(supervisor) {
  const [{ pid }] = await supervisor.children();
  pid.kill();
  await until(async () => (await supervisor.children())[0].pid !== pid);
}

it('restarts older than the window do not count', async () => {
  const supervisor = await supervise({ maxRestarts: 1, within: 5, children: [idle('a')] });
  for (const _ of range(3)) await killFirst(supervisor).then(() => sleep(10));
  assert.equal((await supervisor.children())[0].restarts, 3);
  await supervisor.stop();
});

it('a supervisor that gives up says why, and exits with shutdown', async () => {
  const supervisor = await supervise({ children: [{ id: 'brief', start: () => spawn(() => {}) }] });
  assert.equal(await reasonOf(supervisor.pid), 'shutdown');
  assert.match(reports(), /given up: its child "brief"/);
  await assert.rejects(supervisor.children(), Exited);
  await supervisor.stop();
});

it('a transient child that ends before it is linked stays down', async () => {
  const start = async () => {
    const pid = spawn(() => {});
    await pid.join();
    return pid;
  };
  const supervisor = await supervise({ children: [{ id: 'a', restart: 'transient', start }] });
  assert.deepEqual(await supervisor.children(), [{ id: 'a', pid: undefined, restarts: 0 }]);
  await supervisor.stop();
});

it('a child that spins is stopped, and one that traps exits and spins is killed', async () => {
  const spinner = (id, traps) => ({
    id,
    shutdown: traps ? 20 : 60_000,
    async start() {
      const ready = chan(1);
      const pid = spawn((me) => {
        me.trapExits = traps;
        ready.trySend(true);
        for (;;);
      });
      await ready.recv();
      return pid;
    },
  });
  const supervisor = await supervise({ children: [spinner('a', false), spinner('b', true)] });
  const children = await supervisor.children();
  await supervisor.stop();
  assert.deepEqual(await Promise.all(children.map(({ pid }) => reasonOf(pid))), ['shutdown', 'killed']);
});

it('a supervisor follows a linked parent whatever its reason, and outlives any other link', async () => {
  const bound = await spawn(() => supervise({ link: true, children: [idle('a')] })).join();
  assert.equal(await reasonOf(bound.pid), 'normal');
  const free = await spawn(() => supervise({ children: [idle('a')] })).join();
  const stranger = spawn((me) => {
    me.link(free.pid);
    me.pid.kill();
  });
  assert.equal(await reasonOf(stranger), 'killed');
  assert.equal((await free.children()).length, 1);
  await free.stop();
});

it('a child that is starting when its supervisor is killed does not stay behind', async () => {
  const starting = chan(1);
  const create = async () => {
    starting.trySend(true);
    await chan().recv();
  };
  const supervisor = await supervise({ children: [] });
  const adding = supervisor.startChild({ id: 'a', start: () => startServer(create, { name: 'slow' }) });
  await starting.recv();
  const pid = registered('slow');
  supervisor.pid.kill();
  await assert.rejects(adding, Exited);
  assert.equal(await reasonOf(pid), 'shutdown');
});

it('a killed inner supervisor comes back, though its child needs time to give up its name', async () => {
  const create = () => ({ ping: () => 'pong', onStop: () => sleep(5) });
  const named = { id: 'named', start: () => startServer(create, { name: 'lingers' }) };
  const inner = { id: 'inner', start: () => supervise({ children: [named] }) };
  const supervisor = await supervise({ maxRestarts: 50, within: 600_000, children: [inner] });
  await killFirst(supervisor);
  await until(async () => (await supervisor.children())[0].pid);
  assert.equal(await serverNamed('lingers').call.ping(), 'pong');
  await supervisor.stop();
});

it('cancelling supervise, or aborting its signal, stops what has started', async () => {
  const events = chan(9);
  const child = (id) => ({ id, start: () => startServer(() => ({ onStop: () => events.trySend(id) })) });
  const early = go(() => supervise({ children: [child('never')] }));
  early.cancel();
  await assert.rejects(early, Cancelled);
  drain(events);
  const controller = new AbortController();
  const supervisor = await supervise({ signal: controller.signal, children: [child('a'), child('b')] });
  controller.abort();
  assert.equal(await reasonOf(supervisor.pid), 'shutdown');
  assert.deepEqual(drain(events), ['b', 'a']);
});

it('each restart begins from the same captured values', async () => {
  const seed = [1];
  const start = () => startServer(() => ({ grow: () => seed.push(0) && seed.length }), { name: 'seeded' });
  const supervisor = await supervise({ children: [{ id: 'a', start }] });
  assert.equal(await serverNamed('seeded').call.grow(), 2);
  await killFirst(supervisor);
  assert.equal(await serverNamed('seeded').call.grow(), 2);
  await supervisor.stop();
});

class Renderer {
  render(text) {
    return marked(text);
  }
}

it('children may use a package, from the start or when added, and after a restart', async () => {
  const spec = (name) => ({ id: name, start: () => startServer(() => new Renderer(), { name }) });
  const supervisor = await supervise({ strategy: 'one_for_all', children: [spec('first')] });
  await supervisor.startChild(spec('second'));
  await killFirst(supervisor);
  for (const name of ['first', 'second']) assert.equal(await serverNamed(name).call.render('# a'), '<h1>a</h1>\n');
  await supervisor.stop();
});

it('a pool as a child is stopped with its servers', async () => {
  const [made, stopped] = [chan(1), new Table()];
  const start = async () => {
    const pool = await serverPool((key) => ({ ping() {}, onStop: (reason) => stopped.set(key, reason) }));
    made.trySend(pool);
    return pool;
  };
  const supervisor = await supervise({ children: [{ id: 'pool', start }] });
  await (await made.recv()).get('k').call.ping();
  await supervisor.stop();
  assert.deepEqual([...stopped], [['k', 'shutdown']]);
});

it('bad specifications are refused by name', async () => {
  const refuses = (spec, pattern) => assert.rejects(supervise(spec), pattern);
  await refuses(undefined, /needs an object/);
  await refuses({}, /"children"/);
  await refuses({ strategy: 'all', children: [] }, /"strategy"/);
  await refuses({ maxRestarts: -1, children: [] }, /"maxRestarts"/);
  await refuses({ withn: 1, children: [] }, /withn/);
  await refuses({ children: [idle('a', { restart: 'always' })] }, /"restart"/);
  await refuses({ children: [idle('a', { shutdown: 'brutal' })] }, /"shutdown"/);
  await refuses({ children: [idle('a'), idle('a')] }, /already has a child "a"/);
  await refuses({ children: [{ id: 'a', start: () => 1 }] }, /must give a Pid/);
  const supervisor = await supervise({ children: [] });
  await assert.rejects(supervisor.stopChild('x'), /no child "x"/);
  await supervisor.stop();
});

it('no process is left behind', async () => {
  await until(() => stats().processes === 1);
  assert.equal(stats().processes, 1);
});
