// Programs whose meaning depends on the tsconfig. Each is a file, and is held against what tsc makes of it.
const FIELDS = `
class Base { set shown(value) { console.log('setter', value); } inherited = 'base'; }
let evaluated = 0;
class Fields extends Base {
  shown = 1; inherited: string; declare declared: number; optional?: number; 'odd key' = 2;
  ['key' + ++evaluated] = 3; #secret = this.shown; last = this.#secret;
  static count = 4; static twice = this.count * 2; static none: number;
  nested = new (class { inner = 5; })();
}
new Fields();
console.log(Object.entries(new Fields()), Object.entries(Fields), evaluated);
export {};`;

const PARAMETERS = `
class Service { doubled = this.value * 2; constructor(private value: number) { console.log(this.doubled); } }
console.log(new Service(21), new (class extends Service { more = this.doubled + this.extra; constructor(public extra = 1) { super(2); } })());
export {};`;

const STANDARD = `
const logged = (method, { kind, name, addInitializer }) => {
  console.log(kind, name);
  addInitializer(() => console.log('initialise', name));
  return function (...args) { return 'logged ' + method.apply(this, args); };
};
const doubled = () => (value: number) => value * 2;
const watched = ({ get }) => ({ get() { return get.call(this) + 1; } });
const tagged = (Class) => class extends Class { tag = 'tag'; };
@tagged export class Account {
  @doubled balance: number = 10; @watched accessor level = 1; declare absent: string; @doubled later!: number;
  constructor(readonly owner: string) {}
  @logged greet(text: string): string { return text + this.owner; }
  @logged static make() { return new Account('b').tag; }
}
const account = new Account('a');
console.log(account.greet('hi '), account.balance, account.level, Account.make(), 'absent' in account);`;

const EXPERIMENTAL = `
import { Imported, Shape } from './types.js';
import type { Erased } from './types.js';
Reflect.metadata = (key, value) => (_target, name) => console.log(key, name, [value].flat().map((type) => type?.name));
const note = (label) => (console.log('make', label), (target, key, more) => console.log(label, typeof target, key, typeof more === 'object' ? Object.keys(more) : more));
const upper = (target, key) => void Object.defineProperty(target, key, { set(text) { this.stored = text.toUpperCase(); } });
const loud = (_target, _key, { value }) => ({ value() { return value.call(this) + '!'; } });
const replaced = (Class) => class Replacement extends Class {};
enum Level { Low } enum Colour { Red = 'red' } type Id = string; interface Local {}
const symbol = Symbol.for('s');
@note('class') @replaced
export class Service {
  @note('static') static first = Service.make();
  @upper text: string = 'quiet';
  @note('fields') level: Level; @note('') colour: Colour; @note('') id: Id | null; @note('') local: Local;
  @note('') list: readonly Date[]; @note('') date?: Date; @note('') mixed: string | number; @note('') untyped;
  constructor(@note('p0') private imported?: Imported, shape?: Shape, @note('p2') public count: number = 1, erased?: Erased) {}
  @note('outer') @loud say(@note('argument') word?: 'a' | 'b', ...rest: boolean[]): string { return 'said'; }
  @note('async') async wait() {}
  @note('getter') get size(): number { return 1; }
  @note('computed') public [symbol](): void {}
  static make() { return new Service(); }
}
export default class { @note('default') run() {} }
namespace Space { @replaced export class Inside { static self() { return Inside; } } }
console.log(Space.Inside.name, Space.Inside.self().name);
function local() { @replaced class Inner {} return Inner; }
console.log(Service.name, Service.first.constructor.name, Service.make().constructor.name, Service.make().say(), local().name);
console.log(Object.entries(new Service()));`;

const JSX = `
const Item = ({ n }: { n: number }) => <li key="k" data-n={n} {...{ more: 1 }}>a &amp; {n}
  b</li>;
const identity = <T,>(value: T) => value;
console.log(JSON.stringify(<><Item n={identity(1)} /><svg:a /></>, (_key, value) => (typeof value === 'function' ? value({ n: 2 }) : value)));`;

const UNUSED_IMPORT = "import { unused } from './effect.js'; console.log('main');";

export const SHARED = {
  'types.ts': 'export class Imported {} export interface Shape {} export interface Erased {}',
  'effect.ts': "console.log('effect'); export const unused = 1;",
  'h.ts': "export const h = (...parts) => parts, Group = 'group';",
  'node_modules/ui/package.json': '{"type":"module","exports":{"./jsx-runtime":"./jsx.js"}}',
  'node_modules/ui/jsx.js':
    "export const jsx = (...parts) => parts, jsxs = (...parts) => ['many', parts], Fragment = 'F';",
};

export const PROJECTS = {
  'standard decorators, defined fields and automatic JSX': {
    options: { jsx: 'react-jsx', jsxImportSource: 'ui' },
    files: { 'a.ts': STANDARD, 'b.ts': FIELDS, 'c.tsx': JSX, 'd.ts': UNUSED_IMPORT },
  },
  'experimental decorators with metadata, and assigned fields': {
    options: {
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      strict: true,
      useDefineForClassFields: false,
    },
    files: { 'a.ts': EXPERIMENTAL, 'b.ts': FIELDS, 'c.ts': PARAMETERS },
  },
  'an older target, classic JSX and verbatim imports': {
    options: {
      target: 'es2021',
      jsx: 'react',
      jsxFactory: 'h',
      jsxFragmentFactory: 'Group',
      verbatimModuleSyntax: true,
    },
    files: { 'a.ts': PARAMETERS, 'b.tsx': `import { h, Group } from './h.js';${JSX}`, 'c.ts': UNUSED_IMPORT },
  },
};
