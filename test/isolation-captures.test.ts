// What a process may capture and name: nothing forks without an error, and nothing that the rules allow is refused.
import { refused, testCases, throws } from './isolation/cases.ts';

/** Runs the statements with variables of their own. */
const local = (statements) => `(async () => { ${statements} })()`;
const OUTSIDE = ['main', 'task'];

testCases('captures', {
  setup: `import { Socket } from 'node:net';
    class Counter { n = 0; #step() { this.n++; } inc() { this.#step(); } get() { return this.n; } next() { return ++this.n; } }
    class Job { socket = new Socket(); text = 'hi'; done = 0;
      upper() { return isolate(() => this.text.toUpperCase()); }
    }
    class Vector { x; constructor(x) { this.x = x; } add(v) { return new Vector(this.x + v.x); } twice() { return this.add(this); } }`,
  cases: [
    [
      'are copies',
      local('const a = [3, 1]; const b = await isolate(() => a.sort()); return [a, b];'),
      [
        [3, 1],
        [1, 3],
      ],
    ],
    ['are taken at the spawn', local('let n = 1; const t = isolate(() => n); n++; return t;'), 1],
    [
      'take only the part named',
      local("const r = { s: new Socket(), b: { t: 'a', u: null } }; return isolate(() => [r.b.t, r.b.u?.v]);"),
      ['a', null],
    ],
    [
      'take only the parts that a declaration names',
      local('const r = { s: new Socket(), b: 1 }; return isolate(() => { const { b, c = 2 } = r; return [b, c]; });'),
      [1, 2],
    ],
    [
      'take all for a rest',
      local('const r = { a: 1, b: 2 }; return isolate(() => { const { a, ...rest } = r; return [a, rest]; });'),
      [1, { b: 2 }],
    ],
    [
      'are judged alike for the library',
      local('let n = 0; return heddle.parallelMap([1], () => n++);'),
      refused(/^`n` is a variable that the process assigns/),
      OUTSIDE,
    ],
    ['take only the part of this', 'new Job().upper()', 'HI'],
    [
      'keep an alias of such a part',
      local('const a = { x: 1 }, b = [a]; return isolate(() => { b[0].x = b.length + 1; return a.x; });'),
      2,
    ],
    ['read a getter once', local('const a = { get x() { return 4; } }; return isolate(() => a.x);'), 4],
    [
      'may be closures',
      local(
        'const a = [1]; const f = (n) => a[0] + n; const g = (n) => (n ? g(n - 1) : f(1)); return isolate(() => g(2));',
      ),
      2,
    ],
    [
      'may be changed and read',
      local('const c = new Counter(); return [await isolate(() => { c.inc(); return c.get(); }), c.n];'),
      [1, 0],
    ],
    ['may be called for no change', local('const c = new Counter(); return isolate(() => { c.get(); return 1; });'), 1],
    [
      'may not be assigned',
      local('let n = 0; return isolate(() => n++);'),
      refused(/^`n` is a variable that the process assigns/),
    ],
    [
      'may not be assigned by a closure',
      local('let n = 0; const f = () => n++; return isolate(() => f());'),
      refused(/^`f` → `n` is a variable that the process assigns/),
    ],
    ...[
      'a.push(1)',
      '{ a[0] = 1; }',
      '{ 1 && a.push(1); }',
      '[1].forEach(() => a.fill(0))',
      '{ Object.assign(a, [1]); }',
    ].map((body) => [
      `may not be only written: ${body}`,
      local(`const a = []; return isolate(() => ${body});`),
      refused(/^`a` is an object that the process only writes to/),
    ]),
    [
      'may not be only written by a method',
      local('const c = new Counter(); return isolate(() => { c.inc(); });'),
      refused(/^`c` is an object that the process only writes/),
    ],
    [
      'may not be a Buffer that is only written',
      local('const b = Buffer.alloc(4); return isolate(() => { b.writeInt32LE(1); });'),
      refused(/^`b` is an object that the process only writes/),
    ],
    [
      'may not be a this that is only written',
      '({ n: 0, f() { return isolate(() => { this.n++; }); } }).f()',
      refused(/^`this` is an object that the process only writes/),
    ],
    [
      'may be shared memory that is only written',
      local('const a = new Int32Array(new SharedArrayBuffer(4)); await isolate(() => { a[0] = 5; }); return a[0];'),
      5,
    ],
    [
      'may not hold a socket',
      local('let r; const f = () => isolate(() => r); r = { a: [new Socket()] }; return f();'),
      refused(/^`r.a\[0\]` is a Socket, which cannot be copied. Capture only/),
    ],
    [
      'may not reach one through a closure',
      local('const s = new WeakMap(); const f = () => s; return isolate(() => f());'),
      refused(/^`f.s` is a WeakMap/),
    ],
    [
      'may not be a promise',
      local('const p = Promise.resolve(); return isolate(() => p);'),
      refused(/^`p` is a Promise/),
    ],
    [
      'may not be a unique symbol',
      local("const s = { [Symbol('a')]: 1 }; return isolate(() => s);"),
      refused(/^`s\[Symbol\(a\)\]` is a symbol that is not registered/),
    ],
    [
      'may be a function with a primitive prototype',
      local('const f = function () { return 1; }; f.prototype = 5; return isolate(() => [f(), [f][0].prototype]);'),
      [1, 5],
    ],
  ],
});

testCases('module data', {
  files: {
    'state.ts': `export let hits = 0; export const hit = () => ++hits; export const readHits = () => hits;
      export const cache = new Map(); export const put = (k) => void cache.set(k, 1); export const size = () => cache.size;
      export const table = Object.fromEntries([['a', { n: 1 }]]); export const lookUp = (k) => table[k].n;
      export const app = { seen: new Set() }; const { seen } = app; export const see = (k) => app.seen.add(k); export const count = () => seen.size;
      export const handlers = { even: (n) => n === 0 || handlers.odd(n - 1), odd: (n) => n > 0 && handlers.even(n - 1) };
      export const broken = { a: () => broken.b(), b: () => hit() };
      export const next = (() => { let n = 0; return () => ++n; })();
      export class Rng { seed = 1; next() { return ++this.seed; } } export const rng = new Rng();
      export class Shape { static DEFAULTS = { sides: [3] }; static UNIT = new Shape(); sides() { return Shape.DEFAULTS.sides[0]; } }
      export class Registry { static all = new Map(); static add(k) { this.all.set(k, 1); } static size() { return this.all.size; } }
      export class Memo { static all = new Map(); put(k) { Memo.all.set(k, 1); } }
      export class Config { static level = 1; static raise() { Config.level++; } }
      export class Vector { x = 1; add(v) { return this.x + v.x; } twice() { return this.add(this); } } export const unit = new Vector(); export const two = () => unit.twice();`,
  },
  setup: `import { hits, hit, readHits, cache, put, size, table, lookUp, count, handlers, broken, next, rng, Shape, Registry, Memo, Config, two } from './state.ts';
    import * as state from './state.ts'; import { Socket } from 'node:net';
    hit(); put('a'); Config.raise();
    const quiet = { n: 1 }; const change = (o) => { o.n++; }; const bytes = new Uint8Array(2).map(() => 7);
    const request = { socket: new Socket(), body: { text: 'a' } }; const constructor = [new WeakSet()];`,
  cases: [
    [
      'is copied for the own body',
      'isolate(() => [hits, state.hits, cache.size, [...cache.keys()], bytes[1], request.body.text])',
      [1, 1, 1, ['a'], 7, 'a'],
    ],
    [
      'is copied for its tasks and callbacks',
      'isolate(() => Promise.all([go(() => hits), new Promise((r) => setTimeout(() => r(hits)))]))',
      [1, 1],
    ],
    ['is copied from a static', 'isolate(() => Config.level)', 2],
    [
      'is copied at each spawn',
      local(
        'const read = () => isolate(() => cache.size); const a = await read(); put("b"); const b = await read(); cache.delete("b"); return [a, b];',
      ),
      [1, 2],
      OUTSIDE,
    ],
    [
      'is frozen when nothing writes it',
      "[await isolate(() => lookUp('a')), await isolate(() => Object.isFrozen(table.a))]",
      [1, true],
    ],
    [
      'throws on an unseen write in a process',
      'isolate(() => change(quiet))',
      throws(/^TypeError: Cannot assign to read only/),
    ],
    ['throws on an unseen write afterwards', 'change(quiet)', throws(/^TypeError: Cannot assign to read only/)],
    ['may hold functions that name it', 'isolate(() => handlers.even(4))', true],
    ['may be in statics that nothing writes', 'isolate(() => Shape.UNIT.sides())', 3],
    ['may have a method named like a change', 'isolate(() => two())', 2],
    [
      'may not be written by a helper',
      'isolate(() => hit())',
      refused(/^`hit` → `hits` is data that some code writes.*Table.*perThread.*import\(\)/),
    ],
    ['may not be read by a helper', 'isolate(() => readHits())', refused(/^`readHits` → `hits` is data/)],
    ['may not be read as a collection by a helper', 'isolate(() => size())', refused(/^`size` → `cache` is data/)],
    ['may not be read through an alias', 'isolate(() => count())', refused(/^`count` → `seen` is data/)],
    ['may not be written by the body', 'isolate(() => cache.set(1, 1).size)', refused(/^`cache.set` is data/)],
    ['may not be written by its method', 'isolate(() => rng.next())', refused(/^`rng.next` is data/)],
    [
      'may not be written through functions that name it',
      'isolate(() => broken.a())',
      refused(/^`broken.*`hits` is data/),
    ],
    ["may not be a closure's variable", 'isolate(() => next())', refused(/^`next` → `n` is a variable.*Table/)],
    [
      'may not be a static that a static method writes',
      'isolate(() => Registry.size())',
      refused(/^`Registry.size` → `all` is data/),
    ],
    [
      'may not be a static that a method writes',
      'isolate(() => new Memo().put(1))',
      refused(/^`Memo` → `all` is data/),
    ],
    [
      'may not be an assigned static',
      'isolate(() => Config.raise())',
      refused(/^`Config.raise` → `level` is a property that the program assigns.*Table/),
    ],
    ['may not be a socket', 'isolate(() => request)', refused(/^`request.socket` is a Socket/)],
    ['is named as written', 'isolate(() => constructor)', refused(/^`constructor\[0\]` is a WeakSet/)],
    ['may not be the environment', "isolate(() => { process.env.A = 'b'; })", refused(/^`process.env.A` is data/)],
  ],
});
