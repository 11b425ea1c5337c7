// What a piece of code costs in fuel, beyond what the twins that it calls spend themselves.
import type * as acorn from 'acorn';
import { FUEL } from '../../abi/calls.ts';
import { childrenOf, isFunction, isLoop, memberName, type Node } from '../ast.ts';
import type { CallSites } from './call-sites.ts';

/** These take time in proportion to their input. */
const BULK =
  /^(concat|exec|from|join|match|matchAll|parse|replace|replaceAll|sort|split|stringify|structuredClone|test|toSorted)$/;

function costOfCall(call: acorn.CallExpression, sites: CallSites): number {
  if (sites.isGo(call)) return FUEL.spawn;
  const { callee } = call;
  const name = memberName(callee) ?? (callee as acorn.Identifier).name ?? '';
  const isSystemCall =
    name.endsWith('Sync') || ((callee as acorn.MemberExpression).object as acorn.Identifier)?.name === 'console';
  return isSystemCall ? FUEL.systemCall : BULK.test(name) ? FUEL.bulkCall : FUEL.plainCall;
}

/** For one pass through the node. Its inner loops pay for themselves. */
export function costOf(node: Node, sites: CallSites): number {
  let cost =
    node.type === 'CallExpression' ? costOfCall(node, sites) : node.type === 'NewExpression' ? FUEL.plainCall : 0;
  for (const child of childrenOf(node)) {
    if (!isFunction(child) && (!isLoop(child) || child.type === 'ForInStatement')) cost += costOf(child, sites);
  }
  return Math.min(cost, FUEL.systemCall);
}
