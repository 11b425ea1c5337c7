// Finds what each function and class captures, and which of the module's variables and globals it reaches.
import { isBuiltin } from 'node:module';
import type * as acorn from 'acorn';
import { STATELESS_GLOBALS } from '../abi/calls.ts';
import {
  BOUND_MEMBER,
  IMPORT_SLOT,
  PREFIX,
  REQUIRE_SLOT,
  RESOLVE_SLOT,
  type SlotInfo,
  type UseInfo,
} from '../abi/image.ts';
import {
  accessOn,
  type ClassNode,
  contains,
  type FunctionNode,
  inferredName,
  isCallee,
  isClass,
  isFunction,
  isTarget,
  memberName,
  type Node,
  privateOwnerOf,
  runnerOf,
  runsWithModule,
  thisOwnerOf,
  topLevelStatementOf,
  unwrapped,
  wrapped,
} from './ast.ts';
import { type Import, isModuleExports, requiredBy, WRAPPER_NAMES } from './commonjs.ts';
import { decideLifting, hostOf, type Lifting } from './lifting.ts';
import { readOnlyDepth } from './literals.ts';
import { MODULE, quote } from './names.ts';
import type { Parsed } from './parse.ts';
import { mayMakeOddity, type Usage, usageOf } from './usage.ts';
import { initialiserOf, resolveVariables, type Variable, type Variables } from './variables.ts';

/** A function or class that gets a code. */
export interface Unit {
  index: number;
  node: FunctionNode | ClassNode;
  name: string;
  parent: Unit | undefined;
  /** The class of a method. A method has no captures of its own: it shares its class's. */
  owner: Unit | undefined;
  /** By their key in the environment. */
  captures: Map<string, Capture>;
  uses: Set<number>;
  nested: Unit[];
  /** It names something that the runtime may find to be its thread's own. */
  mayUseThread: boolean;
  makesOddities: boolean;
}

export type Capture =
  | { kind: 'variable'; variable: Variable; assigns: boolean; usages: Usage[] }
  | { kind: 'this'; owner: Node; usages: Usage[] }
  /** A class's *kit* holds the class and accessors for its private members. */
  | { kind: 'kit'; owner: Unit };

export interface Slot extends SlotInfo {
  index: number;
  /** The expression that reads it at the module's top level. */
  source: string;
  /** The places that assign it. */
  writes?: Node[];
  /** The text of its value, if that is a number which it has before any task can run. */
  constant?: string;
}

export const THIS_KEY = `${PREFIX}this`;
export const kitName = (owner: Unit): string => `${PREFIX}kit${owner.index}`;
/** Two names would mean something else as keys of an object literal or members of a class. */
export const safeKey = (name: string): string =>
  name === '__proto__' || name === 'constructor' ? PREFIX + name : name;

export class Analysis {
  readonly parsed: Parsed;
  readonly variables: Variables;
  readonly lifting: Lifting;
  readonly units: Unit[] = [];
  readonly unitByNode = new Map<Node, Unit>();
  readonly slots: Slot[] = [];
  readonly uses: UseInfo[] = [];
  /** The expressions that lifted code reads through a slot. */
  readonly slotByNode = new Map<Node, Slot>();
  /** The classes whose kit a closure captures, by the block that declares a variable for it. */
  readonly kitsByHost = new Map<Node, Set<Unit>>();
  /** For a member's holder, which lifted code reads under a key of the member's: that member. */
  readonly memberByHolder = new Map<Node, Slot>();
  /** The functions that read their own `this`. */
  readonly usersOfThis: Set<Node>;
  readonly #required = new Map<Variable, Import | undefined>();
  readonly #slotByKey = new Map<string, Slot>();
  readonly #useByText = new Map<string, number>();
  #firstRun: number | undefined;
  readonly #depths = new Map<Variable, number>();

  constructor(parsed: Parsed) {
    this.parsed = parsed;
    this.variables = resolveVariables(parsed.program, parsed.nodes);
    this.lifting = decideLifting(parsed, this.variables);
    this.usersOfThis = new Set(parsed.nodes.filter(({ type }) => type === 'ThisExpression').map(thisOwnerOf));
    for (const variable of (parsed.isCommonJs && this.variables.byScope.get(parsed.program)) || [])
      this.#required.set(variable, requiredBy(variable, this));
    const enclosing = new Map<Node, Unit | undefined>();
    for (const node of parsed.nodes) {
      if (node.type === 'Program' || this.lifting.untouched.has(node)) continue;
      if (node.parent.type !== 'Program' && !enclosing.has(node.parent)) continue;
      const unit = this.#unitAround(node, enclosing.get(node.parent));
      enclosing.set(node, unit);
      if (isClass(node) || (isFunction(node) && !this.lifting.inline.has(node))) this.#addUnit(node, unit);
      else if (unit) this.#noteUse(node, unit);
    }
  }

  /** The variable that a name means. Inside a top-level class, its own name counts as the module's variable. */
  variableOf(node: Node): Variable | undefined {
    const variable = this.variables.byIdentifier.get(node);
    if (variable?.kind !== 'class-name') return variable;
    const outer = this.variables.byIdentifier.get(variable.declaration);
    return outer?.scope.type === 'Program' && !this.isAssigned(outer) ? outer : variable;
  }

  isAssigned(variable: Variable): boolean {
    const initialisesVar = (write: Node): boolean => write === variable.declaration && this.#runsOnce(variable);
    return variable.writes.some((write) => !initialisesVar(write)) || this.#evalMayAssign(variable);
  }

  /** The module and the name that an expression stands for: `go`, or `heddle.go` after `import * as heddle`. */
  importOf(expression: Node): Import | undefined {
    const node = unwrapped(expression);
    const member = memberName(node);
    const variable = this.variableOf(node.type === 'MemberExpression' ? node.object : node);
    const required = variable && this.#required.get(variable);
    if (required && node.type !== 'MemberExpression') return required;
    if (required) return required.imported === '*' && member ? { ...required, imported: member } : undefined;
    if (variable?.kind !== 'import') return undefined;
    const specifier = variable.declaration.parent as acorn.ImportDeclaration['specifiers'][number];
    const from = (specifier.parent as acorn.ImportDeclaration).source.value as string;
    if (specifier.type === 'ImportNamespaceSpecifier') {
      return node.type === 'MemberExpression' && !member ? undefined : { from, imported: member ?? '*' };
    }
    if (node.type === 'MemberExpression') return undefined;
    return { from, imported: specifier.type === 'ImportSpecifier' ? exportName(specifier.imported) : 'default' };
  }

  isHeddle(node: Node, name: string): boolean {
    const found = this.importOf(node);
    return found?.from === 'heddle' && found.imported === name;
  }

  isGlobal(node: Node, name?: string): node is acorn.Identifier {
    return node.type === 'Identifier' && this.variables.globals.has(node) && (name ?? node.name) === node.name;
  }

  /** It is one of the variables that Node gives a CommonJS file. */
  isWrapper(node: Node, name?: string): boolean {
    return this.parsed.isCommonJs && this.isGlobal(node, name) && WRAPPER_NAMES.includes(node.name);
  }

  /** Its value may be the exports of a CommonJS module, which only the runtime can tell. */
  mayHoldExports(node: Node): boolean {
    if (node.type !== 'Identifier') return isModuleExports(node, this);
    if (this.isWrapper(node, 'exports')) return true;
    const variable = this.variableOf(node);
    if (variable?.scope.type !== 'Program') return false;
    const found = this.importOf(node);
    if (!found) return this.parsed.isCommonJs && variable.name === 'exports';
    if (isBuiltin(found.from)) return found.required === 'interop';
    return found.required !== undefined || found.imported === 'default';
  }

  /** For a node that may hold exports, or is a variable of the module. */
  holderSlotOf(node: Node): Slot {
    if (node.type !== 'Identifier') return this.exportsSlot();
    const variable = this.variableOf(node);
    if (variable) return this.slotOf(variable);
    const key = node.name === 'require' ? REQUIRE_SLOT : node.name;
    return this.#givenSlot(key, node.name, (other) => this.isWrapper(other, node.name));
  }

  exportsSlot(): Slot {
    return this.#givenSlot(`${PREFIX}exports`, 'module.exports', (node) => isModuleExports(node, this));
  }

  #givenSlot(key: string, name: string, isMention: (node: Node) => boolean): Slot {
    return this.#slot(key, () => {
      const writes = this.parsed.nodes.filter((node) => isMention(node) && isTarget(node));
      const mutable = writes.some((write) => runnerOf(write).type !== 'Program');
      // Whoever has `module` can replace its exports.
      const live = name === 'module.exports' || undefined;
      return { name, source: name, writes, mutable, late: writes.length > 0, live };
    });
  }

  depthOf(variable: Variable): number {
    let depth = this.#depths.get(variable);
    if (depth === undefined) {
      const isEnum = this.parsed.enums.has(variable.name) && variable.writes.length <= 1 && isMadeByCall(variable);
      depth = isEnum ? 1 : this.lifting.evaluates ? 0 : readOnlyDepth(variable, this.variables);
      this.#depths.set(variable, depth);
    }
    return depth;
  }

  slotOf(variable: Variable): Slot {
    return this.#slot(safeKey(variable.name), () => ({
      name: variable.name,
      source: variable.name,
      writes: variable.writes,
      constant: this.#constantOf(variable),
      ...this.importOf(variable.declaration),
      mutable: this.#evalMayAssign(variable) || !variable.writes.every(runsWithModule),
      late: variable.writes.length > 0,
      depth: this.depthOf(variable),
    }));
  }

  /** The runtime resolves a module's imports through it, to find which are packages. */
  addResolveSlot(): void {
    this.#slot(RESOLVE_SLOT, () => ({ name: 'import.meta.resolve', source: 'import.meta.resolve' }));
  }

  #constantOf(variable: Variable): string | undefined {
    const declarator = initialiserOf(variable);
    if (variable.kind !== 'const' || variable.writes.length > 0 || declarator.type !== 'VariableDeclarator')
      return undefined;
    const { id, init } = declarator;
    if (id !== variable.declaration || init?.type !== 'Literal' || typeof init.value !== 'number') return undefined;
    // Only a statement that runs code can lead to a read in the dead zone.
    this.#firstRun ??=
      this.parsed.nodes.find(
        (node) => /^(Call|New|Await)Expression$/.test(node.type) && runnerOf(node).type === 'Program',
      )?.start ?? Number.POSITIVE_INFINITY;
    return declarator.end < this.#firstRun ? init.raw : undefined;
  }

  #evalMayAssign({ scope, kind }: Variable): boolean {
    return this.lifting.evaluates && scope.type === 'Program' && kind !== 'const' && kind !== 'import';
  }

  #runsOnce(variable: Variable): boolean {
    const statement = initialiserOf(variable).parent;
    return statement.parent.type === 'Program' || statement.parent === topLevelStatementOf(statement);
  }

  /** A class's heritage, keys and static initialisers run once, where it stands, so they are not part of its code. */
  #unitAround(node: Node, aroundParent: Unit | undefined): Unit | undefined {
    const { parent } = node;
    if (isFunction(parent)) return parent.id === node ? aroundParent : (this.unitByNode.get(parent) ?? aroundParent);
    const isMemberBody =
      (parent.type === 'MethodDefinition' || (parent.type === 'PropertyDefinition' && !parent.static)) &&
      parent.value === node;
    return isMemberBody ? this.unitByNode.get(parent.parent.parent) : aroundParent;
  }

  #addUnit(node: FunctionNode | ClassNode, parent: Unit | undefined): void {
    const owner = node.parent.type === 'MethodDefinition' && node.parent.value === node ? parent : undefined;
    const name = node.id?.name ?? inferredName(node) ?? '';
    const unit: Unit = {
      index: this.units.length,
      node,
      name: owner?.name ? `${owner.name}.${name}` : name,
      parent,
      owner,
      captures: new Map(),
      uses: new Set(),
      nested: [],
      mayUseThread: false,
      makesOddities: false,
    };
    if (isClass(node)) unit.captures.set(kitName(unit), { kind: 'kit', owner: unit });
    this.units.push(unit);
    this.unitByNode.set(node, unit);
    parent?.nested.push(unit);
  }

  #noteUse(node: Node, unit: Unit): void {
    unit.makesOddities ||= mayMakeOddity(node, this.isGlobal(node));
    if (node.type === 'Identifier') this.#noteName(node, unit);
    else if (node.type === 'ThisExpression') {
      const owner = thisOwnerOf(node);
      if (owner.type === 'Program') return;
      for (const capture of this.#capture(unit, owner, THIS_KEY, () => ({ kind: 'this', owner, usages: [] })))
        if (capture.kind === 'this') capture.usages.push(usageOf(node));
    } else if (node.type === 'PrivateIdentifier') this.#captureKit(unit, privateOwnerOf(node).owner);
    else if (node.type === 'ImportExpression') {
      const source = '(specifier, options) => import(specifier, options)';
      this.#use(
        unit,
        node,
        this.#slot(IMPORT_SLOT, () => ({ name: 'import()', source })),
      );
    } else if (node.type === 'MetaProperty' && node.meta.name === 'import') {
      const access = accessOn(node);
      const member = access && memberName(access);
      const isConstant =
        access && !access.optional && !isTarget(access) && ['url', 'dirname', 'filename'].includes(member ?? '');
      const name = isConstant ? `import.meta.${member}` : 'import.meta';
      const slot = this.#slot(`${PREFIX}meta${isConstant ? member : ''}`, () => ({ name, source: name }));
      this.#use(unit, isConstant ? access : node, slot);
    }
  }

  #noteName(node: acorn.Identifier, unit: Unit): void {
    const variable = this.variableOf(node);
    if (this.isWrapper(node)) {
      // `module.exports` has a slot of its own, unless it is assigned or called.
      const access = accessOn(node);
      const isExports =
        access && !access.optional && isModuleExports(access, this) && !isTarget(access) && !isCallee(access);
      const whole = isExports ? access : node;
      this.#use(unit, whole, this.holderSlotOf(whole));
    } else if (!variable) {
      if (!this.variables.globals.has(node)) return;
      const { name } = node;
      this.#use(
        unit,
        node,
        this.#slot(`${PREFIX}global${name}`, () => ({ name, source: name, global: true })),
      );
    } else if (variable.scope.type === 'Program') {
      const access = accessOn(node);
      const viaNamespace =
        variable.kind === 'import' && access && !access.optional && !isTarget(access) && this.importOf(access);
      if (!viaNamespace) return this.#use(unit, node, this.slotOf(variable));
      const name = `${variable.name}.${viaNamespace.imported}`;
      const { from, imported } = viaNamespace;
      const passesThis = isCallee(access) && from !== 'heddle' && !isBuiltin(from);
      const key = `${variable.name}${PREFIX}${imported}`;
      const member = this.#slot(key, () => ({ name, source: name, from, imported }));
      const source = `${MODULE}.memberOf(${variable.name},${quote(imported)})`;
      this.#use(
        unit,
        access,
        passesThis ? this.#slot(key + BOUND_MEMBER, () => ({ name, source, from, imported })) : member,
      );
    } else if (variable.kind === 'class-name') {
      if (node !== variable.declaration) this.#captureKit(unit, variable.scope);
    } else {
      const isOwnName = variable.kind === 'own-name';
      if (isOwnName && node === variable.declaration) return;
      const create = (): Capture => ({ kind: 'variable', variable, assigns: false, usages: [] });
      const named = isOwnName ? this.unitByNode.get(variable.scope) : undefined;
      for (const capture of this.#capture(unit, variable.scope, safeKey(variable.name), create, named)) {
        if (capture.kind !== 'variable') continue;
        capture.assigns ||= isTarget(node);
        capture.usages.push(usageOf(node));
      }
    }
  }

  #captureKit(unit: Unit, node: Node): void {
    const owner = this.unitByNode.get(node) as Unit;
    const captures = this.#capture(unit, node, kitName(owner), () => ({ kind: 'kit', owner }));
    if (captures.length === 0) return;
    const host = hostOf(node as ClassNode) as Node;
    this.kitsByHost.set(host, (this.kitsByHost.get(host) ?? new Set<Unit>()).add(owner));
  }

  /** Adds the capture to each unit from this one out to the one that holds `home`, or through `last`. */
  #capture(unit: Unit, home: Node, key: string, create: () => Capture, last?: Unit): Capture[] {
    const captures: Capture[] = [];
    for (
      let at: Unit | undefined = unit;
      at && (last || !contains(at.node, home));
      at = at === last ? undefined : at.parent
    ) {
      if (at.owner) continue;
      const capture = at.captures.get(key) ?? create();
      at.captures.set(key, capture);
      captures.push(capture);
    }
    return captures;
  }

  #slot(key: string, describe: () => Omit<Slot, 'key' | 'index'>): Slot {
    let slot = this.#slotByKey.get(key);
    if (!slot) {
      slot = { key, index: this.slots.length, ...describe() };
      this.slots.push(slot);
      this.#slotByKey.set(key, slot);
    }
    return slot;
  }

  #use(unit: Unit, node: Node, slot: Slot): void {
    if (!slot.global) this.slotByNode.set(node, slot);
    unit.uses.add(this.#addUse(unit, node, slot, { narrow: this.#narrowUse(unit, node, slot) }));
  }

  /** In `lib.f`, a use of `f` alone. */
  #narrowUse(unit: Unit, node: Node, holder: Slot): number | undefined {
    const access = accessOn(node);
    const name = access && memberName(access);
    if (!access || name === undefined || isTarget(access) || !this.mayHoldExports(node)) return undefined;
    const passesThis = isCallee(access) || undefined;
    const slot = this.#slot(`${holder.key}${PREFIX}${passesThis ? 'method' : 'member'}_${name}`, () => ({
      name: `${holder.name}.${name}`,
      source: `${holder.source}.${name}`,
      member: { name, holder: holder.index },
      live: true,
      ...this.importOf(access),
    }));
    this.memberByHolder.set(node, slot);
    return this.#addUse(unit, access, slot, { passesThis });
  }

  #addUse(unit: Unit, node: Node, slot: Slot, more: Partial<UseInfo>): number {
    const { path, reads, written, write, looksLikeChange } = usageOf(node);
    const isOfThread = slot.global
      ? !STATELESS_GLOBALS.has(slot.name)
      : slot.key === IMPORT_SLOT ||
        slot.key === REQUIRE_SLOT ||
        isPackage(slot.from) ||
        mayBePassedOn(node, slot, unit);
    unit.mayUseThread ||= isOfThread;
    const use: UseInfo = {
      slot: slot.index,
      path: slot.global || slot.from ? path : [],
      reads: slot.global ? [] : reads,
      assigns: isTarget(node) || undefined,
      write: looksLikeChange || !slot.global ? write : undefined,
      written: written || (slot.global && isTarget(node)) || undefined,
      ...more,
    };
    const text = JSON.stringify(use);
    if (!this.#useByText.has(text)) this.#useByText.set(text, this.uses.push(use) - 1);
    return this.#useByText.get(text) as number;
  }
}

/** It may be a package's function that another module exports, or a subclass of its class. Asking forces no twin. */
function mayBePassedOn(node: Node, { from }: Slot, unit: Unit): boolean {
  if (isCallee(wrapped(node))) return from?.startsWith('.') === true;
  return (
    node.parent.type === 'NewExpression' && node.parent.callee === node && isFunction(unit.node) && unit.node.async
  );
}

/** Or one of Node's modules. A path into node_modules counts too. */
export const isPackage = (from: string | undefined): boolean =>
  from !== undefined && !/^heddle(\/|$)/.test(from) && (!from.startsWith('.') || from.includes('node_modules'));

function isMadeByCall(variable: Variable): boolean {
  const declarator = initialiserOf(variable);
  const init = declarator.type === 'VariableDeclarator' ? declarator.init : undefined;
  return init?.type === 'CallExpression' && isFunction(init.callee);
}

export const exportName = (name: acorn.Identifier | acorn.Literal): string =>
  name.type === 'Identifier' ? name.name : String(name.value);
