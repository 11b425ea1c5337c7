// What a CommonJS file may do and an ES module may not. Names are resolved as in strict code, so where sloppy code
// would resolve them otherwise, it is left alone. For all else, the twins of sloppy functions are sloppy too.
import type * as acorn from 'acorn';
import {
  accessOn,
  closest,
  contains,
  type FunctionNode,
  isCallee,
  isClass,
  isFunction,
  isTarget,
  memberName,
  type Node,
  runnerOf,
  thisOwnerOf,
} from './ast.ts';
import type { Parsed } from './parse.ts';
import type { Variables } from './variables.ts';

export function hasStrictDirective(node: Node): boolean {
  const body = isFunction(node) ? node.body : node;
  if (body.type !== 'Program' && (body === node || body.type !== 'BlockStatement')) return false;
  const other = body.body.findIndex((statement) => !('directive' in statement));
  const directives = body.body.slice(0, other < 0 ? undefined : other) as acorn.ExpressionStatement[];
  return directives.some(({ directive }) => directive === 'use strict');
}

export const isSloppy = (node: Node, parsed: Parsed): boolean =>
  parsed.isSloppy && !closest(node, (at) => isClass(at) || (isFunction(at) && hasStrictDirective(at)));

interface Remedies {
  leaveAlone(node: Node): void;
  tie(node: Node, owner: Node): void;
}

export function keepScriptMeaning(parsed: Parsed, variables: Variables, { leaveAlone, tie }: Remedies): void {
  const { byIdentifier, declarations, globals } = variables;
  const mentions = new Map<string, Node[]>();
  for (const node of [...byIdentifier.keys(), ...globals] as acorn.Identifier[])
    mentions.get(node.name)?.push(node) ?? mentions.set(node.name, [node]);
  const aliased = new Set<Node>();

  for (const node of parsed.nodes) {
    // It is the first `module.exports`.
    if (node.type === 'ThisExpression' && thisOwnerOf(node).type === 'Program') tie(node, parsed.program);
    const variable = declarations.has(node) ? byIdentifier.get(node) : undefined;
    if (variable?.scope.type === 'Program' && variable.declaration !== node) {
      const both = [node, variable.declaration];
      if (both.some(({ parent }) => parent.type === 'FunctionDeclaration')) both.forEach(leaveAlone);
    }
    // As an expression, which a factory makes of it, it may not have that name.
    if (node.type === 'FunctionDeclaration' && /^(await|yield)$/.test(node.id?.name ?? '')) leaveAlone(node);
    if (!parsed.isSloppy) continue;
    if (isSloppyOnly(node, variables)) leaveAlone(node);
    // It would give the caller's twin.
    if (memberName(node) === 'caller' && memberName((node as acorn.MemberExpression).object) === 'callee')
      parsed.program.body.forEach(leaveAlone);
    if (node.type === 'FunctionDeclaration' && node.id && isInBlock(node) && isSloppy(node.parent, parsed)) {
      // It is also a `var` of its function.
      const runner = runnerOf(node);
      const own = byIdentifier.get(node.id);
      const named = (mentions.get(node.id.name) ?? []).filter((mention) => contains(runner, mention));
      const isOutOfBlock = (mention: Node): boolean =>
        !contains(node.parent, mention) || byIdentifier.get(mention) !== own;
      if (node.parent.type !== 'BlockStatement' || named.some(isOutOfBlock)) named.forEach(leaveAlone);
    } else if (node.type === 'Identifier' && node.name === 'eval' && isCallee(node)) {
      // It may declare a variable of the module.
      if (runnerOf(node).type === 'Program') parsed.program.body.forEach(leaveAlone);
    } else if (node.type === 'Identifier' && node.name === 'arguments') {
      const owner = thisOwnerOf(node);
      if (!isFunction(owner) || aliased.has(owner) || !isSloppy(owner, parsed)) continue;
      const parameters = owner.params.flatMap((name) => byIdentifier.get(name) ?? []);
      if (onlyReadsArguments(node) && !parameters.some(({ cell }) => cell)) continue;
      // `arguments[0]` is the parameter itself, which can then be neither copied nor moved to a cell.
      aliased.add(owner);
      for (const parameter of parameters) {
        parameter.cell = undefined;
        for (const reference of parameter.references) tie(reference, owner);
      }
    }
  }
}

const isInBlock = ({ parent }: Node): boolean =>
  parent.type !== 'Program' && !(parent.type === 'BlockStatement' && isFunction(parent.parent));

function isSloppyOnly(node: Node, { declarations }: Variables): boolean {
  switch (node.type) {
    case 'WithStatement':
      return true;
    case 'UnaryExpression':
      return node.operator === 'delete' && node.argument.type === 'Identifier';
    case 'ForInStatement':
      return node.left.type === 'VariableDeclaration' && Boolean(node.left.declarations[0].init);
    case 'Identifier':
      return declarations.has(node) && /^(arguments|eval|let)$/.test(node.name);
    default:
      return isFunction(node) && repeatsParameter(node);
  }
}

function repeatsParameter({ params }: FunctionNode): boolean {
  return new Set(params.map((name) => (name.type === 'Identifier' ? name.name : name))).size < params.length;
}

function onlyReadsArguments(node: Node): boolean {
  const access = accessOn(node);
  if (access) return !isTarget(access) && !isCallee(access);
  const { parent } = node;
  if (parent.type !== 'CallExpression') return parent.type === 'SpreadElement';
  const method = memberName(parent.callee);
  if (method === 'apply') return parent.arguments[1] === node;
  return method === 'call' && memberName((parent.callee as acorn.MemberExpression).object) === 'slice';
}
