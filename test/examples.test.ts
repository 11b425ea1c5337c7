import assert from 'node:assert/strict';
import { on, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gunzipSync, gzipSync } from 'node:zlib';
import { WebSocket } from 'ws';
import { get, startServer, textAt } from './support/net.ts';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const example = (name, args, { cwd = ROOT, threads = 2, flags = [] } = {}) =>
  node([...flags, CLI, 'run', '--threads', String(threads), join(ROOT, 'examples', name), ...args], { cwd });
const digest = (cwd, args, options = {}) => example('log-digest.ts', args, { cwd, ...options });

test('word-count gives the counts of its sequential twin', async () => {
  const expected = await example('word-count-sequential.ts', ['src']);
  assert.match(expected.stdout, /^\d{4,} words, \d+ distinct\n( +\d+ {2}\p{L}+\n){10}$/u);
  assert.deepEqual(await example('word-count.ts', ['src'], { threads: 3 }), expected);
});

test('the bank loses no money, and only the transfers that crash it', async () => {
  const { code, stdout, stderr } = await example('bank.ts', []);
  assert.deepEqual(stdout.split('\n'), [
    ...['ada', 'brian', 'grace', 'ken'].map((name) => `${name}: 244 done, 5 refused, 1 crashed`),
    'After 4 restarts the bank holds 4000, as it did when it opened.',
    '',
  ]);
  assert.deepEqual([code, stderr.match(/"teller" crashed\nURIError/g).length], [0, 4]);
});

test('the shop takes orders until it closes', async () => {
  const { code, stdout } = await example('shop.ts', ['0']);
  assert.deepEqual([code, stdout], [0, 'The shop has closed after 4 orders.\n']);
});

test('log-digest sums a generated log as a plain loop does, on any number of threads', async () => {
  const cwd = folderWith({});
  assert.equal((await digest(cwd, ['--generate', '30000', 'a.gz'])).code, 0);
  const lines = String(gunzipSync(readFileSync(join(cwd, 'a.gz')))).split('\n');
  const requests = lines.slice(0, -1).map((line) => JSON.parse(line));
  const errorsIn = (some) => some.filter(({ status }) => status >= 500).length;
  const result = await digest(cwd, ['a.gz', 'a.gz'], { threads: 3 });
  const [summary, , ...rows] = result.stdout.trim().split('\n');
  assert.deepEqual([result.code, result.stderr], [0, '']);
  assert.equal(summary, `60000 requests, ${2 * errorsIn(requests)} server errors`);
  assert.equal(rows.length, 6);
  for (const row of rows) {
    const cells = row.trim().split(/ +/);
    const own = requests.filter(({ route }) => route === cells[4]);
    const times = own.map(({ ms }) => ms);
    const [mean, max] = [times.reduce((a, b) => a + b) / own.length, Math.max(...times)];
    assert.deepEqual(cells.slice(0, 4), [`${2 * own.length}`, `${2 * errorsIn(own)}`, mean.toFixed(1), max.toFixed(1)]);
  }
  assert.deepEqual(await digest(cwd, ['a.gz', 'a.gz'], { threads: 1 }), result);
});

const LINE = '{"route":"/é","status":200,"ms":1}\n';

test('log-digest takes blank lines, CRLF and a last line with no end, and shows a bar on a terminal', async () => {
  const cwd = folderWith({
    'a.gz': gzipSync(`\n${LINE.replace('\n', '\r\n')}\r\n${LINE.trim()}`),
    'empty.gz': gzipSync(''),
    'terminal.js': 'process.stderr.isTTY = true;',
  });
  const { stdout, stderr } = await digest(cwd, ['empty.gz', 'a.gz'], { flags: ['--import', './terminal.js'] });
  assert.match(stdout, /^2 requests, 0 server errors\n.*\n +2 +0 +1.0 +1.0 {2}\/é\n$/);
  assert.ok(stderr.endsWith(`[${'#'.repeat(30)}] 100%\r\x1b[K`), stderr);
});

test('log-digest says what is wrong with its input, and where', async () => {
  const many = LINE.repeat(20_000);
  const cwd = folderWith({
    'good.gz': gzipSync(LINE),
    'cut.gz': gzipSync(many).subarray(0, -20),
    'plain.gz': LINE,
    'line.gz': gzipSync(`${many}{oops\n${many}nor this\n`),
    'null.gz': gzipSync('null\n'),
    // Gzip members follow each other, so this line has 4 GB.
    'endless.gz': Buffer.concat([gzipSync(LINE), ...Array(1024).fill(gzipSync(Buffer.alloc(2 ** 22, 'x')))]),
  });
  const problems = [
    [['missing.gz'], 'missing.gz: no such file or directory'],
    [['cut.gz'], 'cut.gz: the gzip data is truncated'],
    [['plain.gz'], 'plain.gz: it is not gzip data, or it is corrupt'],
    [['good.gz', 'line.gz'], 'line.gz:20001: the line is not JSON: "{oops"'],
    [['null.gz'], 'null.gz:1: the line needs a string "route", and numbers "status" and "ms"'],
    [['endless.gz'], 'endless.gz:2: the line is longer than 1048576 bytes'],
    [['--generate', '1', 'good.gz'], 'good.gz: the file exists already'],
  ];
  for (const [args, problem] of problems)
    assert.deepEqual(await digest(cwd, args), {
      code: 1,
      signal: null,
      stdout: '',
      stderr: `log-digest: ${problem}\n`,
    });
  const { code, stderr } = await digest(cwd, []);
  assert.deepEqual([code, stderr.startsWith('Usage:')], [2, true]);
});

const exampleServer = (name) => startServer([join(ROOT, 'examples', name), '0']);

test('the Markdown service renders, and refuses a body that is too large', async () => {
  using server = await exampleServer('markdown-service.ts');
  assert.equal(await textAt(server, '/render', { body: '# Grüß' }), JSON.stringify({ html: '<h1>Grüß</h1>\n' }));
  assert.equal((await get(server, '/render', { body: 'x'.repeat(6e6) })).status, 413);
  assert.equal(await textAt(server, '/health'), '{"ok":true}');
  assert.equal((await server.stop()).code, 143);
});

test('the chat keeps rooms apart and in order, drops a member who does not read, and says goodbye', async () => {
  using server = await exampleServer('chat.ts');
  async function join(path) {
    const socket = new WebSocket(`ws://127.0.0.1:${server.port}${path}`);
    const messages = on(socket, 'message');
    const closed = once(socket, 'close').then(([code]) => code);
    const next = async () => JSON.parse((await messages.next()).value[0]);
    return { socket, closed, next, greeting: await Promise.race([next(), closed]) };
  }
  assert.equal((await join('/no such room')).greeting, 1008);
  const [deaf, ada, ken] = [await join('/loom?name=deaf'), await join('/loom?name=ada'), await join('/mill?name=ken')];
  assert.deepEqual(ada.greeting, { from: 'ada', text: 'has joined' });
  deaf.socket.pause();
  for (let sent = 0; sent < 5000; sent += 100) {
    const texts = Array.from({ length: 100 }, (_, i) => String(sent + i).padEnd(4000));
    for (const text of texts) ada.socket.send(text);
    for (const text of texts) assert.deepEqual(await ada.next(), { from: 'ada', text });
  }
  deaf.socket.resume();
  assert.equal(await deaf.closed, 1013);
  ken.socket.send('alone');
  assert.deepEqual(await ken.next(), { from: 'ken', text: 'alone' });
  const { code, stderr } = await server.stop();
  assert.deepEqual([code, stderr, await ada.closed, await ken.closed], [0, '', 1013, 1013]);
});
