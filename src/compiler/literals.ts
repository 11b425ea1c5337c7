// Finds the literals that their file only reads. Nobody can tell such a value from its copy, so it may cross threads.
import type * as acorn from 'acorn';
import { accessOn, isCallee, isFunction, isTarget, keyName, memberName, type Node, remembered } from './ast.ts';
import { initialiserOf, type Variable, type Variables } from './variables.ts';

const words = (text: string): Set<string> => new Set(text.split(' '));
const READING_METHODS = words(
  'at concat entries flat get has includes indexOf join keys lastIndexOf slice toReversed toSorted toSpliced toString values with',
);
/** These also hand the container to their callback, as the last of three arguments (four, for the reducers). */
const VISITING_METHODS = words(
  'every filter find findIndex findLast findLastIndex flatMap forEach map reduce reduceRight some',
);
const PATTERN_READERS = words('match matchAll replace replaceAll search split');
const READING_FUNCTIONS = words(
  'Array.from Array.isArray JSON.stringify Object.entries Object.hasOwn Object.keys Object.values',
);
const PRIMITIVE_EXPRESSIONS = words('Literal TemplateLiteral UnaryExpression BinaryExpression');
/** Stands for "every level", and survives JSON. */
const ALL_LEVELS = 1_000_000;

/** How many levels of the variable's value are made by its literal and never changed or handed out. */
export function readOnlyDepth(variable: Variable, { globals }: Variables): number {
  const declarator = initialiserOf(variable);
  if (declarator.type !== 'VariableDeclarator' || declarator.id !== variable.declaration || !declarator.init) return 0;
  if (declarator.parent.parent.type === 'ExportNamedDeclaration') return 0;
  if (variable.writes.some((write) => write !== variable.declaration)) return 0;
  const literal = declarator.init;
  const isGlobal = (node: Node): node is acorn.Identifier => globals.has(node as acorn.Identifier);

  /** The expressions that a container literal holds, or `undefined` for any other expression. */
  function contentsOf(node: Node): Node[] | undefined {
    if (node.type === 'Literal') return node.regex && !node.regex.flags.includes('y') ? [] : undefined;
    if (node.type === 'ArrayExpression') return node.elements.filter((element) => element !== null);
    if (node.type === 'ObjectExpression') {
      const isData = (property: Node): boolean => property.type !== 'Property' || property.kind === 'init';
      return node.properties.every(isData)
        ? node.properties.map((p) => (p.type === 'Property' ? p.value : p))
        : undefined;
    }
    if (node.type !== 'NewExpression' || !isGlobal(node.callee)) return undefined;
    // What a Map or Set holds counts as made elsewhere: the callee stands for it.
    if (node.callee.name === 'Map' || node.callee.name === 'Set') return [node.callee];
    const isView = /^(Big)?(Int|Uint|Float)\d+(Clamped)?Array$/.test(node.callee.name);
    return isView && node.arguments[0]?.type === 'ArrayExpression' ? [] : undefined;
  }

  function freshLevels(node: Node): number {
    const contents = contentsOf(node);
    if (contents) return contents.reduce((least, child) => Math.min(least, 1 + freshLevels(child)), ALL_LEVELS);
    return PRIMITIVE_EXPRESSIONS.has(node.type) && !(node as acorn.Literal).regex ? ALL_LEVELS : 0;
  }

  /** The container literals that these hold: all of them, and by key. `undefined` is the key of a computed one. */
  const insideOf = remembered((containers: Node[]) => {
    const all = containers.flatMap((node) => contentsOf(node) ?? []).filter((node) => contentsOf(node));
    const byKey = new Map<string | undefined, Node[]>();
    for (const node of all) {
      if (node.parent.type !== 'Property') continue;
      const key = keyName(node.parent);
      const held = byKey.get(key) ?? [];
      held.push(node);
      byKey.set(key, held);
    }
    return { all, byKey };
  });

  /** The container literals that reading a property of these may give. */
  function step(containers: Node[], name: string | undefined): Node[] {
    const { all, byKey } = insideOf(containers);
    if (name === undefined) return all;
    const named = byKey.get(name) ?? [];
    return byKey.has(undefined) ? named.concat(byKey.get(undefined) ?? []) : named;
  }

  function isReadingCall(method: acorn.MemberExpression, containers: Node[]): boolean {
    const name = memberName(method) ?? '';
    return containers.every((node) => {
      if (node.type === 'Literal') return !node.regex?.flags.includes('g') && (name === 'test' || name === 'exec');
      if (node.type === 'ObjectExpression') {
        const ignoresThis = (value: Node): boolean =>
          value.type === 'ArrowFunctionExpression' || freshLevels(value) > 0;
        return contentsOf(node)?.every(ignoresThis);
      }
      if (!VISITING_METHODS.has(name)) return READING_METHODS.has(name);
      const callback = (method.parent as acorn.CallExpression).arguments?.[0];
      if (callback?.type !== 'ArrowFunctionExpression' || callback.params.at(-1)?.type === 'RestElement') return false;
      return callback.params.length <= (name.startsWith('reduce') ? 3 : 2);
    });
  }

  /** The place of the expression takes out what it holds, and does nothing else with it. */
  function onlyUnpacks(node: Node, containers: Node[]): boolean {
    const { parent } = node;
    switch (parent.type) {
      case 'ForOfStatement':
      case 'ForInStatement':
      case 'SpreadElement':
      case 'UnaryExpression':
        return true;
      case 'TemplateLiteral':
        return parent.parent.type !== 'TaggedTemplateExpression';
      case 'BinaryExpression':
        return parent.operator === 'in';
      case 'VariableDeclarator':
        return parent.id.type !== 'Identifier';
      case 'CallExpression': {
        const { callee } = parent;
        if (callee.type !== 'MemberExpression' || parent.arguments[0] !== node) return false;
        if (isGlobal(callee.object)) return READING_FUNCTIONS.has(`${callee.object.name}.${memberName(callee)}`);
        return PATTERN_READERS.has(memberName(callee) ?? '') && containers.every(({ type }) => type === 'Literal');
      }
      default:
        return false;
    }
  }

  function onlyReads(node: Node, containers: Node[]): boolean {
    if (containers.length === 0) return true;
    const access = accessOn(node);
    if (access && isTarget(access)) return false;
    if (access && !isCallee(access)) return onlyReads(access, step(containers, memberName(access)));
    const reads = access ? isReadingCall(access, containers) : onlyUnpacks(node, containers);
    return reads && step(containers, undefined).length === 0;
  }

  if (isFunction(literal) || !contentsOf(literal)) return 0;
  const uses = variable.references.filter((reference) => reference !== variable.declaration);
  const root = [literal];
  return uses.every((reference) => onlyReads(reference, root)) ? freshLevels(literal) : 0;
}
