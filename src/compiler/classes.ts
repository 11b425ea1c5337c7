// Prints a class with its kit, either where it stands or *blank*: ready for another thread to rebuild, with no
// heritage, key or static initialiser to run again.
//
// Only a class's own constructor can add its private members to an object. So that instances can be copied, a class
// that has some also gets a *blank path*: while the module's `blank` flag is set, constructing runs none of its code.
import type * as acorn from 'acorn';
import { privateAccessor } from '../abi/calls.ts';
import { type ClassLayout, PREFIX } from '../abi/image.ts';
import { type ClassNode, isFunction, keyName, type Node, remembered, takesComputedName } from './ast.ts';
import { hostOf } from './lifting.ts';
import { COMPUTED_KEYS, ENV, PARENT_CLASS } from './names.ts';
import type { Printer } from './printer.ts';
import { mark } from './source-map.ts';
import { type Analysis, kitName, type Unit } from './units.ts';

type Member = acorn.MethodDefinition | acorn.PropertyDefinition;

const membersOf = (node: ClassNode): Member[] => node.body.body.filter((member) => member.type !== 'StaticBlock');
const isPrivate = (member: Member): boolean => member.key.type === 'PrivateIdentifier';
const privateName = (member: Member): string => (member.key as acorn.PrivateIdentifier).name;
const computedMembersOf = (node: ClassNode): Member[] =>
  membersOf(node).filter((member) => keyName(member) === undefined);
const hasBlankPath = remembered((node: ClassNode): boolean =>
  membersOf(node).some((member) => isPrivate(member) && !member.static),
);

export function layoutOf(node: ClassNode, analysis: Analysis): ClassLayout {
  const computed = new Map(computedMembersOf(node).map((member, index) => [member, index]));
  const privateFields = membersOf(node).filter((member) => member.type === 'PropertyDefinition' && isPrivate(member));
  return {
    derived: Boolean(node.superClass),
    hasBlankPath: hasBlankPath(node),
    privateFields: privateFields.filter((field) => !field.static).map(privateName),
    staticPrivateFields: privateFields.filter((field) => field.static).map(privateName),
    members: membersOf(node)
      .filter((member) => member.type === 'MethodDefinition' && member.kind !== 'constructor' && !isPrivate(member))
      .map((member) => ({
        key: keyName(member) ?? (computed.get(member) as number),
        isStatic: member.static,
        code: analysis.unitByNode.get(member.value as Node)?.index,
      })),
  };
}

export function printClass(printer: Printer, node: ClassNode): string {
  const { references, analysis } = printer;
  const unit = analysis.unitByNode.get(node) as Unit;
  const computed = computedMembersOf(node);
  for (const [index, { key }] of computed.entries()) {
    printer.replacements.set(key, `${references.code(unit)}.key(${index},(${printer.print(key)}))`);
  }
  const isCaptured = analysis.kitsByHost.get(hostOf(node) as Node)?.has(unit);
  const define = defineKit(printer, unit, references.environment(unit), 'void 0');
  const print = (element: Node): string =>
    element.type === 'StaticBlock' ? printer.print(element) : printMember(printer, node, element as Member);
  const { body } = node;
  const head = printer.splice(node, node.start, body.start);
  const elements = printer.splice(body, body.start + 1, body.end, print);
  for (const { key } of computed) printer.replacements.delete(key);
  return `${head}{static{${isCaptured ? `${kitName(unit)}=` : ''}${define}}${elements}`;
}

export function printBlankClass(printer: Printer, unit: Unit): string {
  const node = unit.node as ClassNode;
  for (const [index, { key }] of computedMembersOf(node).entries()) {
    printer.replacements.set(key, `${COMPUTED_KEYS}[${index}]`);
  }
  const members = membersOf(node).map((member) => {
    if (member.type === 'MethodDefinition' || !member.static) return printMember(printer, node, member);
    return isPrivate(member) ? `static #${privateName(member)};` : '';
  });
  const heritage = node.superClass ? ` extends ${PARENT_CLASS}` : '';
  return `class ${node.id?.name ?? ''}${heritage}{static{${defineKit(printer, unit, ENV, COMPUTED_KEYS)}}\n${members.join('\n')}}`;
}

function defineKit(printer: Printer, unit: Unit, environment: string, keys: string): string {
  const names = new Set(
    membersOf(unit.node as ClassNode)
      .filter(isPrivate)
      .map(privateName),
  );
  const accessors = Array.from(names, (name) => [
    `${privateAccessor('get', name)}:o=>o.#${name}`,
    `${privateAccessor('set', name)}:(o,v)=>o.#${name}=v`,
    `${privateAccessor('has', name)}:o=>#${name} in o`,
    `${privateAccessor('call', name)}:(o,...a)=>o.#${name}(...a)`,
  ]);
  return `${printer.references.code(unit)}.defineClass({cls:this,env:${environment},keys:${keys},${accessors}})`;
}

function printMember(printer: Printer, node: ClassNode, member: Member): string {
  const { value } = member;
  if (!value || member.static || !hasBlankPath(node)) return printer.print(member);
  const isBlank = `${printer.references.module}.blank`;
  if (member.type === 'PropertyDefinition') {
    // A guard would cost a class the name that a computed key gives it.
    if (value.type === 'Literal' || isFunction(value) || takesComputedName(value)) return printer.print(member);
    const guard = (child: Node): string =>
      child === value ? `${isBlank}?void 0:(${printer.print(child)})` : printer.print(child);
    return `${printer.splice(member, member.start, member.end, guard)};`;
  }
  if (member.kind !== 'constructor') return printer.print(member);
  const skip = `if(${isBlank}){${node.superClass ? 'super();' : ''}return}`;
  const { params } = member.value;
  const isInert = (param: Node): boolean =>
    param.type === 'Identifier' ||
    (param.type === 'AssignmentPattern' && param.left.type === 'Identifier' && param.right.type === 'Literal');
  if (params.every(isInert)) return `${mark(member.start)}constructor${printer.function(member.value, skip)}`;
  // The parameters would run first, so they move to an arrow, which keeps `this`, `super` and `new.target`.
  const optional = params.findIndex(({ type }) => type === 'AssignmentPattern' || type === 'RestElement');
  const counted = params.slice(0, optional < 0 ? params.length : optional).map((_, index) => `${PREFIX}p${index}`);
  const block = printer.block(member.value);
  return `${mark(member.start)}constructor(${counted}){${skip}return((${params.map((p) => printer.print(p))})=>${block})(...arguments)}`;
}
