// A fast-check arbitrary for cases (see `differential.ts`): programs that end, and log much of what they compute.
//
// Few names are used, so that they shadow each other. Values are numbers, so that none grows without bound.
import fc from 'fast-check';

const LEXICAL = ['b', 'c', 'd', 'e'];
const HOISTED = ['u', 'v'];
const FUNCTIONS = ['f', 'g'];
/** Each function logs, and returns at once if the log is this long. So every recursion ends. */
const MAX_LOG = 120;

export const programs = fc.infiniteStream(fc.nat()).map((choices) => ({ body: new Writer(choices).program() }));

class Writer {
  #choices;
  #names = 0;

  constructor(choices) {
    this.#choices = choices;
  }

  #below(limit) {
    return this.#choices.next().value % limit;
  }

  #pick(options) {
    return options[this.#below(options.length)];
  }

  /** Runs one of the writers. `false` stands for one that the place does not allow. */
  #oneOf(...writers) {
    return this.#pick(writers.filter(Boolean))();
  }

  #some(names) {
    return names.filter(() => this.#below(3) === 0);
  }

  program() {
    const variables = [...HOISTED, 'z'].map((name) => ({ name, mutable: true, ready: true }));
    const place = { variables, functions: [], labels: [], isAsync: true, depth: 4 };
    return `var u = 1, v = 2; let z = 3;
const list = [1, , 2], later = [], o = { x: 1, y: 2, none: null, m(n) { return w(this.x) + n; } };
try { await (async () => ${this.#block(place, 4)})(); } catch (error) { p(error.name ?? error); }
for (const closure of later.slice(0, 20)) attempt(closure);
log(u, v, z, o.x, o.y, list);`;
  }

  /** Now and then, one that is not initialised yet. */
  #variable({ variables }, mustBeMutable) {
    const visible = variables.filter((each) => variables.findLast(({ name }) => name === each.name) === each);
    const isBold = this.#below(150) === 0;
    return this.#pick(visible.filter(({ mutable, ready }) => (mutable || !mustBeMutable) && (ready || isBold))).name;
  }

  #target(place) {
    const variable = () => this.#variable(place, true);
    const key = () => `${this.#expression(place)} ? 'x' : 'y'`;
    return this.#oneOf(variable, variable, variable, () =>
      this.#oneOf(
        () => 'o.x',
        () => `o[${key()}]`,
      ),
    );
  }

  #expression(outer) {
    const place = { ...outer, depth: outer.depth - 1 };
    const e = () => this.#expression(place);
    const variable = () => this.#variable(place, false);
    if (place.depth < 0)
      return this.#oneOf(
        variable,
        variable,
        () => `${this.#below(4)}`,
        () => `t(${variable()})`,
      );
    const target = () => this.#target(place);
    const closure = () => this.#closure(place, false);
    // Twins leave patterns whole, so an `await` in one would cost the function its twin.
    const inPattern = () => this.#expression({ ...place, isAsync: false });
    return this.#oneOf(
      variable,
      () => `t(${e()})`,
      () => `p(${e()})`,
      place.isAsync && (() => `(await a(${e()}))`),
      place.isAsync && (() => `(await (${this.#closure(place, true)})(${e()}))`),
      () => `(${e()} ${this.#pick(['+', '-', '*', '^', '<', '==='])} ${e()})`,
      () => `(${e()} ${this.#pick(['&&', '||', '??', ','])} ${e()})`,
      () => `(${e()} ? ${e()} : ${e()})`,
      () => `(${target()} ${this.#pick(['=', '=', '+=', '^=', '||=', '&&='])} ${e()})`,
      () =>
        this.#oneOf(
          () => `(${target()}++)`,
          () => `(--${target()})`,
          () => `(!${e()})`,
        ),
      () => `([${this.#variable(place, true)} = ${inPattern()}, o.y] = [${e()} || undefined, ${e()}])[1]`,
      () => `p([${e()}, ...[${e()}], { k: ${e()}, ...{ j: ${e()} } }, \`\${${e()}}:\${${e()}}\`]).length`,
      () =>
        this.#oneOf(
          () => `o.m(${e()})`,
          () => `(${e()} ? o : o.none)?.m(${e()})`,
          () => `Math.max(${e()}, ${e()})`,
        ),
      () => `(${closure()})(${e()})`,
      () =>
        `later.push(${this.#oneOf(
          closure,
          () => `() => ${variable()}`,
          () => `() => ${this.#variable(place, true)}++`,
        )})`,
      () => `p(list.${this.#pick(['map', 'filter', 'some', 'findLast', 'flatMap'])}(${closure()}))?.length`,
      () => `list.reduce(${closure()}, ${e()})`,
      () => `({ get k() ${this.#body(place, [], false)}, j: ${inPattern()} }).k`,
      () =>
        `new (class { #k = ${inPattern()}; m(z) { this.#k += ${inPattern()}; return (() => this.#k)(); } })().m(${e()})`,
      () =>
        this.#oneOf(
          () => `o.none?.(${e()})`,
          () => `o[${e()} ? 'm' : 'none']?.(${e()})`,
          () => `o.m\`\${${e()}}\`.length`,
        ),
      place.functions.length > 0 && (() => `${this.#pick(place.functions)}(${e()})`),
    );
  }

  #closure(place, isAsync) {
    const name = this.#pick(LEXICAL);
    const fallback = this.#below(4) === 0 ? ` = ${this.#below(4)}` : '';
    const variables = [...place.variables, { name, mutable: true, ready: true }];
    const head = `${isAsync ? 'async ' : ''}(${name}${fallback})`;
    return this.#oneOf(
      () => `${head} => ${this.#expression({ ...place, variables, isAsync })}`,
      () => `${head} => ${this.#body(place, [name], isAsync)}`,
      () => `${head.replace('(', 'function (')} ${this.#body(place, [name], isAsync)}`,
    );
  }

  #body({ variables, functions, depth }, parameters, isAsync) {
    const hoisted = this.#some(HOISTED);
    const own = [...parameters, ...hoisted].map((name) => ({ name, mutable: true, ready: true }));
    const place = { variables: [...variables, ...own], functions, labels: [], isAsync, depth, hoisted };
    const opening = `if (p(T.length) > ${MAX_LOG}) return 0; ${hoisted.map((name) => `var ${name};`).join(' ')}`;
    return `{ ${opening} ${this.#statements(place, 2, parameters)} return ${this.#expression({ ...place, depth: 0 })}; }`;
  }

  #block(place, count = 2, taken = []) {
    return `{\n${this.#statements(place, count, taken)}}`;
  }

  /** A scope's names are chosen first, because they are in force before their declarations. */
  #statements(outer, count, taken) {
    const own = this.#some(LEXICAL.filter((name) => !taken.includes(name))).map((name) => ({
      name,
      mutable: this.#below(3) > 0,
      ready: false,
    }));
    const functions = outer.depth > 1 ? this.#some(this.#some(FUNCTIONS)) : [];
    const place = { ...outer, variables: [...outer.variables, ...own], functions: [...outer.functions, ...functions] };
    const inner = { ...place, depth: place.depth - 1 };
    const parts = [
      ...own.map((variable) => () => this.#declaration(place, variable)),
      ...functions.map((name) => () => `function ${name}(b) ${this.#body(inner, ['b'], false)}`),
      ...Array.from({ length: 1 + this.#below(count) }, () => () => this.#statement(place)),
    ];
    let text = '';
    while (parts.length > 0) text += `${parts.splice(this.#below(2) * this.#below(parts.length), 1)[0]()}\n`;
    return text;
  }

  #declaration(place, variable) {
    const { name, mutable } = variable;
    const value = this.#expression({ ...place, depth: Math.min(place.depth, 1) });
    const kind = mutable ? 'let' : 'const';
    variable.ready = true;
    return this.#oneOf(
      () => `${kind} ${name} = ${value};`,
      () => `${kind} { k: [${name} = 1] } = { k: [${value}] };`,
      mutable && (() => `let ${name};`),
    );
  }

  #statement(outer) {
    const place = { ...outer, depth: outer.depth - 1 };
    const e = () => this.#expression({ ...place, depth: Math.min(outer.depth, 2) });
    if (place.depth < 0) return `${e()};`;
    const block = () => this.#block(place);
    const jump = () =>
      this.#oneOf(
        () => `return ${e()};`,
        () => `throw t(${this.#below(4)});`,
        ...place.labels.flatMap((jumps) => jumps.map((text) => () => text)),
      );
    return this.#oneOf(
      () => `${e()};`,
      () => `log(${e()}, ${e()});`,
      () => `if (${e()}) ${block()} else ${block()}`,
      () => `if (${e()}) ${jump()}`,
      () => this.#loop(place),
      () => this.#loop(place),
      () => this.#switch(place),
      () => this.#try(place),
      () => this.#try(place),
      () => this.#labelled(place, (inner) => this.#block(inner)),
      () =>
        this.#oneOf(
          () => this.#class(place),
          () => this.#generator(place),
          () => this.#defaults(place),
        ),
      place.hoisted?.length > 0 && (() => `var ${this.#pick(place.hoisted)} = ${e()};`),
    );
  }

  #class(outer) {
    const place = { ...outer, depth: 1 };
    const e = () => this.#expression(place);
    const inner = () => this.#expression({ ...place, isAsync: false });
    const inMethod = () => this.#expression({ ...place, isAsync: true });
    return `{ later.push(() => B.s);
class A { k = ${inner()}; m(z) ${this.#body(place, ['z'], false)} }
class B extends A { static s = ${inner()}; #n = 0; constructor(n) { super(); this.#n = n; }
  #add(n) { return this.#n += t(n); }
  [${inner()} ? 'm' : 'other'](n) { return [super.m(${inner()}), this.#add(${inner()}), this.k, B.s, n].join().length; }
  async wait() { return this.#add(${inMethod()}) + super.m(${inMethod()}); } }
const made = new B(${e()}); log(made.m(${e()})${place.isAsync ? ', await made.wait()' : ''}); }`;
  }

  #generator(place) {
    const inner = { ...place, labels: [], isAsync: false, hoisted: [], depth: 1 };
    const e = () => this.#expression(inner);
    const source = `(function* () { try { yield ${e()}; yield ${e()}; } finally { ${e()}; } })()`;
    return this.#labelled(place, (loop) => `for (${this.#variable(place, true)} of ${source}) ${this.#block(loop)}`);
  }

  #defaults(outer) {
    const name = this.#pick(LEXICAL);
    const variables = [...outer.variables, { name, mutable: false, ready: true }];
    const place = { ...outer, variables, isAsync: false, depth: 1 };
    const head = `{ k: ${name} = 1, ...rest }, more = ${this.#expression(place)}, ...others`;
    return `log(((${head}) => [${this.#expression(place)}, more, rest, others])({ k: ${this.#expression(outer)}, j: 1 }));`;
  }

  #labelled(place, write, jumpsOf = (label) => [`break ${label};`]) {
    const label = `L${this.#names++}`;
    return `${label}: ${write({ ...place, labels: [...place.labels, jumpsOf(label)] })}`;
  }

  #try(place) {
    const block = () => this.#block(place);
    const name = this.#pick(LEXICAL);
    const caught = { ...place, variables: [...place.variables, { name, mutable: true, ready: true }] };
    const handler = () =>
      `catch (${name}) { ${name} = p(${name}.name ?? ${name}).length; ${this.#statements(caught, 2, [name])} }`;
    return `try ${block()} ${this.#oneOf(
      handler,
      () => `finally ${block()}`,
      () => `${handler()} finally ${block()}`,
    )}`;
  }

  #switch(place) {
    const inner = { ...place, labels: [...place.labels, ['break;']] };
    const heads = ['case 0:', 'case t(1):', 'case 2:'].filter(() => this.#below(4) > 0);
    if (this.#below(2)) heads.splice(this.#below(heads.length + 1), 0, 'default:');
    const cases = heads.map((head) => `${head} ${this.#statement(inner)} ${this.#pick(['', 'break;'])}`);
    return `switch (${this.#expression(place)} & 3) {\n${cases.join('\n')}}`;
  }

  #loop(outer) {
    const name = this.#pick(LEXICAL);
    const turns = `n${this.#names++}`;
    const others = { ...outer, variables: outer.variables.filter((each) => each.name !== name), depth: 1 };
    const e = () => this.#expression(others);
    const write = (place) => {
      const isMutable = this.#below(2) === 0;
      const bound = (mutable) => ({ ...place, variables: [...place.variables, { name, mutable, ready: true }] });
      const head = `${isMutable ? 'let' : 'const'} ${name}`;
      const inHead = () => this.#expression({ ...bound(true), depth: 1 });
      return this.#oneOf(
        () =>
          `for (let ${name} = ${e()}; ${inHead()}, ${turns}++ < 2; ${name}++, ${inHead()}) ${this.#block(bound(true))}`,
        () => `for (let ${name} = 0; ${turns}++ < 2; ${name}++) ${this.#block(bound(true))}`,
        () => `while (${e()}, ${turns}++ < 2) ${this.#block(place)}`,
        () => `do ${this.#block(place)} while (${e()}, ++${turns} < 2);`,
        () => `for (${head} of [${e()}, ${e()}]) ${this.#block(bound(isMutable))}`,
        () => `for (${head} of ${this.#iterator()}) ${this.#block(bound(isMutable))}`,
        () => `for (const { length: ${name} } in { k: ${e()}, jj: 0 }) ${this.#block(bound(false))}`,
        place.isAsync && (() => `for await (${head} of ${this.#iterator()}) ${this.#block(bound(isMutable))}`),
      );
    };
    const jumpsOf = (label) => ['break;', 'continue;', `break ${label};`, `continue ${label};`];
    return `{ let ${turns} = 0; ${this.#labelled(outer, write, jumpsOf)} }`;
  }

  #iterator() {
    const next = 'next() { return { done: this.n > 1, value: this.n++ }; }';
    return `{ n: 0, ${next}, return() { return p({}); }, [Symbol.iterator]() { return this; } }`;
  }
}
