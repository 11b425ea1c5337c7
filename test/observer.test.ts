// What the observer's server says, and whom it lets in. `observer-page.test.ts` has the page.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { self } from 'heddle';
import { SiteTallies } from '../src/diagnostics/site-tallies.ts';
import { reals } from '../src/platform/region.ts';
import { get } from './support/net.ts';
import { observe } from './support/observer.ts';
import { node, ROOT, runProgram } from './support/run.ts';

const REGISTER = ['--import', join(ROOT, 'dist/register.js')];
const ADDRESS = /^heddle: observer at http:\/\/127\.0\.0\.1:(\d+)\/([0-9a-f]{32})\/$/gm;
const FIB = 'const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));';

const outline = ({ label, restarts, process, children }) => [
  `${label} ${restarts} ${process.name ?? process}`,
  ...(children ?? []).flatMap(outline).map((line) => `  ${line}`),
];

describe('the observer', { concurrency: 2 }, () => {
  test('keeps no program alive, and leaves its output, its deadlock and --explain as they are', async () => {
    const source = "import { chan, go } from 'heddle'; console.log(await go(() => 1)); await chan().recv();";
    const { code, stdout, stderr } = await runProgram(source, { flags: ['--observe', '--explain'] });
    assert.deepEqual([code, stdout], [2, '1\n']);
    assert.equal(stderr.match(ADDRESS).length, 1);
    assert.match(stderr, /deadlock.*parallel \(1 task;/s);
  });

  test('takes the port that it is given, and a child process takes another', async () => {
    const holder = createServer().listen(0, '127.0.0.1');
    await once(holder, 'listening');
    const port = String(holder.address().port);
    const taken = await runProgram('console.log(1)', { flags: ['--observe-port', port] });
    assert.deepEqual([taken.code, taken.stdout], [9, '']);
    assert.match(taken.stderr, new RegExp(`^heddle: The observer cannot start: .*EADDRINUSE.*:${port}\n$`));
    await once(holder.close(), 'close');

    const source = "import { fork } from 'node:child_process'; if (!process.send) fork(process.argv[1]);";
    const env = { HEDDLE_OBSERVE: '1', HEDDLE_OBSERVE_PORT: 'the flag wins' };
    const { code, stderr } = await runProgram(source, { flags: ['--observe-port', port], env });
    const [parent, child] = stderr.matchAll(ADDRESS);
    assert.deepEqual([code, parent[1]], [0, port], stderr);
    assert.notEqual(child[1], port);
    assert.notEqual(child[2], parent[2]);
  });

  test('refuses a port that is none', async () => {
    for (const port of ['http', '65536']) {
      const { code, stderr } = await node([...REGISTER, '-e', '0'], { env: { HEDDLE_OBSERVE_PORT: port } });
      assert.equal(code, 9);
      assert.match(stderr, new RegExp(`HEDDLE_OBSERVE_PORT must be a whole number from 0 to 65535, not "${port}"`));
    }
  });

  test('needs its token and a loopback host on every path, and names what is wrong with a question', async () => {
    using app = await observe('', { args: REGISTER, env: { HEDDLE_OBSERVE: '1' } });
    const statusOf = async (path, options) => (await get(app, path, options)).status;
    const wrongToken = app.pathname.replace(/\w/, (digit) => (digit === '0' ? '1' : '0'));
    for (const path of ['', 'page.js', 'news', 'processes', 'process?id=0', 'tree']) {
      for (const prefix of ['/', wrongToken, app.pathname.slice(0, -2)])
        assert.equal(await statusOf(prefix + path), 403);
      for (const host of ['example.test', `127.0.0.1.example.test:${app.port}`, 'localhost:1@example.test'])
        assert.equal(await statusOf(app.pathname + path, { headers: { host } }), 403);
    }
    assert.equal(await statusOf(app.pathname, { headers: { host: 'localhost:9000' } }), 200);
    assert.equal(await statusOf(app.pathname, { body: 'x' }), 405);
    for (const path of ['../package.json', 'constructor']) assert.equal(await statusOf(app.pathname + path), 404);
    const complaints = {
      'processes?sort=age': /^"sort" must be one of id, name/,
      'processes?order=up': /^"order" must be one of/,
      'processes?limit=501': /^"limit" must be a whole number from 1 to 500/,
      [`processes?search=${'x'.repeat(101)}`]: /^"search" may have 100 characters/,
      process: /^"id" must be a whole number/,
    };
    for (const [path, complaint] of Object.entries(complaints)) {
      const { status, text } = await get(app, app.pathname + path);
      assert.equal(status, 400);
      assert.match(text, complaint);
    }
    assert.equal((await app.ask(`processes?search=${'%01'.repeat(100)}`)).matches, 0);
    const { headers } = await get(app, app.pathname);
    assert.match(headers['content-security-policy'], /^default-src 'none'; script-src 'self';/);
    assert.doesNotMatch(headers['content-security-policy'], /unsafe|\*/);
    assert.equal(headers['referrer-policy'], 'no-referrer');
    assert.equal(await app.finish(), 0);
  });

  test('sorts and searches the processes of all threads, and sends only the first rows', async () => {
    const COUNT = 20_000;
    using app = await observe(`${FIB}
      const idle = () => sleep(1e9);
      for (const first of [0, ${COUNT / 2}])
        spawn(() => {
          for (let i = first; i < first + ${COUNT / 2}; i++) {
            const pid = spawn(idle, { name: 'Idler ' + i });
            if (i % 4000 === 1) for (let j = 0; j < (i + 3999) / 4000; j++) pid.send(j);
          }
        });
      spawn(async (me) => { me.register('alias'); fib(30); await idle(); }, { name: 'thinker', on: 'dirty-cpu' });
      spawn(async function nameless() { await idle(); });`);
    const names = (query, count) =>
      app.until(`processes?${query}`, ({ rows, matches }) => matches === count && rows.map(({ name }) => name));
    assert.equal((await names('', COUNT + 3)).length, 50);
    const thinker = await app.row('alias', ({ state }) => state.startsWith('waits'));
    assert.ok(thinker.cpu > 0 && thinker.reductions > 1e6);
    assert.deepEqual(await names('sort=reductions&limit=1', COUNT + 3), ['thinker']);
    assert.deepEqual(await names('sort=mailbox&limit=3', COUNT + 3), ['Idler 16001', 'Idler 12001', 'Idler 8001']);
    assert.deepEqual(await names('sort=name&search=iDLER+1999&limit=2', 11), ['Idler 19999', 'Idler 19998']);
    assert.deepEqual(await names('sort=name&order=ascending&limit=2', COUNT + 3), ['Idler 0', 'Idler 1']);
    assert.deepEqual(await names('sort=id&order=ascending&limit=1', COUNT + 3), ['main program']);
    assert.deepEqual(await names(`search=%23${thinker.id}`, 1), ['thinker']);
    assert.deepEqual(await names('search=app.ts', 1), ['nameless (app.ts:11)']);
    const rows = await app.until('processes?limit=500', ({ rows }) => rows);
    assert.deepEqual(
      rows,
      rows.toSorted((a, b) => b.cpu - a.cpu),
    );
    assert.equal(new Set(rows.map(({ id }) => id)).size, 500);
  });

  test("shows a process's stacks and ties, and then that it has ended", async () => {
    using app = await observe(`
      async function helper(work) { await work.recv(); }
      async function listen(me) { await me.receive(); }
      const pid = spawn(async (me) => {
        const work = chan();
        me.register('clerk');
        me.trapExits = true;
        go(() => helper(work, me), { name: 'helper' });
        await listen(me);
      }, { link: true });
      await cue();
      pid.send(1);`);
    const { id } = await app.row('clerk');
    const isParked = ({ tasks }) => tasks.length === 2 && tasks.every((task) => task.includes('waits for'));
    const found = await app.until(`process?id=${id}`, ({ process }) => process && isParked(process) && process);
    const { state, registeredNames, links, trapsExits, tasks } = found;
    assert.deepEqual([state, registeredNames, links, trapsExits], ['waits for a message', ['clerk'], 1, true]);
    assert.match(
      tasks[0],
      /waits for a message \[(under 1|\d+) s, thread \d\]\n +at listen \(\S+app\.ts:3:\d+\)\n +at \S+app\.ts:9:\d+$/,
    );
    assert.match(tasks[1], /"helper" waits for a value from a channel.*\n +at helper \(\S+app\.ts:2:\d+\)/);
    app.next();
    await app.until(`process?id=${id}`, ({ process }) => process === undefined);
    await app.until('processes', ({ matches }) => matches === 1);
  });

  test('keeps the id, the account and the children of a process that moves', async () => {
    // Stress packs it and restores it at every point.
    using app = await observe(
      `const pid = spawn(async (me) => {
        const children = new Map();
        me.showChildren(children);
        for await (const turns of me) {
          for (let i = 0; i < turns; i++);
          children.set('turns', { pid: undefined, restarts: turns });
        }
      }, { name: 'mover' });
      for (const turns of [300, 5]) { pid.send(turns); await cue(); }
      console.log(stats().migrations);`,
      { env: { HEDDLE_STRESS: '1' } },
    );
    const after = (turns) => app.until('tree', ({ roots }) => roots[0]?.children[0]?.restarts === turns && roots);
    const [{ process: before }] = await after(300);
    app.next();
    const [{ process }, ...others] = await after(5);
    assert.deepEqual([process.id, others], [before.id, []]);
    assert.ok(before.reductions >= 300 && process.reductions > before.reductions && process.cpu > before.cpu);
    app.next();
    assert.ok(Number(await app.line()) > 300);
  });

  test('charges a process for its tasks on other threads', async () => {
    // A dirty thread runs only the body.
    using app = await observe(`
      function spin() { console.log(currentThread()); for (;;); }
      spawn(async () => { await go(spin); }, { name: 'boss', on: 'dirty-io' });`);
    const thread = Number(await app.line());
    const boss = await app.row('boss', ({ cpu, reductions }) => cpu > 100 && reductions > 1e6);
    assert.notEqual(boss.thread, thread);
  });

  test('joins supervisors and pools into trees, with their restarts, and lists crashes', async () => {
    using app = await observe(`
      const create = () => ({ fail(text) { throw new RangeError(text); }, ping() {} });
      const server = (id, options) => ({ id, start: () => startServer(create, options) });
      const inner = () => supervise({ children: [
        server('flaky', { name: 'flaky', on: 'dirty-io' }),
        { id: 'done', restart: 'transient', start: () => spawn(() => {}) },
      ] });
      const top = await supervise({ name: 'top', children: [{ id: 'inner', start: inner }, server('steady')] });
      const pool = await serverPool(create, { name: 'keys' });
      const { serverNamed } = await import('heddle/otp');
      for (const text of ['one', 'two']) await serverNamed('flaky').call.fail(text).catch(() => {});
      await pool.get('a').call.fail('three').catch(() => {});
      await cue();
      await Promise.all([top.stop(), pool.stop()]);`);
    const expected = [
      'top 0 top',
      '  inner 0 supervisor',
      '    flaky 2 flaky',
      '    done 0 down',
      '  steady 0 server',
      'keys 0 keys',
      '  a 1 keys/a',
    ];
    await app.until('tree', ({ roots }) => roots.flatMap(outline).join() === expected.join());
    const { crashes } = await app.untilNews(({ crashes }) => crashes.length === 3);
    assert.deepEqual(
      crashes.map(({ name, text }) => `${name} ${text.split('\n')[0]}`),
      ['flaky RangeError: one', 'flaky RangeError: two', 'keys/a RangeError: three'],
    );
    assert.match(crashes[0].text, /\n +at .*fail \(\S+app\.ts:2:\d+\)/);
    app.next();
    await app.until('tree', ({ roots }) => roots.length === 0);
  });

  test('bounds what it keeps and sends, whatever the program does', async () => {
    using app = await observe(`
      const me = self(), children = new Map([[{}, null], ['self', { pid: me.pid, restarts: 1 }]]);
      children.set('getter', { get pid() { process.exit(1); } });
      for (let i = 0; i < 97; i++) children.set('child ' + i, { pid: undefined, restarts: 0 });
      me.showChildren(children);
      for (let i = 0; i < 120; i++) spawn((me) => { me.showChildren(new Map()); return me.receive(); });
      for (let i = 1; i <= 60; i++)
        await spawn(() => { throw new Error(i + 'x'.repeat(1e5)); }, { name: 'n'.repeat(1e4) }).join().catch(() => {});
      for (let i = 0; i < 30; i++) {
        const table = Object.assign(Object.create(null), { [Symbol.toStringTag]: 'Kind' + i });
        go(() => Object.keys(table));
      }
      for (let i = 0; i < 100; i++) go(() => sleep(1e9, children));
      console.log('ready');`);
    await app.line();
    const { crashes, sites } = await app.untilNews(({ sites }) => sites[0]?.tasks === 100);
    assert.deepEqual([crashes.at(-1).serial, ...sites.map(({ tasks }) => tasks)], [60, 100, 10, ...Array(20).fill(1)]);
    assert.deepEqual([crashes.length, crashes[0].name.length, crashes[0].text.length], [50, 201, 8000]);
    const { roots, otherSupervisors } = await app.until('tree', (tree) => tree.otherSupervisors === 21 && tree);
    const main = roots.find(({ label }) => label === 'main program');
    assert.deepEqual([roots.length, otherSupervisors, main.children.length, main.otherChildren], [100, 21, 50, 50]);
    assert.deepEqual(outline(main).slice(1, 4), ['  a child 0 down', '  self 1 main program', '  getter 0 down']);
    const { tasks, hasMoreTasks } = await app.until('process?id=0', ({ process }) => process);
    assert.ok(tasks.length >= 20 && tasks.length <= 21 && hasMoreTasks);
  });

  test('names a request by its path, forgets it at its end, and takes no notice of a simulation', async () => {
    using app = await observe(`
      const [{ serve }, { simulate }] = await Promise.all([import('heddle/net'), import('heddle/testing')]);
      await simulate(() => spawn(() => { throw new Error('simulated'); }).join().catch(() => {}));
      const gate = chan();
      const handler = () => async (request, response) => response.end(await gate.recv());
      console.log((await serve(handler, { port: 0, host: '127.0.0.1' })).port);
      await cue();
      await gate.send('done');
      await spawn(() => { throw new Error('real'); }).join().catch(() => {});`);
    const response = get({ port: await app.line() }, '/orders/7?secret=1');
    assert.equal((await app.row('GET')).name, 'GET /orders/7');
    app.next();
    assert.equal((await response).text, 'done');
    await app.until('processes?search=GET', ({ matches }) => matches === 0);
    const { crashes } = await app.untilNews(({ crashes }) => crashes.length > 0);
    assert.match(crashes[0].text, /^Error: real/);
  });

  test('says which go sites did not run in parallel, on any thread, and the exit code', async () => {
    using app = await observe(`
      const totals = [];
      for (let i = 0; i < 3; i++) await go(() => totals.push(i));
      for (let i = 0; i < 5; i++) await go(() => i);
      await spawn(async () => { let count = 0; await go(() => count++); }).join();
      await startServer(() => ({}));
      console.log('ready');
      await cue();
      process.exit(7);`);
    await app.line();
    const events = app.news();
    let last = (await events.next()).value;
    app.next();
    for await (last of events);
    assert.deepEqual([last.exitCode, last.parallelTasks, await app.finish()], [7, 5, 7]);
    assert.deepEqual(
      last.sites.map(({ site, reason, tasks }) => [site.match(/app\.ts:\d+/)[0], reason.split(/[,.]/)[0], tasks]),
      [
        ['app.ts:3', '`totals` is an Array', 3],
        ['app.ts:5', '`count` is a variable that is assigned after the capture', 1],
      ],
    );
  });

  test('answers while the main thread and a worker are stuck, with their stacks', async () => {
    using app = await observe(`
      function backtrack() { return /^(a+)+$/.test('a'.repeat(60) + 'b'); }
      spawn(() => backtrack(), { name: 'hog' });
      const isStuck = new Int32Array(new SharedArrayBuffer(4));
      spawn(async () => { while (!isStuck[0]) await sleep(5); throw new Error('late'); }, { name: 'victim', on: 'dirty-io' });
      function spin() { for (;;) isStuck[0] = 1; }
      await cue();
      spin();`);
    const hog = await app.row('hog', ({ state }) => state === 'running');
    await app.row('victim');
    app.next();
    const stackOf = (id, pattern) => app.until(`process?id=${id}`, ({ process }) => pattern.test(process?.tasks[0]));
    await stackOf(0, /^the main program is running.*\n +at spin \(\S+app\.ts:6:\d+\)/);
    await stackOf(hog.id, /is running.*at backtrack \(\S+app\.ts:2:\d+\)/s);
    await app.row('hog', ({ cpu }) => cpu > hog.cpu);
    await app.untilNews(({ crashes }) => crashes[0]?.name === 'victim');
    await app.untilNews(({ samples }) =>
      samples.at(-1)?.threads.some((each) => each.thread === hog.thread && each.isStuck),
    );
  });

  test('answers while the main thread is in native code, and says that it is silent', async () => {
    using app = await observe(`
      const { spawnSync } = await import('node:child_process');
      spawn(() => { for (;;); }, { name: 'spinner' });
      await cue();
      console.log('blocking');
      spawnSync(process.execPath, ['-e', 'process.stdin.resume()'], { stdio: ['inherit', 'ignore', 'ignore'] });`);
    await app.row('spinner');
    app.next();
    await app.line();
    for (;;) {
      const { silentThreads, rows } = await app.ask('processes');
      if (String(silentThreads) === '0' && String(rows.map(({ name }) => name)) === 'spinner') break;
    }
    await app.untilNews(({ samples }) => samples.at(-1)?.threads.some(({ load, queue }) => load > 0 && queue === 1));
  });
});

test("a site's count keeps that of a worker whose number another has taken", () => {
  const tallies = new SiteTallies();
  reals.set([3, 1, 20, 0, 100, 4], 1000);
  tallies.add(['a.ts:1:1', '', 1, 1000]);
  tallies.add(['a.ts:1:1', '', 2, 1002]);
  tallies.add(['a.ts:1:1', '', 1, 1004]);
  reals[1004]++;
  assert.deepEqual(tallies.verdicts(), [{ site: 'a.ts:1:1', reason: '', tasks: 124, moves: 5 }]);
});

test('showChildren takes only a Map', () => {
  assert.throws(() => self().showChildren([]), { name: 'TypeError', message: 'Expected a Map, not []' });
});

test("the runtime has none of the observer's code, and the page has uPlot with its licence", () => {
  const read = (path) => readFileSync(join(ROOT, path), 'utf8');
  assert.doesNotMatch(read('dist/runtime.js'), /class Account\b/);
  assert.doesNotMatch(read('dist/observer-probe.js'), /\b(reserve|defineMessage)\(/);
  for (const file of ['page.js', 'page.css'])
    assert.ok(read(`dist/observer/${file}`).includes(read('node_modules/uplot/LICENSE')));
});
