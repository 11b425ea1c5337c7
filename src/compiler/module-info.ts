// Writes down what the runtime needs to know about a module: see `abi/image.ts`.
import type * as acorn from 'acorn';
import { type CaptureInfo, type CodeInfo, type ModuleInfo, toPosition, type Write } from '../abi/image.ts';
import { isClass, isTarget, memberName, type Node, runnerOf, thisOwnerOf } from './ast.ts';
import { layoutOf } from './classes.ts';
import { assignedMembersOf, describeCommonJs, exportedGettersOf } from './commonjs.ts';
import { changersOfThis, packagesOf, setUpsOf } from './effects.ts';
import { selfKeyOf } from './references.ts';
import type { Twin } from './twin/index.ts';
import { type Analysis, type Capture, exportName, type Unit } from './units.ts';
import { usageOf } from './usage.ts';
import { initialiserOf } from './variables.ts';

export function describeModule(analysis: Analysis, twins: Map<Unit, Twin>): ModuleInfo {
  const { nodes, isCommonJs } = analysis.parsed;
  // These add slots.
  const exported = isCommonJs ? exportedGettersOf(analysis) : exportsOf(analysis);
  const assignedMembers = assignedMembersOf(analysis);
  const writes = writesOf(analysis);
  const setUps = setUpsOf(analysis);
  const changers = changersOfThis(analysis);
  if (!isCommonJs) analysis.addResolveSlot();
  const assigned = nodes.filter((node) => propertyName(node) && isTarget(node) && mayBeFunction(analysis, node));
  const namesOf = (atTopLevel: boolean): string[] => [
    ...new Set(
      assigned.filter((node) => runsAtTopLevel(node) === atTopLevel).map((node) => propertyName(node) as string),
    ),
  ];
  const awaits = (node: Node): boolean =>
    node.type === 'AwaitExpression' || (node.type === 'ForOfStatement' && node.await);
  return {
    codes: analysis.units.map((unit) => ({
      ...describeCode(analysis, unit, twins.get(unit), changers),
      ...setUps.get(unit.node),
    })),
    slots: analysis.slots.map(({ index, source, writes, constant, ...slot }) => slot),
    uses: analysis.uses,
    ...exported,
    writes,
    ...setUps.get(analysis.parsed.program),
    assignedMembers,
    commonJs: isCommonJs ? describeCommonJs(analysis) : undefined,
    ...packagesOf(analysis),
    assignedInFunctions: namesOf(false),
    assignedAtTopLevel: namesOf(true),
    awaitsAtTopLevel: nodes.some((node) => awaits(node) && runsAtTopLevel(node)),
  };
}

function writesOf(analysis: Analysis): ModuleInfo['writes'] {
  const writes = new Map<string, ModuleInfo['writes'][number]>();
  const { program, nodes } = analysis.parsed;
  const variables = analysis.variables.byScope.get(program) ?? [];
  const ownExports = nodes.filter((node) => analysis.mayHoldExports(node) && !analysis.variableOf(node));
  for (const node of [...variables.flatMap(({ references }) => references), ...ownExports]) {
    const { write, looksLikeChange } = usageOf(node);
    // That is how a CommonJS file exports.
    const isExport = !analysis.variableOf(node) && write?.path.length === 0 && runsAtTopLevel(node);
    if (!looksLikeChange || isExport) continue;
    const entry = [analysis.holderSlotOf(node).index, write] as ModuleInfo['writes'][number];
    writes.set(JSON.stringify(entry), entry);
  }
  return [...writes.values()];
}

const propertyName = (node: Node): string | undefined =>
  node.type === 'MemberExpression' && node.property.type === 'PrivateIdentifier'
    ? `#${node.property.name}`
    : memberName(node);

const runsAtTopLevel = (node: Node): boolean => runnerOf(node).type === 'Program';

function describeCode(
  analysis: Analysis,
  unit: Unit,
  twin: Twin | undefined,
  changers: Set<acorn.MethodDefinition>,
): CodeInfo {
  const changing = isClass(unit.node) ? [...changers].filter(({ parent }) => parent.parent === unit.node) : [];
  const position = (offset: number): number => toPosition(...analysis.parsed.locate(offset));
  const selfKey = selfKeyOf(unit);
  return {
    name: unit.name,
    at: position(unit.node.start),
    captures: Array.from(unit.captures, ([key, capture]) => describeCapture(analysis, key, capture)),
    uses: [...unit.uses],
    nested: unit.nested.map(({ index }) => index),
    points: twin?.points.map(position) ?? [],
    guarded: twin?.guarded || undefined,
    selfKey,
    usesThis: analysis.usersOfThis.has(unit.node) || undefined,
    changesThis:
      changers.has(unit.node.parent as acorn.MethodDefinition) ||
      changing.some((method) => !method.static) ||
      undefined,
    changesStatics: changing.some((method) => method.static) || undefined,
    makesOddities: unit.makesOddities || undefined,
    owner: unit.owner?.index,
    layout: isClass(unit.node) ? layoutOf(unit.node, analysis) : undefined,
  };
}

function describeCapture(analysis: Analysis, key: string, capture: Capture): CaptureInfo {
  if (capture.kind === 'kit') return { key, name: capture.owner.name };
  const { usages } = capture;
  const paths = new Map(usages.flatMap(({ parts }) => parts).map((part) => [JSON.stringify(part), part]));
  const isPartlyRead = !paths.has('[]') && !usages.some(({ written }) => written);
  const parts = {
    onlyWrites: usages.every(({ onlyWrites }) => onlyWrites) ? usages.map(({ write }) => write as Write) : undefined,
    paths: isPartlyRead ? [...paths.values()] : undefined,
  };
  if (capture.kind === 'this') return { key, name: 'this', ...parts };
  const { variable, assigns } = capture;
  return {
    key,
    name: variable.name,
    cell: variable.cell,
    assigns: assigns || undefined,
    written: usages.some(({ written }) => written) || undefined,
    ...parts,
    depth: analysis.depthOf(variable) || undefined,
  };
}

function exportsOf(analysis: Analysis): Pick<ModuleInfo, 'exports' | 'renames'> {
  const { program } = analysis.parsed;
  const exports: ModuleInfo['exports'] = [];
  const renames: ModuleInfo['renames'] = [];
  for (const variable of analysis.variables.byScope.get(program) ?? []) {
    const places = [initialiserOf(variable), initialiserOf(variable).parent.parent];
    const isDeclaredExported = places.some(({ type, parent }) => /^Export/.test(type) || /^Export/.test(parent.type));
    const isDefault = variable.declaration.parent.parent.type === 'ExportDefaultDeclaration';
    const names = variable.references.flatMap(({ parent }) =>
      parent.type === 'ExportSpecifier' ? [exportName(parent.exported)] : [],
    );
    if (isDeclaredExported) names.push(isDefault ? 'default' : variable.name);
    const imported = analysis.importOf(variable.declaration)?.imported;
    for (const name of names) {
      if (imported) renames.push([imported, name]);
      else exports.push([name, analysis.slotOf(variable).index]);
    }
  }
  for (const statement of program.body) {
    if (statement.type === 'ExportDefaultDeclaration' && !exports.some(([name]) => name === 'default')) {
      exports.push(['default', -1]);
    } else if (statement.type === 'ExportNamedDeclaration' && statement.source) {
      for (const { local, exported } of statement.specifiers) renames.push([exportName(local), exportName(exported)]);
    }
  }
  return { exports, renames };
}

/** The object whose property is assigned may be a function, a class or a prototype. */
function mayBeFunction(analysis: Analysis, member: Node): boolean {
  const { object } = member as acorn.MemberExpression;
  if (object.type === 'ThisExpression') {
    const owner = thisOwnerOf(object);
    return owner.type === 'StaticBlock' || [owner, owner.parent].some((node) => 'static' in node && node.static);
  }
  const variable = analysis.variableOf(object);
  const declarator = variable && !analysis.isAssigned(variable) ? initialiserOf(variable) : undefined;
  const isNamed = declarator?.type === 'VariableDeclarator' && declarator.id === variable?.declaration;
  return !(isNamed && /^(Object|Array|New)Expression$/.test(declarator.init?.type ?? ''));
}
