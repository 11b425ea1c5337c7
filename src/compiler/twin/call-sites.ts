// Decides which calls may wait, and so which functions need a twin.
import { isBuiltin } from 'node:module';
import type * as acorn from 'acorn';
import { INLINED_ARRAY_METHODS } from '../../abi/calls.ts';
import {
  childrenOf,
  closest,
  contains,
  type FunctionNode,
  isClass,
  isFunction,
  isLoop,
  isPattern,
  isTarget,
  keyName,
  mayShortCircuit,
  memberName,
  type Node,
  privateOwnerOf,
  rootOf,
  runnerOf,
} from '../ast.ts';
import { isIsland } from '../lifting.ts';
import { selfKeyOf } from '../references.ts';
import type { Analysis, Unit } from '../units.ts';
import { initialiserOf } from '../variables.ts';

/** `plain` cannot wait. `direct` and `private` know the callee's twin. `dynamic` looks it up. */
export type CallSite =
  { kind: 'plain' | 'dynamic' | 'array' | 'array-from' | 'select' } | { kind: 'direct' | 'private'; callee: Unit };

/** A `tail` call counts as awaited if its function's caller awaits. */
export type Demand = 'value' | 'awaited' | 'tail';

const NATIVE_GLOBALS = new Set(
  `Array ArrayBuffer Atomics BigInt Boolean Buffer Date Error JSON Math Number Object Reflect String Symbol TypeError
  RangeError RegExp clearInterval clearTimeout console decodeURIComponent encodeURIComponent fetch isFinite isNaN parseFloat
  parseInt performance process queueMicrotask setImmediate setInterval setTimeout structuredClone`.split(/\s+/),
);
/** Unless the file itself defines one, a method of one of these names is taken to be the built-in, and run whole. */
const NATIVE_METHODS = new Set(
  `at charAt charCodeAt codePointAt concat endsWith fill hasOwnProperty includes indexOf join lastIndexOf localeCompare
  match matchAll padEnd padStart pop push repeat replace replaceAll reverse shift slice sort splice split startsWith
  subarray substr substring test toFixed toLowerCase toString toUpperCase trim trimEnd trimStart unshift`.split(/\s+/),
);
/** Past this chain of callees the answer is assumed, which keeps the compiler's own stack small. */
const MAX_CALL_CHAIN = 20;

export class CallSites {
  readonly #analysis: Analysis;
  readonly #hasTwin = new Map<Unit, boolean>();
  readonly #waits = new Map<Node, boolean>();
  readonly #sites = new Map<Node, CallSite>();
  readonly #ownMethods = new Set<string | undefined>();
  #chain = 0;

  constructor(analysis: Analysis) {
    this.#analysis = analysis;
    for (const { parent } of analysis.parsed.nodes.filter(isFunction)) {
      if (parent.type === 'AssignmentExpression') this.#ownMethods.add(memberName(parent.left));
      else if ('computed' in parent && 'key' in parent) this.#ownMethods.add(keyName(parent));
    }
  }

  /** A function with no loop and no call that may wait ends soon, so its plain form will do. */
  hasTwin(unit: Unit): boolean {
    let answer = this.#hasTwin.get(unit);
    if (answer !== undefined) return answer;
    const { node } = unit;
    answer = isFunction(node) && !this.#analysis.lifting.plainOnly.has(node);
    // Set first: a function that is asked about again, before it has its answer, is recursive.
    this.#hasTwin.set(unit, answer);
    if (!answer || !isFunction(node) || node.async || unit.mayUseThread || this.#isInlinedCallback(node)) return answer;
    if (this.#chain >= MAX_CALL_CHAIN) return true;
    this.#chain++;
    answer = this.mayWait(node.body);
    this.#chain--;
    this.#hasTwin.set(unit, answer);
    return answer;
  }

  mayWait(node: Node): boolean {
    let answer = this.#waits.get(node);
    if (answer === undefined) {
      answer =
        !this.#staysWhole(node) && (this.#waitsItself(node) || childrenOf(node).some((child) => this.mayWait(child)));
      this.#waits.set(node, answer);
    }
    return answer;
  }

  siteOf(call: acorn.CallExpression): CallSite {
    const site = this.#sites.get(call) ?? this.#classify(call);
    this.#sites.set(call, site);
    return site;
  }

  isGo(call: acorn.CallExpression): boolean {
    const { length } = call.arguments;
    return this.#analysis.isHeddle(call.callee, 'go') && length >= 1 && length <= 2 && !hasSpread(call);
  }

  /** The callee belongs to the language or to Node. */
  isNative(callee: Node): boolean {
    const root = rootOf(callee);
    if (this.#analysis.isGlobal(root)) return NATIVE_GLOBALS.has(root.name);
    return isBuiltin(this.#analysis.importOf(root)?.from ?? '');
  }

  /** It may give a promise, a timer or a socket of the event loop's, which the runtime must know of. */
  makesResource(node: acorn.CallExpression | acorn.NewExpression): boolean {
    const root = rootOf(node.callee);
    if (node.parent.type === 'AwaitExpression' || mayShortCircuit(node)) return false;
    if (!this.#analysis.isGlobal(root)) return this.isNative(node.callee);
    return root === node.callee && /^(Promise|fetch|setImmediate|setInterval|setTimeout)$/.test(root.name);
  }

  /** The first argument, if it is a function literal whose twin can run with no closure. */
  literalBodyOf(call: acorn.CallExpression, index = 0): Unit | undefined {
    const unit = this.#analysis.unitByNode.get(call.arguments[index]);
    return unit && this.hasTwin(unit) && !selfKeyOf(unit) ? unit : undefined;
  }

  #isInlinedCallback(node: FunctionNode): boolean {
    const call = node.parent;
    return call.type === 'CallExpression' && (this.isGo(call) || isArrayMethodCall(call) || this.#isArrayFrom(call));
  }

  #staysWhole(node: Node): boolean {
    if (isFunction(node) || isPattern(node) || isIsland(node, this.#analysis.lifting)) return true;
    return node.type === 'ChainExpression' && isTarget(node);
  }

  #waitsItself(node: Node): boolean {
    if (node.type === 'CallExpression') return this.siteOf(node).kind !== 'plain';
    return node.type === 'AwaitExpression' || isLoop(node);
  }

  #classify(call: acorn.CallExpression): CallSite {
    const analysis = this.#analysis;
    const { callee } = call;
    const demand = demandOn(call);
    if (this.isGo(call)) return { kind: 'plain' };
    if (analysis.isHeddle(callee, 'select') && demand === 'awaited' && hasLiteralCases(call)) return { kind: 'select' };
    if (this.#isArrayFrom(call)) return { kind: 'array-from' };
    if (this.isNative(callee)) return { kind: 'plain' };
    const borrowed =
      memberName(callee) === 'call' ? this.#knownCallee((callee as acorn.MemberExpression).object) : undefined;
    if (borrowed && !this.hasTwin(borrowed)) return { kind: 'plain' };
    const known = this.#knownCallee(callee);
    if (known && !this.hasTwin(known)) return { kind: 'plain' };
    if (known) return { kind: known.owner ? 'private' : 'direct', callee: known };
    // `namespace.map` and `namespace.join` are functions of a module, whatever their names.
    if (analysis.slotByNode.has(callee)) return { kind: 'dynamic' };
    if (isArrayMethodCall(call)) return { kind: 'array' };
    if (callee.type === 'MemberExpression' && analysis.memberByHolder.has(callee.object)) return { kind: 'dynamic' };
    const name = memberName(callee) ?? '';
    const isNative = NATIVE_METHODS.has(name) && !this.#ownMethods.has(name) && demand !== 'awaited';
    return { kind: isNative && (callee as acorn.MemberExpression).object.type !== 'Super' ? 'plain' : 'dynamic' };
  }

  /** A private method, or a function of the module that nothing reassigns. */
  #knownCallee(callee: Node): Unit | undefined {
    const analysis = this.#analysis;
    if (callee.type === 'MemberExpression' && callee.property.type === 'PrivateIdentifier') {
      const { member } = privateOwnerOf(callee.property);
      return member.type === 'MethodDefinition' ? analysis.unitByNode.get(member.value) : undefined;
    }
    const variable = analysis.variableOf(callee);
    if (variable?.scope.type !== 'Program' || analysis.isAssigned(variable)) return undefined;
    const declarator = variable.kind === 'function' ? undefined : initialiserOf(variable);
    const isSimple = declarator?.type === 'VariableDeclarator' && declarator.id === variable.declaration;
    const node =
      variable.kind === 'function'
        ? variable.declaration.parent
        : isSimple && variable.kind !== 'var' && declarator.init;
    const unit = node && isFunction(node) ? analysis.unitByNode.get(node) : undefined;
    return unit?.captures.size === 0 ? unit : undefined;
  }

  /** `Array.from({ length }, callback)` */
  #isArrayFrom({ callee, arguments: args }: acorn.CallExpression): boolean {
    if (callee.type !== 'MemberExpression' || !this.#analysis.isGlobal(callee.object, 'Array')) return false;
    if (memberName(callee) !== 'from' || args.length !== 2 || args[1].type === 'SpreadElement') return false;
    return (
      args[0].type === 'ObjectExpression' &&
      args[0].properties.every((p) => p.type === 'Property' && keyName(p) === 'length')
    );
  }
}

const hasSpread = (call: acorn.CallExpression): boolean => call.arguments.some(({ type }) => type === 'SpreadElement');

/** A call like `list.map(() => …)`, in the body of a function, where it can have variables. */
export function isQuickVisit(node: Node, analysis: Analysis): boolean {
  if (node.type !== 'CallExpression' || !isArrayMethodCall(node) || mayShortCircuit(node)) return false;
  const runner = runnerOf(node);
  const { object } = node.callee as acorn.MemberExpression;
  const isInBody =
    isFunction(runner) && contains(runner.body, node) && !closest(node, (at) => isClass(at) && contains(runner, at));
  const [callback] = node.arguments;
  const isLiteral = callback.type === 'ArrowFunctionExpression' && analysis.unitByNode.has(callback);
  return isInBody && isLiteral && object.type !== 'Super' && !analysis.slotByNode.has(node.callee);
}

function isArrayMethodCall(call: acorn.CallExpression): boolean {
  const name = memberName(call.callee) ?? '';
  const { length } = call.arguments;
  if (!(INLINED_ARRAY_METHODS as readonly string[]).includes(name) || hasSpread(call)) return false;
  return length === 1 || (length === 2 && name.startsWith('reduce'));
}

function hasLiteralCases({ arguments: [cases, extra] }: acorn.CallExpression): boolean {
  if (extra || cases?.type !== 'ObjectExpression') return false;
  const names = cases.properties.map((p) =>
    p.type === 'Property' && p.kind === 'init' && !p.method ? keyName(p) : undefined,
  );
  return !names.includes(undefined) && !names.includes('__proto__') && new Set(names).size === names.length;
}

export function demandOn(node: Node): Demand {
  const { parent } = node;
  switch (parent.type) {
    case 'AwaitExpression':
      return 'awaited';
    case 'ArrowFunctionExpression':
      return 'tail';
    case 'ReturnStatement':
      // An enclosing handler must not see the callee's later failure, nor clean-up wait for it.
      return closest(parent, (at) => isFunction(at) || at.type === 'TryStatement')?.type === 'TryStatement'
        ? 'value'
        : 'tail';
    case 'ConditionalExpression':
      return parent.test === node ? 'value' : demandOn(parent);
    case 'LogicalExpression':
      return parent.left === node ? 'value' : demandOn(parent);
    case 'SequenceExpression':
      return parent.expressions.at(-1) === node ? demandOn(parent) : 'value';
    case 'ChainExpression':
      return demandOn(parent);
    default:
      return 'value';
  }
}
