// Finds the messages that may need no copy: literals that are written out in a call of `send`, `ask` or `reply`.
import type * as acorn from 'acorn';
import { keyName, memberName, type Node } from '../ast.ts';
import { intrinsic, quote } from '../names.ts';

const SENDERS = ['send', 'ask', 'reply'];
/** Bounds the code that is written, and keeps such a message below the limit on sizes. */
const MAX_VALUES = 32;

/** A literal's parts by key, if it makes an ordinary object or array. */
function partsOf(node: Node): [key: string, part: Node][] | undefined {
  if (node.type === 'ArrayExpression') {
    const isDense = node.elements.every((element) => element !== null && element.type !== 'SpreadElement');
    return isDense ? node.elements.map((element, index) => [String(index), element as Node]) : undefined;
  }
  if (node.type !== 'ObjectExpression') return undefined;
  const keys = node.properties.map((p) => (p.type === 'Property' && p.kind === 'init' ? keyName(p) : undefined));
  if (keys.includes(undefined) || keys.includes('__proto__') || new Set(keys).size < keys.length) return undefined;
  return keys.map((key, index) => [key as string, (node.properties[index] as acorn.Property).value]);
}

/** The paths to the values that the literal has not made itself. */
function givenValues(node: Node, path: string): string[] {
  return partsOf(node)?.flatMap(([key, part]) => givenValues(part, `${path}[${quote(key)}]`)) ?? [path];
}

/** The function to call in place of `callee`, if the call may be of that kind. `message` is its first argument. */
export function senderOf(call: acorn.CallExpression, callee: string, message: string): string | undefined {
  const [literal] = call.arguments;
  if (!SENDERS.includes(memberName(call.callee) ?? '') || literal === undefined || !partsOf(literal)) return undefined;
  const tests = givenValues(literal, message).map((path) => `&&${intrinsic('isOwnCopy')}(${path})`);
  if (tests.length > MAX_VALUES) return undefined;
  const sender = `${intrinsic('withoutCopy')}(${callee})`;
  // Another's method comes first, because the test of a value may share a handle.
  return `${sender}!==${callee}${tests.join('')}?${sender}:${callee}`;
}
