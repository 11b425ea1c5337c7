// A *form* is the keys of an ordinary object, in order. One that keeps coming gets code of its own, which V8 compiles
// as it would a literal, and crosses threads as one word.
import { builtinOf } from './builtins.ts';
import { type Shape, Tag } from './shapes.ts';

/** An object used as a dictionary has no form worth keeping. These bound what such objects can cost. */
export const MAX_KEYS = 40;
const MAX_BRANCHES = 20_000;
const MAX_FORMS = 2000;
const SIGHTINGS_BEFORE_FORM = 8;

type Fields = Record<string, unknown>;
const { hasOwnProperty: hasOwn } = Object.prototype;

export class Form extends Tag {
  readonly keys: string[];
  /** A new object whose fields are `convert` of the original's. Numbers and strings stay, and the second are counted. */
  readonly map: (original: Fields, convert: (field: unknown) => unknown, text: { size: number }) => object;
  /** Assigns each field the reader's next value. */
  readonly fill: (object: object, reader: { value(): unknown }) => void;
  /** Gives the writer each field, and makes an object of the reader's next values. */
  readonly write: (object: object, writer: { value(field: unknown): void }) => void;
  readonly read: (reader: { value(): unknown }) => object;
  /** Its packed keys, once another thread needs them. They are never freed. */
  address = 0;

  constructor(keys: string[]) {
    const quoted = keys.map((key) => JSON.stringify(key));
    const literal = (field: (key: string) => string): string => `{${quoted.map((key) => `${key}:${field(key)}`)}}`;
    const converted = literal(
      (key) => `typeof(v=o[${key}])==="number"?v:typeof v==="string"?(s.size+=v.length,v):f(v)`,
    );
    const assignments = quoted.map((key) => `o[${key}]=r.value();`).join('');
    const writes = quoted.map((key) => `w.value(o[${key}]);`).join('');
    const [create, map, fill, write, read] = new Function(
      `return[()=>(${literal(() => 'void 0')}),(o,f,s)=>{let v;return${converted}},(o,r)=>{${assignments}},(o,w)=>{${writes}},r=>(${literal(() => 'r.value()')})]\n//# sourceURL=heddle:form`,
    )();
    super({ create, skipsProperties: true } satisfies Shape<object>, false);
    this.keys = keys;
    this.map = map;
    this.fill = fill;
    this.write = write;
    this.read = read;
  }
}

/** A node of the tree of key sequences. */
class Branch {
  readonly key: string;
  /** The children that were last asked for. */
  recent: Branch | null = null;
  earlier: Branch | null = null;
  children: Map<string, Branch> | undefined = undefined;
  sightings = 0;
  form: Form | undefined = undefined;

  constructor(key: string) {
    this.key = key;
  }
}

const tree = { root: new Branch(''), branches: 0, forms: 0 };

function childOf(branch: Branch, key: string): Branch {
  const { earlier } = branch;
  if (earlier !== null && earlier.key === key) return earlier;
  branch.children ??= new Map();
  let child = branch.children.get(key);
  if (child === undefined) {
    child = new Branch(key);
    branch.children.set(key, child);
    if (++tree.branches > MAX_BRANCHES) Object.assign(tree, { root: new Branch(''), branches: 0 });
  }
  branch.earlier = branch.recent;
  branch.recent = child;
  return child;
}

/** The form of an ordinary object, if it has one by now. */
export function formOf(object: object): Form | undefined {
  let branch = tree.root;
  let count = 0;
  for (const key in object) {
    // V8 drops this test, in this spelling, when nothing is inherited.
    if (!hasOwn.call(object, key) || ++count > MAX_KEYS) return undefined;
    const { recent } = branch;
    branch = recent !== null && recent.key === key ? recent : childOf(branch, key);
  }
  if (branch.form !== undefined || ++branch.sightings !== SIGHTINGS_BEFORE_FORM) return branch.form;
  const keys = Object.keys(object);
  // With no key it may be `Math`, whose members `for…in` does not see.
  const isData = keys.length > 0 && !keys.includes('__proto__') && !builtinOf(object);
  if (isData && tree.forms++ < MAX_FORMS) branch.form = new Form(keys);
  return branch.form;
}
