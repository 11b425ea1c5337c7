// How a CommonJS file imports and exports: as people write it, and as tsc, Babel and esbuild do.
import type * as acorn from 'acorn';
import type { CommonJsInfo, ModuleInfo } from '../abi/image.ts';
import {
  accessOn,
  isFunction,
  isTarget,
  keyName,
  memberName,
  type Node,
  runnerOf,
  thisOwnerOf,
  unwrapped,
} from './ast.ts';
import { isSloppy } from './sloppy.ts';
import type { Analysis } from './units.ts';
import { usageOf } from './usage.ts';
import { initialiserOf, type Variable } from './variables.ts';

/** The variables that Node gives each CommonJS file. */
export const WRAPPER_NAMES = ['exports', 'require', 'module', '__filename', '__dirname'];

/** These wrap what `require` gives, so that it looks like an ES module's namespace. */
const INTEROP_HELPERS = /^(__import(Default|Star)|__toESM|_interopRequire(Default|Wildcard))\d*$/;

export interface Import {
  from: string;
  /** `*` is the whole module. */
  imported: string;
  required?: 'plain' | 'interop';
}

/** The `x` of `require('x')`. */
export function specifierOf(node: Node, analysis: Analysis): string | undefined {
  if (node.type !== 'CallExpression' || !analysis.isWrapper(node.callee, 'require')) return undefined;
  const [specifier] = node.arguments;
  return specifier?.type === 'Literal' && typeof specifier.value === 'string' ? specifier.value : undefined;
}

/** What a variable of the module imports, if `require` gives it its only value. */
export function requiredBy(variable: Variable, analysis: Analysis): Import | undefined {
  const declarator = initialiserOf(variable);
  if (declarator.type !== 'VariableDeclarator' || !declarator.init || analysis.isAssigned(variable)) return undefined;
  const { id, init } = declarator;
  const property = variable.declaration.parent;
  if (id !== variable.declaration) {
    const from = specifierOf(init, analysis);
    const imported = property.type === 'Property' && property.parent === id ? keyName(property) : undefined;
    return from !== undefined && imported !== undefined ? { from, imported, required: 'plain' } : undefined;
  }
  const member = memberName(init);
  const isInterop = init.type === 'CallExpression' && INTEROP_HELPERS.test(nameOf(init.callee));
  const call = isInterop ? init.arguments[0] : member ? (init as acorn.MemberExpression).object : init;
  const from = call && specifierOf(call, analysis);
  return from === undefined ? undefined : { from, imported: member ?? '*', required: isInterop ? 'interop' : 'plain' };
}

const nameOf = (callee: Node): string => (callee.type === 'Identifier' ? callee.name : (memberName(callee) ?? ''));

export const isModuleExports = (node: Node, analysis: Analysis): boolean =>
  node.type === 'MemberExpression' && memberName(node) === 'exports' && analysis.isWrapper(node.object, 'module');

/** The members that functions assign through the module's variables, any of which may hold a module's exports. */
export function assignedMembersOf(analysis: Analysis): ModuleInfo['assignedMembers'] {
  const found = new Map<string, ModuleInfo['assignedMembers'][number]>();
  for (const node of analysis.parsed.nodes) {
    const isVariable = analysis.parsed.isCommonJs && analysis.variableOf(node)?.scope.type === 'Program';
    if (!(isVariable || analysis.mayHoldExports(node)) || runnerOf(node).type === 'Program') continue;
    const access = accessOn(node);
    if (access ? !isTarget(access) : !usageOf(node).written) continue;
    const name = access && memberName(access);
    const { index } = analysis.holderSlotOf(node);
    found.set(`${index} ${name}`, name === undefined ? [index] : [index, name]);
  }
  return [...found.values()];
}

export function describeCommonJs(analysis: Analysis): CommonJsInfo {
  const { parsed } = analysis;
  const assignedIndirectly = new Set<string>();
  const sloppyWrites = new Set<string>();
  let borrowsExports = false;
  for (const node of parsed.nodes) {
    const name = memberName(node);
    if (name === undefined || !isTarget(node)) continue;
    const { object, parent } = node as acorn.MemberExpression;
    if (isModuleExports(node, analysis) && parent.type === 'AssignmentExpression')
      borrowsExports ||= comesFromImport(parent.right, analysis);
    if (runnerOf(node).type !== 'Program' && (isLocal(object, analysis) || isPlainThis(object)))
      assignedIndirectly.add(name);
    let root: Node = object;
    while (root.type === 'MemberExpression') root = root.object;
    if (isLocal(root, analysis) && isSloppy(node, parsed)) sloppyWrites.add(name);
  }
  return {
    isSloppy: parsed.isSloppy,
    borrowsExports,
    assignedIndirectly: [...assignedIndirectly],
    sloppyWrites: [...sloppyWrites],
  };
}

const isLocal = (node: Node, analysis: Analysis): boolean =>
  (analysis.variableOf(node)?.scope.type ?? 'Program') !== 'Program';

/** It is not a class's `this`, nor that of a function named as constructors are. */
function isPlainThis(node: Node): boolean {
  if (node.type !== 'ThisExpression') return false;
  const owner = thisOwnerOf(node);
  if (!isFunction(owner)) return owner.type === 'Program';
  return owner.parent.type !== 'MethodDefinition' && !/^[A-Z]/.test(owner.id?.name ?? '');
}

/** It is another module's value, or what a function of one gives. */
function comesFromImport(value: Node, analysis: Analysis): boolean {
  const seen = new Set<Node>();
  for (let node: Node | null | undefined = value; node && !seen.has(node); ) {
    seen.add(node);
    if (analysis.isWrapper(node, 'require')) return true;
    const variable: Variable | undefined = analysis.variableOf(node);
    if (variable) node = (initialiserOf(variable) as acorn.VariableDeclarator).init;
    else if (node.type === 'AssignmentExpression') node = node.right;
    else if (node.type === 'MemberExpression') node = node.object;
    else if (node.type === 'CallExpression' || node.type === 'NewExpression') node = unwrapped(node.callee);
    if (node && analysis.importOf(node)) return true;
  }
  return false;
}

/** The getters by which a translated ES module exports a variable, or another module's export. */
export function exportedGettersOf(analysis: Analysis): Pick<ModuleInfo, 'exports' | 'renames'> {
  const result: Pick<ModuleInfo, 'exports' | 'renames'> = { exports: [], renames: [] };
  for (const node of analysis.parsed.nodes) {
    if (node.type !== 'Property' || !isFunction(node.value)) continue;
    const call = node.parent.parent;
    if (call.type !== 'CallExpression' || call.parent.parent.type !== 'Program') continue;
    const [, key] = call.arguments;
    const callee = nameOf(call.callee);
    const isDefined = callee === 'defineProperty' && keyName(node) === 'get' && key?.type === 'Literal';
    const name = isDefined ? String(key.value) : /^__export\d*$/.test(callee) ? keyName(node) : undefined;
    const value = resultOf(node.value.body);
    if (name === undefined || !value) continue;
    const imported = analysis.importOf(value)?.imported;
    const variable = analysis.variableOf(value);
    if (imported !== undefined && imported !== '*') result.renames.push([imported, name]);
    else if (variable?.scope.type === 'Program') result.exports.push([name, analysis.slotOf(variable).index]);
  }
  return result;
}

function resultOf(body: Node): Node | null | undefined {
  if (body.type !== 'BlockStatement') return body;
  return body.body[0]?.type === 'ReturnStatement' ? body.body[0].argument : undefined;
}
