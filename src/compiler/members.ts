// Lifted code is outside its class's body, so it reaches private and `super` members through the class's kit.
import type * as acorn from 'acorn';
import { privateAccessor } from '../abi/calls.ts';
import { isCallee, isTarget, memberName, type Node, privateOwnerOf, thisOwnerOf } from './ast.ts';
import { intrinsic, quote } from './names.ts';
import type { Printer } from './printer.ts';
import type { Unit } from './units.ts';

type Kit = (action: Parameters<typeof privateAccessor>[0]) => string;

function isLiftedSuper({ references: { root, locals } }: Printer, node: acorn.MemberExpression): boolean {
  return node.object.type === 'Super' && locals !== undefined && thisOwnerOf(node) === root?.node;
}

function kitFor({ references, analysis }: Printer, name: Node): Kit | undefined {
  if (name.type !== 'PrivateIdentifier') return undefined;
  const { owner } = privateOwnerOf(name);
  if (!references.isOutside(owner)) return undefined;
  const kit = references.kit(analysis.unitByNode.get(owner) as Unit);
  return (action) => `${kit}.${privateAccessor(action, name.name)}`;
}

/** A read, a write or a brand check that needs the kit. Undefined where the user's own text serves. */
export function outsideClass(
  printer: Printer,
  node: acorn.MemberExpression | acorn.AssignmentExpression | acorn.BinaryExpression,
): string | undefined {
  const { references } = printer;
  if (node.type === 'BinaryExpression') {
    const kit = kitFor(printer, node.left);
    return kit && `${kit('has')}(${printer.list([node.right])})`;
  }
  if (node.type === 'AssignmentExpression') {
    const { left, right, operator } = node;
    const kit = left.type === 'MemberExpression' && operator === '=' ? kitFor(printer, left.property) : undefined;
    return kit && `${kit('set')}(${printer.list([(left as acorn.MemberExpression).object, right])})`;
  }
  if (isLiftedSuper(printer, node)) {
    const root = references.root as Unit;
    const isStatic = (root.node.parent as acorn.MethodDefinition).static;
    const home = `${references.kit(root.owner as Unit)}.cls${isStatic ? '' : '.prototype'}`;
    const key = node.computed ? printer.list([node.property]) : quote(memberName(node) as string);
    if (isCallee(node)) return `${intrinsic('prototypeOf')}(${home})[${key}]`;
    return `(${intrinsic('superGet')}(${home},${key},${references.this(root.node)}))`;
  }
  const kit = kitFor(printer, node.property);
  if (!kit) return undefined;
  const object = printer.list([node.object]);
  return isTarget(node)
    ? `${intrinsic('reference')}(${kit('get')},${kit('set')},${object}).value`
    : `(${kit('get')}(${object}))`;
}

/** A method call that needs the kit. */
export function callOutsideClass(
  printer: Printer,
  node: acorn.CallExpression,
  callee: acorn.MemberExpression,
): string | undefined {
  if (isLiftedSuper(printer, callee)) {
    const operands = [printer.references.this(thisOwnerOf(node)), printer.list(node.arguments)];
    return `${printer.print(callee)}${node.optional ? '?' : ''}.call(${operands})`;
  }
  const kit = kitFor(printer, callee.property);
  if (!kit) return undefined;
  const operands = printer.list([callee.object, ...node.arguments]);
  return node.optional ? `${printer.print(callee)}?.call(${operands})` : `${kit('call')}(${operands})`;
}
