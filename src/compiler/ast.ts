// Questions about ESTree nodes that every phase asks.
import type * as acorn from 'acorn';
import { KEYS } from './libraries.ts';

declare module 'acorn' {
  interface Node {
    /** Set by `linkParents`. The program is its own parent. */
    parent: AnyNode;
  }
}

export type Node = acorn.AnyNode;
export type FunctionNode = Extract<
  Node,
  { type: 'FunctionDeclaration' | 'FunctionExpression' | 'ArrowFunctionExpression' }
>;
export type ClassNode = Extract<Node, { type: 'ClassDeclaration' | 'ClassExpression' }>;
export type Member = acorn.Property | acorn.AssignmentProperty | acorn.MethodDefinition | acorn.PropertyDefinition;

export const isFunction = (node: Node): node is FunctionNode =>
  node.type === 'FunctionDeclaration' || node.type === 'FunctionExpression' || node.type === 'ArrowFunctionExpression';

export const isClass = (node: Node): node is ClassNode =>
  node.type === 'ClassDeclaration' || node.type === 'ClassExpression';

export const isForEach = (node: Node): node is acorn.ForInStatement | acorn.ForOfStatement =>
  node.type === 'ForInStatement' || node.type === 'ForOfStatement';

export const isLoop = (node: Node): boolean =>
  isForEach(node) || node.type === 'ForStatement' || node.type === 'WhileStatement' || node.type === 'DoWhileStatement';

export const isPattern = (node: Node): boolean =>
  node.type === 'ObjectPattern' || node.type === 'ArrayPattern' || node.type === 'AssignmentPattern';

export const contains = (outer: Node, inner: Node): boolean => outer.start <= inner.start && inner.end <= outer.end;

/** In source order. */
export function childrenOf(node: Node): Node[] {
  const children: Node[] = [];
  for (const key of KEYS[node.type] ?? []) {
    const value = (node as unknown as Record<string, Node | (Node | null)[] | null | undefined>)[key];
    if (!Array.isArray(value)) {
      if (value) children.push(value);
    } else for (const child of value) if (child) children.push(child);
  }
  return node.type === 'TemplateLiteral' ? children.sort((a, b) => a.start - b.start) : children;
}

/** Returns every node, parents first. */
export function linkParents(program: acorn.Program): Node[] {
  const nodes: Node[] = [];
  program.parent = program;
  for (const pending: Node[] = [program]; pending.length > 0; ) {
    const node = pending.pop() as Node;
    nodes.push(node);
    for (const child of childrenOf(node).reverse()) {
      child.parent = node;
      pending.push(child);
    }
  }
  return nodes;
}

/** The nearest of the node and its ancestors that passes the test. */
export function closest<T extends Node>(node: Node, test: (node: Node) => node is T): T | undefined;
export function closest(node: Node, test: (node: Node) => boolean): Node | undefined;
export function closest(node: Node, test: (node: Node) => boolean): Node | undefined {
  for (let at = node; ; at = at.parent) {
    if (test(at)) return at;
    if (at.type === 'Program') return undefined;
  }
}

/** Looks through the node, but not into the functions written in it. */
export function someInBody(node: Node, test: (node: Node) => boolean): boolean {
  return test(node) || childrenOf(node).some((child) => !isFunction(child) && someInBody(child, test));
}

export const topLevelStatementOf = (node: Node): Node => closest(node, (at) => at.parent.type === 'Program') as Node;

/** The function, class field or static block that runs the node, or else the program. */
export function runnerOf(node: Node): Node {
  for (let at = node; at.type !== 'Program'; at = at.parent) {
    const { parent } = at;
    if (isFunction(parent) && (parent.type !== 'FunctionDeclaration' || parent.id !== at)) return parent;
    if (parent.type === 'StaticBlock' || (parent.type === 'PropertyDefinition' && parent.value === at)) return parent;
  }
  return topLevelStatementOf(node).parent;
}

/** It runs only while its module does, as the static block of a class at the top level does. */
export function runsWithModule(node: Node): boolean {
  const runner = runnerOf(node);
  return runner.type === 'Program' || (runner.type === 'StaticBlock' && runsWithModule(runner));
}

/** What gives `this` its value at the node. */
export function thisOwnerOf(node: Node): Node {
  let owner = runnerOf(node);
  while (owner.type === 'ArrowFunctionExpression') owner = runnerOf(owner);
  return owner;
}

/** The name of a property whose key is written out. */
export function keyName(member: Member): string | undefined {
  const { key } = member;
  if (key.type === 'Literal' && !key.regex) return String(key.value);
  if (member.computed) return undefined;
  return key.type === 'PrivateIdentifier' ? `#${key.name}` : (key as acorn.Identifier).name;
}

/** The `b` of `a.b`. */
export const memberName = (node: Node): string | undefined =>
  node.type === 'MemberExpression' && !node.computed && node.property.type === 'Identifier'
    ? node.property.name
    : undefined;

/** The `a.b` of `(0, a.b)`, as which a compiler to CommonJS calls an import. */
export const unwrapped = (node: Node): Node =>
  node.type === 'SequenceExpression' && node.expressions.length === 2 && node.expressions[0].type === 'Literal'
    ? node.expressions[1]
    : node;

/** The `(0, a.b)` around `a.b`, if there is one. */
export const wrapped = (node: Node): Node => (unwrapped(node.parent) === node ? node.parent : node);

/** The `a` of `a.b.c`. */
export function rootOf(node: Node): Node {
  const inner = unwrapped(node);
  return inner.type === 'MemberExpression' && memberName(inner) !== undefined ? rootOf(inner.object) : inner;
}

/** The member expression that reads from the node, if one does. */
export const accessOn = (node: Node): acorn.MemberExpression | undefined =>
  node.parent.type === 'MemberExpression' && node.parent.object === node ? node.parent : undefined;

/** It is called, so a member expression in its place would pass `this`. */
export function isCallee(node: Node): boolean {
  const { parent } = node;
  if (parent.type === 'ChainExpression') return isCallee(parent);
  return (
    (parent.type === 'CallExpression' && parent.callee === node) ||
    (parent.type === 'TaggedTemplateExpression' && parent.tag === node)
  );
}

/** It is assigned, updated or deleted. */
export function isTarget(node: Node): boolean {
  const { parent } = node;
  switch (parent.type) {
    case 'AssignmentExpression':
    case 'AssignmentPattern':
    case 'ForInStatement':
    case 'ForOfStatement':
      return parent.left === node;
    case 'UnaryExpression':
      return parent.operator === 'delete';
    case 'Property':
      return parent.value === node && parent.parent.type === 'ObjectPattern';
    case 'ChainExpression':
      return isTarget(parent);
    default:
      return parent.type === 'UpdateExpression' || parent.type === 'ArrayPattern' || parent.type === 'RestElement';
  }
}

/** It is a link of an optional chain that may be skipped. */
export function mayShortCircuit(node: Node): boolean {
  if (node.type === 'MemberExpression') return node.optional || mayShortCircuit(node.object);
  return node.type === 'CallExpression' && (node.optional || mayShortCircuit(node.callee));
}

/** The name that the language gives an anonymous function or class: `undefined` for none, `null` if it is computed. */
export function inferredName(node: FunctionNode | ClassNode): string | undefined | null {
  const { parent } = node;
  if (node.id) return undefined;
  switch (parent.type) {
    case 'VariableDeclarator':
      return parent.id.type === 'Identifier' ? parent.id.name : undefined;
    case 'AssignmentExpression':
    case 'AssignmentPattern':
      if (parent.type === 'AssignmentExpression' && !['=', '||=', '&&=', '??='].includes(parent.operator)) break;
      return parent.left.type === 'Identifier' && parent.left.start === parent.start ? parent.left.name : undefined;
    case 'Property':
    case 'PropertyDefinition':
    case 'MethodDefinition': {
      if (parent.value !== node) break;
      const name = keyName(parent) ?? null;
      const setsPrototype = parent.type === 'Property' && name === '__proto__' && !parent.computed && !parent.method;
      return setsPrototype ? undefined : name;
    }
    case 'ExportDefaultDeclaration':
      return 'default';
  }
  return undefined;
}

/** An anonymous function or class under a computed key. It gets its name only if it is written right there. */
export const takesComputedName = (node: Node): boolean =>
  (isFunction(node) || isClass(node)) && inferredName(node) === null;

/** For a question that is asked of one node many times. */
export function remembered<N extends Node | Node[], T>(ask: (node: N) => T): (node: N) => T {
  const answers = new WeakMap<N, T>();
  return (node) => {
    if (!answers.has(node)) answers.set(node, ask(node));
    return answers.get(node) as T;
  };
}

const privateMembersOf = remembered((body: acorn.ClassBody) => {
  const members = new Map<string, Member>();
  for (const member of body.body) {
    if (member.type !== 'StaticBlock' && member.key.type === 'PrivateIdentifier') members.set(member.key.name, member);
  }
  return members;
});

/** The class that declares a private name. */
export function privateOwnerOf(name: acorn.PrivateIdentifier): { owner: ClassNode; member: Member } {
  for (let at: Node = name; ; at = at.parent) {
    if (at.type !== 'ClassBody') continue;
    const member = privateMembersOf(at).get(name.name);
    if (member) return { owner: at.parent as ClassNode, member };
  }
}
