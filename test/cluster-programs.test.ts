// Whole programs in a cluster: joining, security, code that differs, and nodes that die or are only busy.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { nkeys } from '@nats-io/transport-node';
import { spawn } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { PATIENT, startBroker, startNode, withNats } from './support/cluster.ts';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const JOIN = `import { joinCluster } from 'heddle/cluster';
  const cluster = await joinCluster(JSON.parse(process.env.JOIN));
  console.log('joined');`;

describe('joining', withNats, () => {
  test('bad options, and a node with no cluster, are refused', async () => {
    const servers = '127.0.0.1:1';
    await assert.rejects(joinCluster({ servers }), /needs the option "cluster"/);
    await assert.rejects(joinCluster({ servers: [], cluster: 'a' }), /"servers" must be an address or a list/);
    await assert.rejects(joinCluster({ servers, cluster: 'a.>' }), /"cluster" must be up to 64 letters/);
    await assert.rejects(
      joinCluster({ servers, cluster: 'a', tls: { checkServerIdentity() {} } }),
      /must be plain data/,
    );
    assert.throws(() => spawn(() => {}, { on: { name: 'b' } }), /this program has joined no cluster/);
  });

  test('a broker that is silent or absent is an error that says so, and shows no password', async () => {
    const sockets = [];
    const silent = createServer((socket) => sockets.push(socket)).listen(0, '127.0.0.1');
    await once(silent, 'listening');
    const address = `127.0.0.1:${silent.address().port}`;
    const options = { servers: `nats://ada:secret@${address}`, cluster: 'a', timeout: 150 };
    const message = `Cannot join the cluster "a": no NATS server has answered at nats://${address} within 150 ms`;
    await assert.rejects(joinCluster(options), { message });
    for (const socket of sockets) socket.destroy();
    await once(silent.close(), 'close');
    await assert.rejects(joinCluster(options), { message });
  });

  test('a broker with no JetStream is an error that says so', async () => {
    await using broker = await startBroker({ jetstream: false });
    await assert.rejects(joinCluster({ servers: broker.servers, cluster: 'a', ...PATIENT }), /has no JetStream/);
  });

  test('TLS, a password and an NKey pass through, and the documented permissions are enough', async () => {
    const folder = folderWith({});
    const [certFile, keyFile] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1,DNS:localhost';
    execFileSync('openssl', [...request.split(' '), '-out', certFile, '-keyout', keyFile], { stdio: 'ignore' });
    const key = nkeys.createUser();
    const permissions = `permissions: {
      publish: ["heddle.shop.>", "$KV.heddle-shop-members.>", "$KV.heddle-shop-names.>", "$JS.API.>", "$JS.FC.>"]
      subscribe: ["heddle.shop.>"] }`;
    await using broker = await startBroker({
      config: `tls { cert_file: "${certFile}", key_file: "${keyFile}" }
        authorization { users: [{ user: ada, password: secret, ${permissions} }, { nkey: ${key.getPublicKey()} }] }`,
    });
    const open = { servers: broker.servers, cluster: 'shop', ...PATIENT };
    const options = { ...open, tls: { caFile: certFile }, user: 'ada', pass: 'secret' };
    await assert.rejects(
      joinCluster({ ...open, user: 'ada', pass: 'secret' }),
      /cannot be used: self.signed certificate/,
    );
    await assert.rejects(joinCluster({ ...options, pass: 'wrong' }), /cannot be used: Authorization Violation/);
    await using other = await startNode({ ...open, tls: options.tls, nkey: Buffer.from(key.getSeed()).toString() });
    await assert.rejects(joinCluster({ ...options, deadAfter: 1000 }), /its "deadAfter" is 60000, not 1000/);
    // A program may join again once it has left.
    for (let time = 0; time < 2; time++) {
      const cluster = await joinCluster({ ...options, name: 'a' });
      await assert.rejects(joinCluster(options), /already in a cluster/);
      const [on] = await cluster.peers({ atLeast: 1 });
      assert.equal(await spawn(() => process.pid, { on }).join(), other.pid);
      await cluster.leave();
    }
  });

  test('a token passes through', async () => {
    await using broker = await startBroker({ config: 'authorization { token: secret }' });
    const options = { servers: broker.servers, cluster: 'a', ...PATIENT };
    await assert.rejects(joinCluster({ ...options, token: 'wrong' }), /Authorization Violation/);
    const cluster = await joinCluster({ ...options, name: 'a', token: 'secret' });
    assert.equal(cluster.node.name, 'a');
    await cluster.leave();
  });
});

describe('programs', { ...withNats, concurrency: 2, timeout: 120_000 }, async () => {
  const broker = await startBroker();
  after(() => broker.kill());
  const { servers } = broker;

  // A machine that is overloaded pauses whole programs for longer than the default allows.
  test('a node that is killed is down, but not one whose main thread is stuck for longer', () =>
    killOneOfThree({ cluster: 'deaths' }).catch(() => killOneOfThree({ cluster: 'slow-deaths', deadAfter: 15_000 })));

  async function killOneOfThree(more) {
    const options = { servers, timeout: PATIENT.timeout, ...more };
    // It is stuck from the signal until it reads a byte.
    const stuck = `${JOIN} import { readSync } from 'node:fs';
      process.on('SIGUSR2', () => { console.log('stuck'); readSync(0, Buffer.alloc(1)); });
      console.log('ready');`;
    const watcher = `${JOIN} import { self, sleep, spawn } from 'heddle';
      const nodes = await cluster.peers({ atLeast: 2 });
      for (const event of ['up', 'down']) cluster.on(event, ({ name }) => console.log(event, name));
      const [onBusy, onDoomed] = nodes.map((on) => spawn(async (me) => { for await (const question of me) question.reply('alive'); }, { on }));
      await Promise.all([onBusy.ask(0), onDoomed.ask(0)]);
      self().monitor(onDoomed);
      console.log('watching');
      console.log((await self().receive()).reason, await onDoomed.ask(0).catch((error) => error.reason));
      console.log(await onBusy.ask(0));
      console.log(await spawn(() => 'again', { on: (await cluster.peers({ atLeast: 2 }))[1] }).join());
      await cluster.leave();`;
    const folder = folderWith({ 'stuck.ts': stuck, 'watcher.ts': watcher });
    const start = (name, script) => startNode({ ...options, name }, { script: join(folder, script) });
    const nodes = await Promise.all([start('a', 'watcher.ts'), start('busy', 'stuck.ts'), start('doomed', 'stuck.ts')]);
    const [a, busy, doomed] = nodes;
    try {
      await Promise.all([a.printed(/watching/), busy.printed(/ready/)]);
      busy.child.kill('SIGUSR2');
      await busy.printed(/stuck/);
      await doomed.kill();
      const twin = start('busy', 'stuck.ts');
      twin.then((node) => node.kill()).catch(() => {});
      await assert.rejects(twin, /Cannot join the cluster ".*deaths": a node is already named "busy"/);
      await a.printed(/noconnection/);
      busy.child.stdin.write('x');
      await a.printed(/alive/);
      nodes.push(await start('doomed', 'stuck.ts'));
      assert.equal(await a.ended, 0);
      const lines = ['joined', 'watching', 'down doomed', 'noconnection noproc', 'alive', 'up doomed', 'again'];
      assert.deepEqual(a.output.split('\n').slice(0, 7).sort(), lines.sort());
    } finally {
      await Promise.all(nodes.map((node) => node.kill()));
    }
  }

  test('the example counts primes on two nodes', async () => {
    const script = join(ROOT, 'examples/cluster.ts');
    await using _other = await startNode({ servers, cluster: 'primes', timeout: PATIENT.timeout });
    const { stdout, stderr } = await node([CLI, 'run', '--threads', '1', script, servers, '100000']);
    assert.match(stdout, /^9592 primes below 100000, counted on 2 nodes$/m, stderr);
  });

  test('a node with another build of Heddle is reported, and left out', async () => {
    const folder = folderWith({ 'app.js': JOIN });
    cpSync(join(ROOT, 'dist'), join(folder, 'heddle'), { recursive: true, filter: (path) => !path.endsWith('types') });
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
    appendFileSync(join(folder, 'heddle/peers.js'), '// another');
    const options = { servers, cluster: 'builds', ...PATIENT };
    await using _other = await startNode(
      { ...options, name: 'other' },
      { script: join(folder, 'app.js'), cli: join(folder, 'heddle/cli.js') },
    );
    const cluster = await joinCluster(options);
    try {
      const [{ message }] = await once(cluster, 'fault');
      assert.equal(message, 'The node "other" runs another build of Heddle, and is left out');
      assert.deepEqual(await cluster.peers(), []);
      await assert.rejects(spawn(() => {}, { on: { name: 'other' } }).join(), { reason: 'noconnection' });
    } finally {
      await cluster.leave();
    }
  });

  test('each node takes code from its own application, wherever that is, and only if it is the same', async () => {
    const common = {
      'app/package.json': '{"type":"module"}',
      'app/node_modules/where/package.json': '{"type":"module","main":"index.js"}',
      'app/node_modules/where/index.js': 'export const where = () => import.meta.url;',
      'app/shapes.ts': `const FACTOR = Number(process.env.FACTOR);
        export const Color = { red: 1 };
        export class Plain { color = Color.red; }
        export class Scaled { get factor() { return FACTOR; } }`,
      'app/caller.ts': `import { version } from './differs.ts'; export const call = () => version();`,
      'outside.ts': `console.log('loaded outside.ts'); export const outside = () => 1;`,
      'app/main.ts': `${JOIN}
        import { Refusal, startServer } from 'heddle/otp';
        import { Plain, Scaled } from './shapes.ts';
        if (cluster.node.name === 'b') {
          await startServer(() => ({ judge: (value) => [value instanceof Plain, value instanceof Scaled, value.factor], refuse() { throw new Refusal(); } }), { name: 'judge' });
          console.log('serving');
        } else await import('./lead.ts').then(({ lead }) => lead(cluster));`,
      'app/lead.ts': `import { isolate, self, spawn } from 'heddle';
        import { Refusal, serverNamed } from 'heddle/otp';
        import { where } from 'where';
        import { outside } from '../outside.ts';
        import { call } from './caller.ts';
        import { Version, version } from './differs.ts';
        import { linked } from './linked.ts';
        import { Plain, Scaled } from './shapes.ts';
        const main = self().pid;
        let count = 0;
        const bump = () => count++;
        export async function lead(cluster) {
          const [on] = await cluster.peers({ atLeast: 1 });
          const say = (promise) => promise.then((value) => console.log(JSON.stringify(value)), (error) => console.log(String(error)));
          bump();
          const greet = () => isolate(() => main.send('hello'), { on }).then(() => self().receive());
          await greet();
          await say(isolate(() => [where().includes('/second%20copy/'), count], { on }));
          await say(isolate(() => serverNamed('judge').withTimeout(60_000).call.judge(new Plain()), { on }));
          await say(isolate(() => serverNamed('judge').call.judge(new Scaled()), { on }));
          await say(isolate(() => serverNamed('judge').call.refuse().catch((error) => error instanceof Refusal), { on }));
          const echo = spawn(async (me) => { for await (const mail of me) mail.reply(mail.message); }, { on });
          for (const body of [version, () => call(), () => call(), outside, linked]) await say(spawn(body, { on }).join());
          await say(echo.ask(new Version()));
          await say(echo.ask('still there'));
          echo.send(new Version());
          await say(echo.join());
          await say(greet());
          await cluster.leave();
        }`,
    };
    const differs = (version) => `export const version = () => ${version}; export class Version {}`;
    const linked = 'export const linked = () => 1;';
    const first = folderWith({ ...common, 'app/differs.ts': differs(1), 'app/linked.ts': linked });
    const moved = Object.entries({ ...common, 'app/differs.ts': differs(2), 'linked.ts': linked });
    const second = join(
      folderWith(Object.fromEntries(moved.map(([name, text]) => [`second copy/${name}`, text]))),
      'second copy',
    );
    symlinkSync(join(second, 'linked.ts'), join(second, 'app/linked.ts'));
    const start = (name, folder, FACTOR) =>
      startNode(
        { servers, cluster: 'code', name, ...PATIENT },
        { script: join(folder, 'app/main.ts'), env: { FACTOR } },
      );
    await using b = await start('b', second, '2');
    await b.printed(/serving/);
    await using a = await start('a', first, '1');
    assert.equal(await a.ended, 0, a.output);
    const otherCode = 'The node "b" has other code in differs.ts. Give every node the same version';
    assert.deepEqual(a.output.split('\n').slice(2), [
      '[true,1]',
      '[true,false,null]',
      // A class that reads another value there is another class.
      '[false,false,1]',
      'true',
      ...Array(3).fill(`CodeMismatch: ${otherCode}`),
      'CodeMismatch: The node "b" has no module ../outside.ts in its application',
      'CodeMismatch: The node "b" has no module linked.ts in its application',
      `CodeMismatch: ${otherCode}`,
      '"still there"',
      'Exited: The process has exited: noconnection',
      // The module's pid works again, over the next connection.
      '"hello"',
    ]);
    await b.printed(/dropped/);
    const report = `heddle: a fault on the node "b": The connection to the node "a" was dropped: ${otherCode}`;
    assert.deepEqual(b.output.split('\n'), ['joined', 'serving', report]);
  });
});
