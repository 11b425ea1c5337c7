// Decides what the compiler leaves alone. Leaving code alone is always right: it then runs as under plain Node.
import type * as acorn from 'acorn';
import { PREFIX } from '../abi/image.ts';
import {
  accessOn,
  type ClassNode,
  closest,
  contains,
  type FunctionNode,
  isCallee,
  isClass,
  isFunction,
  isLoop,
  isPattern,
  isTarget,
  mayShortCircuit,
  memberName,
  type Node,
  privateOwnerOf,
  remembered,
  runnerOf,
  someInBody,
  takesComputedName,
  thisOwnerOf,
  topLevelStatementOf,
} from './ast.ts';
import type { Parsed } from './parse.ts';
import { keepScriptMeaning } from './sloppy.ts';
import type { Variables } from './variables.ts';

export interface Lifting {
  /** Top-level statements that are printed as they are. */
  untouched: Set<Node>;
  /** Functions that only work where they are written, so they get no code of their own. */
  inline: Set<Node>;
  /** Functions that get no twin. */
  plainOnly: Set<Node>;
  /** The file calls `eval`, which can assign any variable of the module. */
  evaluates: boolean;
}

export function decideLifting(parsed: Parsed, variables: Variables): Lifting {
  const { nodes, text } = parsed;
  const untouched = new Set(variables.unsupported.map(({ declaration }) => topLevelStatementOf(declaration)));
  const lifting: Lifting = {
    untouched,
    inline: new Set(),
    plainOnly: new Set(variables.readingEarly),
    evaluates: false,
  };
  const { inline, plainOnly } = lifting;
  const leaveAlone = (node: Node): unknown => untouched.add(topLevelStatementOf(node));

  /** The node means something only inside `owner`, so nothing between the two can be lifted out. */
  function tie(node: Node, owner: Node): void {
    for (let at = node; at !== owner; at = at.parent) {
      if (isFunction(at)) (at.parent.type === 'MethodDefinition' ? plainOnly : inline).add(at);
      // Every class is lifted, with all its members.
      if (isClass(at) && !isInClassHead(node, at)) leaveAlone(at);
    }
    plainOnly.add(owner);
  }

  if (parsed.isCommonJs) keepScriptMeaning(parsed, variables, { leaveAlone, tie });
  for (const node of nodes) {
    if (isFunction(node)) {
      if (node.generator) plainOnly.add(node);
      if (!canStandAlone(node, variables)) inline.add(node);
      if (node.type === 'FunctionDeclaration' && node.parent.type === 'SwitchCase') tie(node, runnerOf(node));
    } else if (isClass(node)) {
      if (!canRebuild(node)) leaveAlone(node);
      if (variables.byScope.get(node)?.[0].references.some((use) => isInClassHead(use, node))) leaveAlone(node);
    } else if (node.type === 'Identifier' && !variables.byIdentifier.has(node)) {
      if (node.name === 'arguments' && isReference(node)) tie(node, thisOwnerOf(node));
      if (node.name === 'eval' && variables.globals.has(node) && isCallee(node)) {
        lifting.evaluates = true;
        leaveAlone(node);
      }
    } else if (node.type === 'MetaProperty' && node.meta.name === 'new') tie(node, thisOwnerOf(node));
    else if (node.type === 'ThisExpression' && mayPrecedeSuper(node)) tie(node, thisOwnerOf(node));
    else if (node.type === 'Super') {
      const owner = thisOwnerOf(node);
      if (owner.parent.type === 'Property') inline.add(owner);
      const access = accessOn(node);
      if (!access || runnerOf(node) !== owner || isTarget(access) || isOddCallee(access)) tie(node, owner);
    } else if (node.type === 'PrivateIdentifier') {
      const { owner } = privateOwnerOf(node);
      if (isInClassHead(node, owner)) leaveAlone(node);
      const access = node.parent;
      if (access.type === 'MemberExpression' && (mayShortCircuit(access) || isOddCallee(access))) tie(node, owner);
    } else if (isStackCut(node)) {
      // V8 looks for the function among the frames, and would find only its twin.
      plainOnly.add(runnerOf(node));
    } else if (node.type === 'ChainExpression' && isCallee(node) && node.expression.type === 'MemberExpression') {
      // `(a?.b)()` passes `this` out of its parentheses.
      plainOnly.add(runnerOf(node));
    } else if (node.type === 'Literal' || node.type === 'TemplateElement') {
      // A twin's temporaries are renamed in its text, where a string that spells one would change too.
      if (text.slice(node.start, node.end).includes(PREFIX)) plainOnly.add(runnerOf(node));
    } else if (node.type === 'AwaitExpression' && !canLowerAwait(node)) plainOnly.add(runnerOf(node));
  }
  for (const node of nodes) {
    // A closure inside a class reaches the kit through a variable, which only some places can declare.
    const owner = node.type === 'PrivateIdentifier' ? privateOwnerOf(node).owner : classNamedBy(node, variables);
    if (owner && !hostOf(owner) && closest(node, (at) => at === owner || isClosure(at)) !== owner) leaveAlone(node);
    // A twin runs an island in a function of its own, which cannot wait or assign the twin's locals.
    if (isIsland(node, lifting) && !isFunction(node) && someInBody(node, (inner) => escapesIsland(inner, node))) {
      plainOnly.add(runnerOf(node));
    }
  }
  return lifting;

  function escapesIsland(inner: Node, island: Node): boolean {
    if (runnerOf(island).type === 'Program') return false;
    const variable = variables.byIdentifier.get(inner);
    const assignsLocal = variable?.runner === runnerOf(island) && !variable.cell && isTarget(inner);
    return assignsLocal || inner.type === 'AwaitExpression';
  }
}

/** An expression that makes native closures, which must not capture a twin's locals: those are reused. */
export function isIsland(node: Node, { inline }: Lifting): boolean {
  if (node.type === 'ObjectExpression')
    return node.properties.some((p) => p.type === 'Property' && (inline.has(p.value) || takesComputedName(p.value)));
  return isClass(node) || inline.has(node);
}

/** What can hold a variable for one evaluation of the class: a block, an arrow's body, or an arrow put around it. */
export const hostOf = remembered((node: ClassNode): Node | undefined => {
  const canWrap = node.type === 'ClassExpression' && !takesComputedName(node) && !someInBody(node, pauses);
  return blockAround(node) ?? (canWrap ? node : undefined);
});

const pauses = ({ type }: Node): boolean => type === 'AwaitExpression' || type === 'YieldExpression';

function blockAround(node: Node): Node | undefined {
  for (let at = node; ; at = at.parent) {
    const { parent } = at;
    if (parent.type === 'BlockStatement' || parent.type === 'StaticBlock' || parent.type === 'Program') return parent;
    if (isFunction(parent)) return parent.body === at ? parent : undefined;
    if (isLoop(parent) || parent.type === 'PropertyDefinition') return undefined;
  }
}

const isStackCut = (node: Node): boolean =>
  node.type === 'CallExpression' && memberName(node.callee) === 'captureStackTrace' && node.arguments.length > 1;

/** `Symbol.iterator` and its kin. */
const isWellKnownSymbol = (key: Node, { globals }: Variables): boolean =>
  key.type === 'MemberExpression' &&
  key.object.type === 'Identifier' &&
  key.object.name === 'Symbol' &&
  globals.has(key.object) &&
  memberName(key) !== undefined;

const isClosure = (node: Node): boolean =>
  isClass(node) || (isFunction(node) && !(node.parent.type === 'MethodDefinition' && node.parent.value === node));

function classNamedBy(node: Node, { byIdentifier }: Variables): ClassNode | undefined {
  const variable = byIdentifier.get(node);
  return variable?.kind === 'class-name' ? (variable.scope as ClassNode) : undefined;
}

function canStandAlone(node: FunctionNode, variables: Variables): boolean {
  const { parent } = node;
  if (parent.type === 'MethodDefinition' && parent.value === node) return parent.kind === 'method';
  if (parent.type === 'Property' && parent.value === node) {
    if (parent.kind !== 'init') return false;
    if (parent.method && isWellKnownSymbol(parent.key, variables)) return true;
  }
  return !takesComputedName(node);
}

/** A class's code holds the computed keys until the last is known, so no other evaluation may come in between. */
function canRebuild(node: ClassNode): boolean {
  const pausesInKey = (member: acorn.ClassBody['body'][number]): boolean =>
    member.type !== 'StaticBlock' && someInBody(member.key, pauses);
  return node.superClass?.type !== 'Literal' && !node.body.body.some(pausesInKey);
}

/** In the heritage or a computed key: those run before the class has a kit. */
function isInClassHead(node: Node, owner: ClassNode): boolean {
  if (!contains(owner.body, node)) return true;
  const member = closest(node, (at) => at.parent === owner.body) as acorn.ClassBody['body'][number];
  return member.type !== 'StaticBlock' && member.computed && contains(member.key, node);
}

function isReference(node: acorn.Identifier): boolean {
  const { parent } = node;
  if (parent.type === 'MemberExpression') return parent.computed || parent.object === node;
  return !('key' in parent) || parent.key !== node || ('computed' in parent && parent.computed);
}

function mayPrecedeSuper(node: Node): boolean {
  const owner = thisOwnerOf(node);
  const member = owner.parent;
  if (!isFunction(owner) || member.type !== 'MethodDefinition' || member.kind !== 'constructor') return false;
  if (!(member.parent.parent as ClassNode).superClass) return false;
  const superCall = (owner.body as acorn.BlockStatement).body.find(
    (statement) =>
      statement.type === 'ExpressionStatement' &&
      statement.expression.type === 'CallExpression' &&
      statement.expression.callee.type === 'Super',
  );
  const hoisted = closest(node, (at) => at.type === 'FunctionDeclaration' || at === owner) !== owner;
  return !superCall || hoisted || node.start < superCall.end;
}

/** A use of a private or `super` member as a callee that an accessor cannot stand in for. */
function isOddCallee(access: acorn.MemberExpression): boolean {
  const { parent } = access;
  if (!isCallee(access)) return false;
  return parent.type !== 'CallExpression' || (parent.optional && access.object.type !== 'ThisExpression');
}

/** Twins leave patterns and `case` tests whole, so they cannot wait in one. */
function canLowerAwait(node: Node): boolean {
  for (let at = node; at.type !== 'Program' && !isFunction(at); at = at.parent) {
    const { parent } = at;
    if (isPattern(at) || (parent.type === 'SwitchCase' && parent.test === at)) return false;
    if ((parent.type === 'ForInStatement' || parent.type === 'ForOfStatement') && parent.left === at) return false;
    if (at.type === 'ChainExpression' && isTarget(at)) return false;
  }
  return true;
}
