// Prints code in its plain form: the user's own text, with cells for the variables that need them, and each closure
// stamped with its code and environment. Twins print their expressions here too.
import type * as acorn from 'acorn';
import { CELL_VALUE, HOLDER, PREFIX, toPosition } from '../abi/image.ts';
import {
  type ClassNode,
  childrenOf,
  closest,
  type FunctionNode,
  inferredName,
  isCallee,
  isClass,
  isForEach,
  isFunction,
  keyName,
  memberName,
  type Node,
  runnerOf,
  someInBody,
  thisOwnerOf,
} from './ast.ts';
import { printClass } from './classes.ts';
import { callbackOf } from './effects.ts';
import { isIsland } from './lifting.ts';
import { callOutsideClass, outsideClass } from './members.ts';
import {
  CALLBACK,
  cellName,
  DEFAULT_EXPORT,
  factoryName,
  namesIn,
  newCell,
  OWNER,
  quote,
  RECEIVER,
  SLOTS,
  USE_STRICT,
} from './names.ts';
import { lastAtMost } from './parse.ts';
import { type References, selfKeyOf } from './references.ts';
import { hasStrictDirective } from './sloppy.ts';
import { mark, verbatim } from './source-map.ts';
import { type CallSites, isQuickVisit } from './twin/call-sites.ts';
import { type Analysis, kitName, type Unit } from './units.ts';
import type { Variable } from './variables.ts';

/** These may lack their semicolon, and what follows them may now begin with a parenthesis. */
const ENDS_WITH_SEMICOLON =
  /^((Expression|Return|Throw|Break|Continue|DoWhile|Debugger)Statement|(Variable|Import|ExportAll)Declaration|PropertyDefinition)$/;
const BEFORE_PARAMETERS = /^(?:\/\/.*|\/\*[\s\S]*?\*\/|[^(])*/;
const PROMISE_METHODS = ['then', 'catch', 'finally'];

export class Printer {
  readonly references: References;
  readonly analysis: Analysis;
  readonly sites: CallSites;
  /** Text to print in place of a node: a twin has already evaluated it. */
  readonly replacements = new Map<Node, string>();
  /** Declarations for the top of the script. */
  readonly constants: string[] = [];
  /** Closures are written in place. Only a twin, outside its islands, calls their factories instead. */
  #native: boolean;
  #verbatim = false;

  constructor(references: References, sites: CallSites) {
    this.references = references;
    this.analysis = references.analysis;
    this.sites = sites;
    this.#native = references.locals === undefined;
  }

  print(node: Node): string {
    const replacement = this.replacements.get(node);
    if (replacement !== undefined) return replacement;
    if (this.analysis.lifting.untouched.has(node)) return this.#untouched(node);
    const text = mark(node.start) + ((!this.#verbatim && this.#rewrite(node)) || this.splice(node));
    return needsSemicolon(node) && !text.endsWith(';') ? `${text};` : text;
  }

  /** The node's own text between two offsets, around its printed children. */
  splice(node: Node, from = node.start, to = node.end, print = (child: Node): string => this.print(child)): string {
    const source = this.analysis.parsed.text;
    let text = '';
    let at = from;
    for (const child of childrenOf(node)) {
      // A shorthand has two children in one place.
      const isShorthandKey = node.type === 'Property' && node.shorthand && child === node.key;
      if (child.start < at || child.end > to || isShorthandKey) continue;
      // In `return"a"in b` only punctuation parts the words, and the child may now begin or end with a name.
      const gap = (offset: number): string =>
        node.type !== 'TemplateLiteral' && /[a-z]/.test(source[offset] ?? '') ? ' ' : '';
      text +=
        verbatim(source.slice(at, child.start)) +
        (child.start > at ? gap(child.start - 1) : '') +
        print(child) +
        gap(child.end);
      at = child.end;
    }
    return text + verbatim(source.slice(at, to));
  }

  /** A name for a value that is made once. */
  constant(expression: string): string {
    const name = `${PREFIX}constant${this.references.root?.index}_${this.constants.length}`;
    this.constants.push(`const ${name}=${expression};`);
    return name;
  }

  /** An expression for the closure, stamped, given its environment. */
  closure(unit: Unit, environment: string): string {
    const node = unit.node as FunctionNode;
    const isMethod = node.parent.type === 'Property' && node.parent.method;
    const text = isMethod ? this.#method(node.parent as acorn.Property) : named(node, this.function(node));
    return this.#stamp(unit, text, environment);
  }

  function(node: FunctionNode, prologue = ''): string {
    const { body } = node;
    const isHoisted = !this.references.root && isTopLevelDeclaration(node);
    if (isHoisted) this.references.hoisted = true;
    const opening = body.type === 'BlockStatement' ? '' : this.#opening(node);
    let text: string;
    if (body.type === 'BlockStatement') text = this.#head(node) + this.block(node, prologue);
    else if (opening) {
      const { arrowEnds } = this.analysis.parsed;
      const arrowEnd = arrowEnds[lastAtMost(arrowEnds, body.start)];
      text = `${this.splice(node, node.start, arrowEnd)}{${opening}return (${this.splice(node, arrowEnd)})}`;
    } else text = this.splice(node);
    if (isHoisted) this.references.hoisted = false;
    return text;
  }

  /** The body of a function that has braces. */
  block(node: FunctionNode, prologue = ''): string {
    const { body } = node;
    const directive = hasStrictDirective(node) ? USE_STRICT : '';
    // Coverage needs a mark in each body.
    const start = childrenOf(body).length === 0 ? mark(body.start) : '';
    return `{${start}${directive}${prologue}${this.#opening(node)}${this.#kits(body)}${this.splice(body, body.start + 1)}`;
  }

  #opening(node: FunctionNode): string {
    // Promise callbacks and what follows an `await` run from the event loop, which must then see the task's heap.
    const usesEventLoop = node.async || someInBody(node.body, isPromiseMethodCall);
    const unit =
      this.references.root &&
      this.analysis.unitByNode.get(closest(node, (at) => this.analysis.unitByNode.has(at)) as Node);
    const condition = usesEventLoop
      ? ''
      : unit?.mayUseThread
        ? `${this.references.code(unit)}.usesThread&&`
        : undefined;
    return (
      (condition === undefined ? '' : `${condition}${this.references.module}.expose();`) +
      (this.#endsWithProcess(node) ? `const ${OWNER}=${this.references.module}.callbackOwner();` : '') +
      this.#prologue(node) +
      this.#kits(node) +
      (someInBody(node.body, (inner) => isQuickVisit(inner, this.analysis) && runnerOf(inner) === node)
        ? `let ${RECEIVER},${CALLBACK};`
        : '')
    );
  }

  /** A generator stops at its next `yield` anyway. */
  #endsWithProcess(runner: Node): boolean {
    return this.references.root !== undefined && isFunction(runner) && runner.async && !runner.generator;
  }

  /** What an `await` or a `for await` waits for, so that a process's callback goes no further than the process. */
  #whileAlive(method: string, operand: Node): string {
    const isCleanUp = (at: Node): boolean => at.parent.type === 'TryStatement' && at.parent.finalizer === at;
    const runner = runnerOf(operand);
    const inCleanUp = closest(operand, (at) => at === runner || isCleanUp(at)) !== runner;
    return `${this.references.module}.${method}(${OWNER},${inCleanUp},${this.list([operand])})`;
  }

  /** Expressions that copy each variable that the pattern has just bound into its cell. */
  cellFills(pattern: Node, kinds: Variable['cell'][] = ['once', 'mutable']): string[] {
    const { references } = this;
    return this.#boundBy(pattern)
      .filter(({ cell }) => kinds.includes(cell))
      .map((variable) => `${references.holder(variable)}.${CELL_VALUE}=${references.name(variable)}`);
  }

  /** What a cell holds when its scope is entered. */
  initialCellValue(variable: Variable): string {
    return variable.kind === 'var' ? 'void 0' : `${this.references.module}.hole`;
  }

  #rewrite(node: Node): string | undefined {
    const slot = this.references.root && this.analysis.slotByNode.get(node);
    if (slot && node.type === 'ImportExpression') return `${SLOTS}.${slot.key}(${this.list(childrenOf(node))})`;
    if (slot?.constant) return `(${slot.constant})`;
    const member = slot && this.analysis.memberByHolder.get(node);
    if (member) return `${SLOTS}.${member.key}${HOLDER}`;
    if (slot) return withoutThis(node, `${SLOTS}.${slot.key}`);
    if (!this.#native && isIsland(node, this.analysis.lifting)) return this.#island(node);
    if (isFunction(node)) return this.#functionInPlace(node);
    if (isClass(node)) return this.#class(node);
    if (isForEach(node)) return this.#forEach(node);
    switch (node.type) {
      case 'Identifier':
        return this.#identifier(node);
      case 'ThisExpression':
        return this.references.this(thisOwnerOf(node));
      case 'AwaitExpression':
        return this.#endsWithProcess(runnerOf(node))
          ? `await ${this.#whileAlive('whileAlive', node.argument)}`
          : undefined;
      case 'Property':
        return this.#property(node);
      case 'CallExpression':
        return this.#owned(node) ?? this.#call(node);
      case 'NewExpression':
        return this.#owned(node);
      case 'MemberExpression':
      case 'AssignmentExpression':
      case 'BinaryExpression':
        return outsideClass(this, node) ?? this.#assignedClosure(node) ?? this.#checkedAssignment(node);
      case 'UnaryExpression':
        // Its operand may become a variable or a property.
        return node.operator === 'delete' && !/^(Member|Chain)Expression$/.test(node.argument.type)
          ? `((${this.print(node.argument)}),true)`
          : undefined;
      case 'TaggedTemplateExpression':
        return this.#native ? undefined : this.#taggedTemplate(node);
      case 'VariableDeclarator':
        return this.splice(node) + (isForEach(node.parent.parent) ? '' : this.#fillingDeclarator(node));
      case 'BlockStatement':
      case 'StaticBlock': {
        const brace = node.type === 'StaticBlock' ? this.#braceOf(node) : node.start + 1;
        const head = verbatim(this.analysis.parsed.text.slice(node.start, brace));
        return head + this.#prologue(node) + this.#kits(node) + this.splice(node, brace);
      }
      case 'ReturnStatement':
        return runnerOf(node).type === 'Program'
          ? `return ${this.references.module}.finish(${this.list(childrenOf(node))});`
          : undefined;
      case 'SwitchStatement':
        return `{${this.#prologue(node)}${this.splice(node)}}`;
      case 'CatchClause':
        return this.#withBodyPrologue(node, this.#prologue(node));
      case 'ForStatement':
        return this.#for(node);
      default:
        return undefined;
    }
  }

  #untouched(node: Node): string {
    this.#verbatim = true;
    const text = `${mark(node.start)}${this.splice(node)};`;
    this.#verbatim = false;
    return text;
  }

  list(nodes: Node[]): string {
    return nodes.map((node) => (node.type === 'SpreadElement' ? this.print(node) : `(${this.print(node)})`)).join();
  }

  #identifier(node: acorn.Identifier): string | undefined {
    const variable = this.analysis.variableOf(node);
    if (!variable || variable.scope.type === 'Program') return undefined;
    const { references } = this;
    if (!this.analysis.variables.declarations.has(node)) {
      const text = references.use(variable, node);
      // A name may be written with escapes. Only a twin's locals must be spelt out, for liveness to find them.
      if (text === node.name && !references.isTwinLocal(variable)) return undefined;
      return text.includes('.') ? withoutThis(node, text) : text;
    }
    if (!references.isTwinLocal(variable) || isClass(node.parent)) return undefined;
    return variable.cell === 'mutable' ? `${references.holder(variable)}.${CELL_VALUE}` : references.name(variable);
  }

  #property(node: acorn.Property | acorn.AssignmentProperty): string | undefined {
    if (node.shorthand) {
      const name = keyName(node) as string;
      return `${literalKey(name)}:${this.print(node.value)}`;
    }
    if (!node.method || !this.analysis.unitByNode.has(node.value)) return undefined;
    const name = keyName(node);
    return `${name === undefined ? `[${this.print(node.key)}]` : literalKey(name)}:${this.print(node.value)}`;
  }

  #method(node: acorn.Property): string {
    const name = keyName(node);
    const print = (child: Node): string =>
      child === node.value ? this.function(child as FunctionNode) : this.print(child);
    return `{${this.splice(node, node.start, node.end, print)}}[${name === undefined ? this.print(node.key) : quote(name)}]`;
  }

  #functionInPlace(node: FunctionNode): string {
    const unit = this.analysis.unitByNode.get(node);
    if (node.type === 'FunctionDeclaration' || node.parent.type === 'MethodDefinition') return this.function(node);
    const isMember = node.parent.type === 'Property' && (node.parent.method || node.parent.kind !== 'init');
    if (!unit) return isMember ? this.function(node) : named(node, this.function(node));
    const environment = this.references.environment(unit);
    return this.#native ? this.closure(unit, environment) : `(${factoryName(unit)}(${environment}))`;
  }

  /** V8 names the closure of `a.b = function () {}` in stack traces only if nothing stands between the two. */
  #assignedClosure(node: Node): string | undefined {
    if (!this.#native || node.type !== 'AssignmentExpression' || node.operator !== '=') return undefined;
    const unit = this.analysis.unitByNode.get(node.right);
    if (!unit || !isFunction(unit.node) || node.left.type !== 'MemberExpression') return undefined;
    const text = `${this.print(node.left)}=${this.function(unit.node)}`;
    return this.#stamp(unit, text, this.references.environment(unit));
  }

  #checkedAssignment(node: Node): string | undefined {
    if (node.type !== 'AssignmentExpression' || node.operator !== '=') return undefined;
    const variable = this.analysis.variableOf(node.left);
    if (variable?.cell !== 'mutable' || !variable.checked) return undefined;
    return this.references.assignChecked(variable, this.list([node.right]));
  }

  #stamp(unit: Unit, text: string, environment: string): string {
    const selfKey = selfKeyOf(unit);
    const code = this.references.code(unit);
    return `(${code}.${selfKey ? `stampSelf(${text},${environment},${quote(selfKey)})` : `stamp(${text},${environment})`})`;
  }

  #class(node: ClassNode): string {
    const text = printClass(this, node);
    const ownKit = this.analysis.kitsByHost.get(node);
    if (ownKit) return `(((${Array.from(ownKit, kitName)})=>${named(node, text)})())`;
    if (node.type === 'ClassExpression') return named(node, text);
    const isTwinLocal = node.id && this.references.isTwinLocal(this.analysis.variableOf(node.id) as Variable);
    return node.id && !isTwinLocal
      ? text +
          this.cellFills(node.id)
            .map((fill) => `${fill};`)
            .join('')
      : text;
  }

  /** The island's closures capture the parameters of a function around it, never the twin's own variables. */
  #island(node: Node): string {
    this.#native = true;
    const text = this.#rewrite(node) ?? this.splice(node);
    this.#native = false;
    const names = [...new Set(namesIn(text))];
    const locals = names.filter((name) => this.references.locals?.names.has(name));
    const kits = names.filter((name) => name.startsWith(`${PREFIX}kit`));
    return `(((${[...locals, ...kits]})=>(${text}))(${locals}))`;
  }

  /** A twin's text is there twice, to run and to resume, but a template must give the same strings each time. */
  #taggedTemplate({ tag, quasi }: acorn.TaggedTemplateExpression): string {
    const strings = this.constant(`(s=>s)\`${quasi.quasis.map((part) => this.splice(part)).join(`\${0}`)}\``);
    return `((${this.print(tag)})(${strings},${this.list(quasi.expressions)}))`;
  }

  #owned(node: acorn.CallExpression | acorn.NewExpression): string | undefined {
    if (!this.references.root) return undefined;
    const { module } = this.references;
    const callback = callbackOf(node, this.analysis);
    const isResource = this.sites.makesResource(node);
    if (!callback && !isResource) return undefined;
    const print = (child: Node): string =>
      child === callback ? `${module}.callback((${this.print(child)}))` : this.print(child);
    const text = this.splice(node, node.start, node.end, print);
    return isResource ? `(${module}.own(${mark(node.start)}${text}))` : text;
  }

  /** An array only calls its callback, so that needs no stamp, and V8 can inline it as it would have. */
  #visit(node: acorn.CallExpression, callee: acorn.MemberExpression): string {
    const [callback, ...rest] = node.arguments;
    const unit = this.analysis.unitByNode.get(callback) as Unit;
    const stamp = this.#stamp(unit, CALLBACK, this.references.environment(unit));
    const made = `(${CALLBACK}=(0,${mark(callback.start)}${this.function(callback as FunctionNode)}),${this.references.module}.isArray(${RECEIVER})||${stamp},${CALLBACK})`;
    return `(${RECEIVER}=${this.list([callee.object])}).${this.print(callee.property)}(${[made, ...rest.map((argument) => this.list([argument]))]})`;
  }

  #call(node: acorn.CallExpression): string | undefined {
    const { callee } = node;
    const { module } = this.references;
    if (this.sites.isGo(node)) {
      const [body, ...options] = node.arguments;
      const unit = this.sites.literalBodyOf(node);
      const isDetached =
        node.parent.type === 'ExpressionStatement' || (node.parent as acorn.UnaryExpression).operator === 'void';
      const rest = `${toPosition(...this.analysis.parsed.locate(node.start))},${isDetached},${this.list(options)}`;
      const call = mark(node.start);
      if (!unit) return `${module}.${call}go(${this.list([body])},${rest})`;
      return `${module}.${call}goLiteral(${this.references.code(unit)},${this.references.environment(unit)},${rest})`;
    }
    if (callee.type !== 'MemberExpression') return undefined;
    const isInTwin = this.references.locals !== undefined && runnerOf(node) === this.references.root?.node;
    if (!isInTwin && isQuickVisit(node, this.analysis)) return this.#visit(node, callee);
    const isRace = this.analysis.isGlobal(callee.object, 'Promise') && /^(race|any)$/.test(memberName(callee) ?? '');
    if (isRace && node.arguments[0]?.type === 'ArrayExpression' && node.arguments.length === 1) {
      return `${this.print(callee)}(${module}.rivals(${this.print(node.arguments[0])}))`;
    }
    return callOutsideClass(this, node, callee);
  }

  #head(node: FunctionNode): string {
    const head = this.splice(node, node.start, node.body.start);
    const isAnonymousDefault = node.type === 'FunctionDeclaration' && !node.id && !this.references.root;
    return isAnonymousDefault ? head.replace(BEFORE_PARAMETERS, (text) => `${text} ${DEFAULT_EXPORT}`) : head;
  }

  /** The offset after a static block's opening brace. */
  #braceOf(node: acorn.StaticBlock): number {
    const head = /static(?:\s|\/\/.*|\/\*[\s\S]*?\*\/)*\{/y;
    head.lastIndex = node.start;
    head.test(this.analysis.parsed.text);
    return head.lastIndex;
  }

  #variablesOf(scope: Node): Variable[] {
    return this.analysis.variables.byScope.get(scope) ?? [];
  }

  /** Makes the scope's cells, and stamps its function declarations. */
  #prologue(scope: Node): string {
    let cells = '';
    let stamps = '';
    for (const variable of this.#variablesOf(scope)) {
      const { name, kind, cell, declaration } = variable;
      const isBound = kind === 'parameter' || kind === 'function' || isForEach(scope);
      if (cell) cells += `const ${cellName(name)}=${newCell(isBound ? name : this.initialCellValue(variable))};`;
      const unit = kind === 'function' && this.analysis.unitByNode.get(declaration.parent);
      if (unit) stamps += `${this.#stamp(unit, name, this.references.environment(unit))};`;
    }
    return cells + stamps;
  }

  #kits(host: Node): string {
    const kits = this.analysis.kitsByHost.get(host);
    return kits ? `let ${Array.from(kits, kitName)};` : '';
  }

  #boundBy(pattern: Node): Variable[] {
    if (this.analysis.variables.declarations.has(pattern)) return [this.analysis.variableOf(pattern) as Variable];
    if (pattern.type === 'Property') return this.#boundBy(pattern.value);
    if (pattern.type === 'AssignmentPattern') return this.#boundBy(pattern.left);
    return childrenOf(pattern).flatMap((child) => this.#boundBy(child));
  }

  /** An empty pattern evaluates its initialiser and declares nothing. */
  #fillingDeclarator({ id, init, parent }: acorn.VariableDeclarator): string {
    const fills = init || (parent as acorn.VariableDeclaration).kind !== 'var' ? this.cellFills(id) : [];
    return fills.length > 0 ? `,{}=(${fills},0)` : '';
  }

  #withBodyPrologue(
    node: Extract<Node, { body: acorn.Statement }> | acorn.CatchClause,
    prologue: string,
  ): string | undefined {
    return prologue
      ? `${this.splice(node, node.start, node.body.start)}{${prologue}${this.print(node.body)}}`
      : undefined;
  }

  #forEach(node: acorn.ForInStatement | acorn.ForOfStatement): string | undefined {
    const { left, right } = node;
    if (node.type === 'ForOfStatement' && node.await && this.#endsWithProcess(runnerOf(node)))
      this.replacements.set(right, this.#whileAlive('eachWhileAlive', right));
    const fills =
      left.type === 'VariableDeclaration' && left.kind === 'var' ? this.cellFills(left.declarations[0].id) : [];
    return this.#withBodyPrologue(node, this.#prologue(node) + fills.map((fill) => `${fill};`).join(''));
  }

  /** Each turn gets fresh cells, as it gets fresh variables. */
  #for(node: acorn.ForStatement): string | undefined {
    const cells = this.#variablesOf(node).filter(({ cell }) => cell);
    if (cells.length === 0) return undefined;
    const created = cells.map((variable) => `${cellName(variable.name)}=${newCell(this.initialCellValue(variable))}`);
    const renewed = cells.map(({ name }) => `${cellName(name)}=${newCell(`${cellName(name)}.${CELL_VALUE}`)}`);
    const declarators = (node.init as acorn.VariableDeclaration).declarations.map((declarator) =>
      this.print(declarator),
    );
    const [test, update] = [node.test, node.update].map((part) => (part ? [`(${this.print(part)})`] : []));
    return `for(let ${[...created, ...declarators]};${test};${[...renewed, ...update]})${this.print(node.body)}`;
  }
}

function needsSemicolon(node: Node): boolean {
  const { parent } = node;
  if (node.type === 'ExportDefaultDeclaration' || node.type === 'ExportNamedDeclaration') return true;
  const isLoopHead =
    (isForEach(parent) && parent.left === node) || (parent.type === 'ForStatement' && parent.init === node);
  return ENDS_WITH_SEMICOLON.test(node.type) && !isLoopHead;
}

export const isTopLevelDeclaration = (node: Node): boolean =>
  node.type === 'FunctionDeclaration' && /^(Program|Export)/.test(node.parent.type);

const isPromiseMethodCall = (node: Node): boolean =>
  node.type === 'CallExpression' && PROMISE_METHODS.includes(memberName(node.callee) ?? '');

const withoutThis = (node: Node, member: string): string => (isCallee(node) ? `(0,${member})` : member);

/** In a literal, a plain `__proto__` key would set the prototype. */
const literalKey = (name: string): string => (name === '__proto__' ? `[${quote(name)}]` : quote(name));

/** Keeps the name that an anonymous function or class takes from where it stands. */
function named(node: FunctionNode | ClassNode, text: string): string {
  const name = inferredName(node);
  return typeof name === 'string' ? `({${literalKey(name)}:${text}}[${quote(name)}])` : text;
}
