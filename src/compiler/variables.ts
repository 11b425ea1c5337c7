// Resolves names, and decides which variables need a cell.
//
// A closure's environment holds a copy of each variable that it captures. That is right only if the variable has its
// last value when the closure is made. Any other captured variable lives in a cell, which the environment points to.
import type * as acorn from 'acorn';
import type * as eslintScope from 'eslint-scope';
import {
  childrenOf,
  closest,
  contains,
  isClass,
  isForEach,
  isFunction,
  isLoop,
  type Node,
  remembered,
  rootOf,
  runnerOf,
} from './ast.ts';
import { analyze, KEYS } from './libraries.ts';

export interface Variable {
  name: string;
  /** `own-name` and `class-name` are the names by which a function expression and a class know themselves. */
  kind: 'parameter' | 'var' | 'let' | 'const' | 'function' | 'import' | 'own-name' | 'class-name';
  /** The block, function, loop, switch or catch clause whose entry makes the variable. */
  scope: Node;
  /** What runs that scope. */
  runner: Node;
  declaration: acorn.Identifier;
  /** The uses of the name, without its initialisation. */
  references: acorn.Identifier[];
  /** Those that assign it. */
  writes: acorn.Identifier[];
  /** Plain forms keep a `once` variable as it is, and fill its cell for the twins. */
  cell?: 'once' | 'mutable';
  /** Its cell may be read before it is initialised. */
  checked: boolean;
}

export interface Variables {
  /** For declarations and references. A global has no entry. */
  byIdentifier: Map<Node, Variable>;
  byScope: Map<Node, Variable[]>;
  globals: Set<acorn.Identifier>;
  /** The identifiers that declare a variable. */
  declarations: Set<Node>;
  /** Variables whose meaning the compiler cannot keep once it moves them to a cell. */
  unsupported: Variable[];
  /** Functions that read a variable of their own before its declaration. A twin's locals have no dead zone. */
  readingEarly: Set<Node>;
}

export function resolveVariables(program: acorn.Program, nodes: Node[]): Variables {
  // The library copies given keys for each pattern, which is slow. Of the nodes that it knows, it misses only this child.
  const hasImportOptions = nodes.some((node) => node.type === 'ImportExpression' && node.options);
  const manager = analyze(program as never, {
    ecmaVersion: 2022,
    sourceType: 'module',
    ignoreEval: true,
    childVisitorKeys: (hasImportOptions ? KEYS : undefined) as never,
    fallback: ({ type }) => KEYS[type] as string[],
  });
  const result: Variables = {
    byIdentifier: new Map(),
    byScope: new Map(),
    globals: new Set(manager.globalScope?.through.map((reference) => reference.identifier as acorn.Identifier)),
    declarations: new Set(manager.scopes.flatMap((scope) => scope.variables.flatMap((v) => v.identifiers as Node[]))),
    unsupported: [],
    readingEarly: new Set(),
  };
  for (const scope of manager.scopes) {
    for (const source of scope.variables) {
      if (source.defs.length === 0) continue;
      const variable = describe(source, scope);
      // A class declaration's name belongs to the outer variable, which comes first.
      for (const identifier of [...(source.identifiers as Node[]), ...variable.references]) {
        if (!result.byIdentifier.has(identifier)) result.byIdentifier.set(identifier, variable);
      }
      const siblings = result.byScope.get(variable.scope) ?? [];
      siblings.push(variable);
      result.byScope.set(variable.scope, siblings);
      if (variable.scope.type === 'Program') continue;
      const redeclaresFunction = source.defs.length > 1 && source.defs.some(({ type }) => type === 'FunctionName');
      const isSupported =
        !redeclaresFunction &&
        !(
          variable.kind === 'var' &&
          source.identifiers.some((name) => redeclaresCaught(name as acorn.Identifier, variable))
        ) &&
        chooseStorage(variable, result.readingEarly);
      if (!isSupported) result.unsupported.push(variable);
    }
  }
  return result;
}

function describe(source: eslintScope.Variable, scope: eslintScope.Scope): Variable {
  const block = scope.block as Node;
  const declaration = source.identifiers[0] as acorn.Identifier;
  const kind = kindOf(source, scope);
  const uses = source.references.filter(({ identifier }) => kind === 'var' || (identifier as Node) !== declaration);
  const identifiers = (references: typeof uses): acorn.Identifier[] => [
    ...new Set(references.map(({ identifier }) => identifier as acorn.Identifier)),
  ];
  const runsItself =
    block.type === 'Program' || block.type === 'StaticBlock' || (isFunction(block) && kind !== 'own-name');
  return {
    name: source.name,
    kind,
    scope: block,
    runner: runsItself ? block : runnerOf(block),
    declaration,
    references: identifiers(uses),
    writes: identifiers(uses.filter((reference) => reference.isWrite())),
    checked: false,
  };
}

function kindOf({ defs: [definition] }: eslintScope.Variable, scope: eslintScope.Scope): Variable['kind'] {
  switch (definition.type) {
    case 'Variable':
      return definition.parent.kind as 'var' | 'let' | 'const';
    case 'FunctionName':
      return scope.type === 'function-expression-name' ? 'own-name' : 'function';
    case 'ClassName':
      return scope.type === 'class' ? 'class-name' : 'let';
    case 'ImportBinding':
      return 'import';
    default:
      return 'parameter';
  }
}

/** The declarator, class declaration or parameter that initialises the variable. */
export function initialiserOf({ declaration, scope }: Variable): Node {
  return closest(declaration, (at) => at.type === 'VariableDeclarator' || isClass(at) || at.parent === scope) as Node;
}

/** In `catch (e) { var e = 1 }` one name declares one variable and assigns another. */
function redeclaresCaught(name: acorn.Identifier, { scope }: Variable): boolean {
  const catches = (at: Node): boolean =>
    at.type === 'CatchClause' && at.param?.type === 'Identifier' && at.param.name === name.name;
  return closest(name, (at) => at === scope || catches(at)) !== scope;
}

/** The offset at which a write has taken effect. Patterns and `case` tests run out of their written order. */
function endOfWrite(identifier: Node, { scope }: Variable): number {
  let end = identifier.end;
  for (let at = identifier; at !== scope && !isFunction(at); at = at.parent) {
    const { parent } = at;
    const isAssigned = 'left' in parent ? parent.left === at : parent.type === 'VariableDeclarator' && parent.id === at;
    if (isAssigned && isForEach(parent)) end = parent.right.end;
    else if (isAssigned && /^(Assignment|Variable)/.test(parent.type)) end = parent.end;
    else if (parent.type === 'SwitchCase') end = Math.max(end, endOfTests(parent.parent as acorn.SwitchStatement));
  }
  return end;
}

/** The end of the last `case` test that can make a closure. */
const endOfTests = remembered(
  ({ cases }: acorn.SwitchStatement): number =>
    cases.findLast(({ test }) => test && !/^(Literal|Identifier)$/.test(rootOf(test).type))?.test?.end ?? 0,
);

/** In `{ a, b = a }` the default runs after `a` is bound. */
function followsInPattern(reference: Node, { declaration }: Variable): boolean {
  if (reference.start < declaration.end) return false;
  const shared = closest(declaration, (at) => contains(at, reference)) as Node;
  return shared.type === 'ObjectPattern' || shared.type === 'ArrayPattern';
}

/** The outermost closure or class between the reference and the variable's runner. */
function capturerOf(reference: Node, variable: Variable): Node | undefined {
  let capturer: Node | undefined;
  for (let at = runnerOf(reference); at !== variable.runner; at = runnerOf(capturer)) {
    const member = at.parent.type === 'MethodDefinition' ? at.parent : at;
    capturer = member.parent.type === 'ClassBody' ? member.parent.parent : at;
  }
  return capturer;
}

/** Returns false if no storage keeps the variable's meaning. */
function chooseStorage(variable: Variable, readingEarly: Set<Node>): boolean {
  const { kind, scope, writes } = variable;
  if (kind === 'own-name' || kind === 'class-name' || kind === 'const') {
    if (writes.length > 0) return false;
    if (kind !== 'const') return true;
  }
  const initialiser = initialiserOf(variable);
  const hasDeadZone = kind !== 'var' && kind !== 'function';
  const caseOf = (node: Node): Node | undefined => closest(node, (at) => at.parent === scope);
  const isEarly = (node: Node, offset: number): boolean => {
    if (!hasDeadZone) return false;
    if (isForEach(scope)) return offset < scope.right.end;
    if (kind === 'parameter') return offset >= 0 && offset < initialiser.end;
    return offset < initialiser.end || (scope.type === 'SwitchStatement' && caseOf(node) !== caseOf(initialiser));
  };
  // Each turn of a `for (let …)` has a copy of its own, which the update clause assigns before the body runs.
  const writeEnds = writes.map((write) => endOfWrite(write, variable));
  const lastWrite = writeEnds.reduce((a, b) => Math.max(a, b), Number.NEGATIVE_INFINITY);
  const writtenInClosure = writes.some((write) => runnerOf(write) !== variable.runner);
  const outermostLoop = (node: Node): Node | undefined => {
    let loop: Node | undefined;
    for (let at = node; at !== scope; at = at.parent) if (isLoop(at)) loop = at;
    return loop;
  };
  const loopsThatWrite = new Set(writes.map(outermostLoop));
  loopsThatWrite.delete(undefined);

  let capturedEarly = false;
  let assignedLater = false;
  for (const reference of variable.references) {
    const capturer = capturerOf(reference, variable);
    if (!capturer) {
      if (!isEarly(reference, reference.start) || followsInPattern(reference, variable)) continue;
      readingEarly.add(variable.runner);
      variable.checked = true;
      continue;
    }
    const madeAt = capturer.type === 'FunctionDeclaration' ? capturer.parent.start : capturer.start;
    capturedEarly ||= isEarly(capturer, madeAt);
    // The update clause begins a turn, so the test comes after it.
    assignedLater ||= scope.type === 'ForStatement' && writes.length > 0 && capturer.start < scope.body.start;
    assignedLater ||= writtenInClosure || lastWrite > madeAt || loopsThatWrite.has(outermostLoop(capturer));
  }
  variable.checked ||= capturedEarly;
  if (assignedLater || (capturedEarly && writes.length > 0)) variable.cell = 'mutable';
  else if (capturedEarly) variable.cell = 'once';
  if (variable.cell && scope.type === 'SwitchStatement' && !fitsAroundSwitch(variable, scope)) return false;
  return !variable.cell || !variable.references.some((reference) => precedesCell(reference, variable, initialiser));
}

/** The plain form makes a `switch`'s cells outside it: before its functions exist, and where its subject sees them. */
function fitsAroundSwitch({ kind, name }: Variable, { discriminant }: acorn.SwitchStatement): boolean {
  const mentions = (node: Node): boolean =>
    node.type === 'Identifier' ? node.name === name : childrenOf(node).some(mentions);
  return kind !== 'function' && !mentions(discriminant);
}

/** The reference may run when the plain form has the variable and has not yet filled its cell. */
function precedesCell(reference: Node, variable: Variable, initialiser: Node): boolean {
  const { scope } = variable;
  if (initialiser.type === 'VariableDeclarator' && initialiser.id !== variable.declaration) {
    if (contains(initialiser.id, reference) && reference !== variable.declaration) return true;
  }
  if (scope.type === 'ForStatement') {
    return contains(scope.init as Node, reference) && runnerOf(reference) !== variable.runner;
  }
  const hasHead = isFunction(scope) || isForEach(scope) || scope.type === 'CatchClause';
  return hasHead && reference.start < scope.body.start;
}
