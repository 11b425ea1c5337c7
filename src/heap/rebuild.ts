// Makes a value from the list that `flatten` wrote. Another node's list may be malformed: it then throws or gives
// nonsense, but changes no object that it has not made, and takes memory only in proportion to the list.
import { type Code, type Constructor, compiledCodeOf, type Kit } from '../code/code.ts';
import { layoutOf, privateField } from './class-parts.ts';
import { CONFIGURABLE, ENUMERABLE, kitsWithPrivates, WRITABLE } from './flatten.ts';
import { Form } from './forms.ts';
import { AGAIN, afterFilling, BASE_TAGS, CLASS, expectSound, INSTANCE, OBJECT, ODD_PROPERTY, Tag } from './shapes.ts';

export class Rebuilder {
  /** The objects of the last value, in the order that `flatten` gave. */
  objects: object[] = [];
  /** Codes, each followed by the class that is to be taken in place of a new one. */
  substitutes: unknown[] | undefined = undefined;
  readonly #list: unknown[];
  #tags: Tag[] = [];
  #at = 0;

  constructor(list: unknown[]) {
    this.#list = list;
  }

  get isDone(): boolean {
    return this.#at === this.#list.length;
  }

  /** The next value of the list. */
  next(): unknown {
    if (!(this.#list[this.#at] instanceof Tag)) return this.#list[this.#at++];
    this.objects = [];
    this.#tags = [];
    let root: unknown;
    try {
      root = this.value();
      for (let index = 0; index < this.objects.length; index++) this.#fill(this.objects[index], this.#tags[index]);
    } catch (error) {
      // Not an error of `groups.ts`, after which an outer value goes on.
      if (error instanceof Error) afterFilling.length = 0;
      throw error;
    }
    if (afterFilling.length > 0) for (const finish of afterFilling.splice(0)) finish();
    return root;
  }

  #count(): number {
    const count = this.#list[this.#at++] as number;
    expectSound(count <= this.#list.length - this.#at);
    return count;
  }

  #create(tag: Tag): object {
    const seed = this.#values();
    const at = tag === CLASS ? (this.substitutes?.indexOf(seed[0]) ?? -1) : -1;
    return at < 0 ? tag.shape.create(...seed) : (this.substitutes?.[at + 1] as object);
  }

  #values(): unknown[] {
    const values: unknown[] = [];
    for (let count = this.#count(); count > 0; count--) values.push(this.value());
    return values;
  }

  /** For the forms. Its object is filled later. */
  value(): unknown {
    const entry = this.#list[this.#at++];
    if (!(entry instanceof Tag)) return entry;
    if (entry === AGAIN) return this.objects[this.#list[this.#at++] as number];
    const type = entry === INSTANCE ? (this.value() as Constructor | null) : undefined;
    const tag = entry === INSTANCE ? (this.#list[this.#at++] as Tag) : entry;
    const { shape } = tag;
    let object: object;
    if (type !== undefined && tag === OBJECT) object = instantiate(undefined, type);
    else {
      object = shape.seed ? this.#create(tag) : shape.create();
      if (type !== undefined) {
        expectSound(BASE_TAGS.has(tag));
        object = instantiate(object, type);
      }
    }
    this.objects.push(object);
    this.#tags.push(tag);
    return object;
  }

  #fill(object: object, tag: Tag): void {
    const list = this.#list;
    if (tag instanceof Form) return tag.fill(object, this);
    const { shape } = tag;
    if (tag === CLASS && this.substitutes?.includes(object)) this.#values();
    else shape.fill?.(object, this.#values());
    if (shape.skipsProperties) return;
    const prototype = Object.getPrototypeOf(object);
    const kits = kitsWithPrivates(prototype);
    for (const kit of kits)
      for (const name of layoutOf(kit).privateFields) privateField(kit, 'set', name)(object, this.value());

    const properties: [key: string, value: unknown, attributes: number][] = [];
    for (let count = this.#count(); count > 0; count--) {
      let attributes = ENUMERABLE | WRITABLE | CONFIGURABLE;
      if (list[this.#at] === ODD_PROPERTY) {
        attributes = list[this.#at + 1] as number;
        this.#at += 2;
      }
      const key = this.value() as string;
      if (kits.length > 0) properties.push([key, this.value(), attributes]);
      else define(object, key, this.value(), attributes);
    }
    if (kits.length > 0) {
      // The blank path has made the declared fields, which the original may have lost or have in another order.
      const made = Object.keys(object);
      if (made.some((key, index) => key !== properties[index]?.[0]))
        for (const key of made) Reflect.deleteProperty(object, key);
      for (const property of properties) define(object, ...property);
    }
    if (list[this.#at++] === false) Object.preventExtensions(object);
  }
}

function define(object: object, key: string, value: unknown, attributes: number): void {
  // An assignment is much faster, but would run an inherited setter.
  if (attributes === (ENUMERABLE | WRITABLE | CONFIGURABLE) && !(key in object))
    (object as Record<string, unknown>)[key] = value;
  else {
    const [enumerable, writable, configurable] = [ENUMERABLE, WRITABLE, CONFIGURABLE].map(
      (bit) => (attributes & bit) !== 0,
    );
    Object.defineProperty(object, key, { value, enumerable, writable, configurable });
  }
}

/** Makes `base`, or a new object, an instance of the class with all its private members, and runs none of its code. */
function instantiate(base: object | undefined, type: Constructor | null): object {
  const prototype = type === null ? null : type.prototype;
  const kits = kitsWithPrivates(prototype);
  let object = base && Object.setPrototypeOf(base, prototype);
  let done = 0;
  if (!base && kits.length > 0 && !layoutOf(kits[0]).derived) {
    // As far down as every class has a blank path, one construction does it.
    do done++;
    while (done < kits.length && Object.getPrototypeOf(kits[done].cls) === kits[done - 1].cls);
    object = constructBlank(kits.slice(0, done), type as Constructor);
  }
  object ??= Object.create(prototype);
  for (const kit of kits.slice(done)) {
    const parent = Object.getPrototypeOf(kit.cls);
    // For one call, `super()` gives the object made so far.
    Object.setPrototypeOf(kit.cls, function standIn() {
      return object;
    });
    try {
      constructBlank([kit], type as Constructor);
    } finally {
      Object.setPrototypeOf(kit.cls, parent);
    }
  }
  return object;
}

function constructBlank(kits: Kit[], type: Constructor): object {
  const modules = kits.map(({ cls }) => (compiledCodeOf(cls) as Code).module);
  for (const module of modules) module.blank = true;
  try {
    return Reflect.construct(kits[kits.length - 1].cls, [], type);
  } finally {
    for (const module of modules) module.blank = false;
  }
}
