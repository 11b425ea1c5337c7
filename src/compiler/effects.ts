// The effects that decide what a process may do: on packages, on instances, and on the event loop.
import type * as acorn from 'acorn';
import type { ModuleInfo, SetUp, SlotPath } from '../abi/image.ts';
import {
  accessOn,
  isCallee,
  isFunction,
  memberName,
  type Node,
  rootOf,
  runnerOf,
  thisOwnerOf,
  unwrapped,
  wrapped,
} from './ast.ts';
import { specifierOf } from './commonjs.ts';
import { type Analysis, isPackage } from './units.ts';
import { isDiscarded, usageOf } from './usage.ts';
import { initialiserOf } from './variables.ts';

export function packagesOf(analysis: Analysis): Pick<ModuleInfo, 'packages' | 'packagesRun' | 'packagesConfigured'> {
  const { program, nodes } = analysis.parsed;
  const packagesConfigured: string[] = [];
  const packages = new Set<string>();
  const packagesRun: string[] = [];
  for (const statement of program.body) {
    const from = 'source' in statement ? (statement.source?.value as string | undefined) : undefined;
    if (from === undefined || !isPackage(from)) continue;
    if (statement.type === 'ImportDeclaration' && statement.specifiers.length === 0) packagesRun.push(from);
    else packages.add(from);
  }
  for (const node of nodes) {
    const from = specifierOf(node, analysis);
    if (from === undefined || !isPackage(from) || runnerOf(node) !== program) continue;
    if (isDiscarded(node, false)) packagesRun.push(from);
    else if (usageOf(node).written || isDiscarded(endOfCalls(node), false)) packagesConfigured.push(from);
    else packages.add(from);
  }
  return { packages: [...packages], packagesRun, packagesConfigured };
}

/** The whole of `a.b().c()`, given `a`. */
function endOfCalls(node: Node): Node {
  let end = node;
  while (accessOn(end) || isCallee(end) || end.parent.type === 'ChainExpression' || wrapped(end) !== end)
    end = end.parent;
  return end;
}

/** A call by such a name configures its package, whatever becomes of the result. */
const CONFIGURERS = /^(use|extend|config|configure|plugin|mixin|install|init|(set|register|define|add)[A-Z]\w*)$/;

function configures(reference: Node): boolean {
  const { written, path } = usageOf(reference);
  const call = endOfCalls(reference);
  const isForEffect = call.type !== 'Identifier' && isDiscarded(call, false);
  if (written || (isForEffect && runnerOf(reference).type === 'Program')) return true;
  // `z.object({}).extend()` and `Base.extend()` make something new.
  const name = path.at(-1) ?? (reference as acorn.Identifier).name;
  return CONFIGURERS.test(name) && (isForEffect || (name === 'use' && call !== reference));
}

function isCalled(reference: Node): boolean {
  let end = reference;
  for (let access = accessOn(end); access && memberName(access) !== undefined; access = accessOn(end)) end = access;
  return isCallee(wrapped(end));
}

/** By the program and each function. The program's takes in those of the functions of its file that it calls. */
export function setUpsOf(analysis: Analysis): Map<Node, SetUp> {
  const { program } = analysis.parsed;
  const early = runAtTopLevel(analysis);
  const setUps = new Map<Node, SetUp>();
  const seen = new Set<string>();
  const note = (runner: Node, kind: keyof SetUp, entry: SlotPath): void => {
    if (seen.size === seen.add(`${runner === program ? '' : runner.start} ${kind} ${entry}`).size) return;
    const setUp = setUps.get(runner) ?? {};
    setUp[kind] ??= [];
    setUp[kind].push(entry);
    setUps.set(runner, setUp);
  };
  for (const variable of analysis.variables.byScope.get(program) ?? []) {
    const from = analysis.importOf(variable.declaration)?.from;
    if (/^(heddle(\/|$)|node:)/.test(from ?? '')) continue;
    for (const reference of variable.references) {
      const runner = early.has(runnerOf(reference)) ? program : runnerOf(reference);
      if (from !== undefined && configures(reference)) note(runner, 'configures', [analysis.slotOf(variable).index]);
      if (isCalled(reference)) note(runner, 'calls', [analysis.slotOf(variable).index, ...usageOf(reference).path]);
    }
  }
  return setUps;
}

/** The program, and the functions that it calls by name or in place. */
function runAtTopLevel(analysis: Analysis): Set<Node> {
  const callees = new Map<Node, Node[]>();
  for (const node of analysis.parsed.nodes) {
    if (node.type !== 'CallExpression') continue;
    const variable = analysis.variableOf(node.callee);
    const declarator = variable?.kind === 'const' ? (initialiserOf(variable) as acorn.VariableDeclarator) : undefined;
    const callee = variable?.kind === 'function' ? variable.declaration.parent : (declarator?.init ?? node.callee);
    if (!isFunction(callee)) continue;
    const known = callees.get(runnerOf(node)) ?? [];
    known.push(callee);
    callees.set(runnerOf(node), known);
  }
  const early = new Set<Node>([analysis.parsed.program]);
  for (const runner of early) for (const callee of callees.get(runner) ?? []) early.add(callee);
  return early;
}

const nameOfKey = (key: Node): string | undefined =>
  key.type === 'PrivateIdentifier' ? `#${key.name}` : key.type === 'Identifier' ? key.name : undefined;

/** The methods that change their `this`, themselves or through others of their class. */
export function changersOfThis({ parsed }: Analysis): Set<acorn.MethodDefinition> {
  const changers = new Set<acorn.MethodDefinition>();
  const calls: [caller: acorn.MethodDefinition, name: string | undefined][] = [];
  for (const node of parsed.nodes) {
    const method = node.type === 'ThisExpression' ? thisOwnerOf(node).parent : undefined;
    if (method?.type !== 'MethodDefinition' || method.kind === 'constructor') continue;
    const access = accessOn(node);
    const name = access && !access.computed && isCallee(access) ? nameOfKey(access.property) : undefined;
    const members = (method.parent as acorn.ClassBody).body;
    // A vector's own `add` need not change anything.
    if (name && members.some((member) => member.type === 'MethodDefinition' && nameOfKey(member.key) === name))
      calls.push([method, name]);
    else if (usageOf(node).looksLikeChange) changers.add(method);
  }
  for (const { parent, key } of changers)
    for (const [caller, name] of calls) if (caller.parent === parent && name === nameOfKey(key)) changers.add(caller);
  return changers;
}

const TAKES_CALLBACK_FIRST = /^(setTimeout|setInterval|setImmediate|queueMicrotask|nextTick)$/;
const TAKES_CALLBACK_LAST = /^(node:)?(child_process|crypto|dns|fs|stream|zlib)$/;

/** The argument that Node's event loop may call later, with no emitter in between. */
export function callbackOf(call: acorn.CallExpression | acorn.NewExpression, analysis: Analysis): Node | undefined {
  if (call.type !== 'CallExpression') return undefined;
  const root = rootOf(call.callee);
  const source = analysis.importOf(root);
  const name = memberName(unwrapped(call.callee)) ?? source?.imported ?? (root as acorn.Identifier).name;
  const isOfNode = analysis.isGlobal(root) || /^(node:)?(timers|process)$/.test(source?.from ?? '');
  const isLast = TAKES_CALLBACK_LAST.test(source?.from ?? '') && !/Sync$|watchFile$/.test(name);
  const argument = isLast ? call.arguments.at(-1) : isOfNode && TAKES_CALLBACK_FIRST.test(name) && call.arguments[0];
  return argument && /^(Identifier|(Member|Call|Function|ArrowFunction)Expression)$/.test(argument.type)
    ? argument
    : undefined;
}
