// What one mention of a variable does with its value: which part it reads, and whether it is seen to change it.
import type * as acorn from 'acorn';
import { MUTATORS, type Write } from '../abi/image.ts';
import { accessOn, isCallee, isTarget, keyName, memberName, type Node } from './ast.ts';

const REFLECTIVE_WRITERS =
  /^(Object\.(assign|definePropert(y|ies)|setPrototypeOf)|Reflect\.(set|defineProperty|deleteProperty))$/;

/** They say what an object is, so whoever reads them needs all of it. */
const ODD_KEYS = ['__proto__', 'constructor'];

export interface Usage {
  /** The properties that are named from the variable on, a method's too. */
  path: string[];
  /** Those that lead to the part that it uses whole. */
  reads: string[];
  /** The same, or for `const { a, b } = value` a path to each part. */
  parts: string[][];
  /** It assigns or deletes a property, at any depth. */
  written: boolean;
  /** An assignment, or a call of any method: only the runtime knows what that does. */
  write: Write | undefined;
  /** The write is an assignment, or has the name of a collection's. */
  looksLikeChange: boolean;
  /** It learns nothing of the value by that write. */
  onlyWrites: boolean;
}

export function usageOf(node: Node): Usage {
  const path: string[] = [];
  let isNamed = true;
  let end = node;
  for (let access = accessOn(end); access; access = accessOn(end)) {
    const name = memberName(access);
    isNamed &&= name !== undefined;
    if (isNamed) path.push(name as string);
    end = access;
  }
  const isMember = end !== node;
  const isAssigned = isMember && isTarget(end);
  const written = isAssigned || isFirstArgumentOf(end, REFLECTIVE_WRITERS);
  const method = isMember && isCallee(end) ? (memberName(end) ?? '') : undefined;
  const toHolder = isNamed && (isAssigned || method !== undefined) ? path.slice(0, -1) : path;
  const odd = toHolder.findIndex((name) => ODD_KEYS.includes(name));
  const reads = odd < 0 ? toHolder : toHolder.slice(0, odd);
  const looksLikeChange = written || MUTATORS.test(method ?? '');
  const write = method && isNamed ? { path: reads, method } : looksLikeChange ? { path: reads } : undefined;
  const givesLittle = isAssigned || method === 'push' || method === 'unshift';
  const onlyWrites = write !== undefined && isDiscarded(end.parent, givesLittle);
  const keys = isNamed && odd < 0 ? unpackedKeys(end) : undefined;
  const parts = keys?.map((key) => [...reads, key]) ?? [reads];
  return { path, reads, parts, written, write, looksLikeChange, onlyWrites };
}

/** The properties that a declaration takes out of the value, if it names them all. */
function unpackedKeys({ parent }: Node): string[] | undefined {
  if (parent.type !== 'VariableDeclarator' || parent.id.type !== 'ObjectPattern') return undefined;
  const keys = parent.id.properties.map((each) => (each.type === 'Property' ? keyName(each) : undefined));
  const isPlain = (key: string | undefined): key is string => key !== undefined && !ODD_KEYS.includes(key);
  return keys.length > 0 && keys.every(isPlain) ? keys : undefined;
}

function isFirstArgumentOf(node: Node, names: RegExp): boolean {
  const call = node.parent;
  if (call.type !== 'CallExpression' || call.arguments[0] !== node || call.callee.type !== 'MemberExpression')
    return false;
  return names.test(`${(call.callee.object as acorn.Identifier).name}.${memberName(call.callee)}`);
}

/** An arrow returns its body by accident more often than not, unless that gives the value back. */
export function isDiscarded(node: Node, givesLittle: boolean): boolean {
  const { parent } = node;
  const isPassedOn =
    parent.type === 'ChainExpression' ||
    parent.type === 'AwaitExpression' ||
    (parent.type === 'LogicalExpression' && parent.right === node) ||
    (parent.type === 'ConditionalExpression' && parent.test !== node);
  if (isPassedOn) return isDiscarded(parent, givesLittle);
  if (parent.type === 'SequenceExpression')
    return parent.expressions.at(-1) !== node || isDiscarded(parent, givesLittle);
  if (parent.type === 'ArrowFunctionExpression')
    return givesLittle || (parent.parent.type === 'CallExpression' && memberName(parent.parent.callee) === 'forEach');
  return parent.type === 'ExpressionStatement' || (parent.type === 'UnaryExpression' && parent.operator === 'void');
}

const HARMLESS_OF_OBJECT = /^(assign|entries|fromEntries|groupBy|hasOwn|is|isFrozen|keys|values)$/;

/** By it a function may make an object that `for…in` does not see all of. `isGlobal` is for an identifier. */
export function mayMakeOddity(node: Node, isGlobal: boolean): boolean {
  if (node.type === 'Property') return node.kind !== 'init' || (node.key as acorn.Identifier).name === '__proto__';
  if (node.type === 'MemberExpression') {
    const name = memberName(node) ?? '';
    return /^__(proto|define[GS]etter)__$/.test(name) || (name === 'prototype' && isTarget(node));
  }
  if (node.type !== 'Identifier') return false;
  if (node.name === 'arguments') return true;
  if (!isGlobal) return false;
  const access = accessOn(node);
  return node.name === 'Object'
    ? !(access && HARMLESS_OF_OBJECT.test(memberName(access) ?? ''))
    : /^(Proxy|Reflect|Symbol)$/.test(node.name);
}
