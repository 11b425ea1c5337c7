// Turns a function's body into steps.
import type * as acorn from 'acorn';
import { FUEL } from '../../abi/calls.ts';
import { CELL_VALUE } from '../../abi/image.ts';
import { closest, type FunctionNode, isLoop, type Node } from '../ast.ts';
import { factoryName, intrinsic, newCell, quote, SELF } from '../names.ts';
import type { Printer } from '../printer.ts';
import { isSloppy } from '../sloppy.ts';
import { mark } from '../source-map.ts';
import type { Unit } from '../units.ts';
import type { Variable } from '../variables.ts';
import { Expressions } from './expressions.ts';
import { costOf } from './fuel.ts';
import { Jumps } from './jumps.ts';
import { CALLEE_DEPTH, SCRATCH, type StepWriter } from './steps.ts';

type Loop = Extract<Node, { type: `${'For' | 'ForIn' | 'ForOf' | 'While' | 'DoWhile'}Statement` }>;

export class Statements {
  readonly jumps: Jumps;
  readonly #printer: Printer;
  readonly #out: StepWriter;
  readonly #expressions: Expressions;

  constructor(printer: Printer, out: StepWriter) {
    this.#printer = printer;
    this.#out = out;
    this.#expressions = new Expressions(printer, out);
    this.jumps = new Jumps(out);
  }

  /** Returns the twin's parameters. */
  function(node: FunctionNode): string[] {
    const { references, analysis } = this.#printer;
    const variables = this.#variablesOf(node);
    if (analysis.usersOfThis.has(node) && isSloppy(node, analysis.parsed))
      this.#out.run(`${SELF}=${intrinsic('sloppyThis')}(${SELF})`);
    this.#makeCells(variables);
    const parameters = node.params.map((parameter) => {
      const target = parameter.type === 'RestElement' ? parameter.argument : parameter;
      const variable = analysis.variableOf(target);
      const name = variable && !variable.cell ? references.name(variable) : this.#out.temporary();
      if (!variable || variable.cell) this.#bind(target, name);
      return target === parameter ? name : `...${name}`;
    });
    const isInLoop = (use: Node): boolean => closest(use, (at) => at === node || isLoop(at)) !== node;
    // A `var` keeps its value from one turn of a loop to the next, so it is live from the start.
    for (const variable of variables) {
      if (variable.kind === 'var' && !variable.cell && variable.references.some(isInLoop))
        this.#out.add({ kind: 'plain', text: `${references.name(variable)};` });
    }
    const unit = references.root as Unit;
    if (unit.mayUseThread)
      this.#out.call(node.start, `${references.code(unit)}.usesThread===true?${intrinsic('touch')}():void 0`, false);
    this.#makeFunctions(variables);
    this.#out.mark(node.body.start);
    if (node.body.type === 'BlockStatement') this.#all(node.body.body);
    else this.#return(node.body);
    return parameters;
  }

  #all(nodes: Node[]): void {
    for (const node of nodes) this.#lower(node);
  }

  #value(node: Node): string {
    return this.#expressions.lower(node);
  }

  #lower(node: Node, names: string[] = []): void {
    const out = this.#out;
    out.mark(node.start);
    if (isLoop(node)) return this.#loop(node as Loop, names);
    switch (node.type) {
      case 'ExpressionStatement':
        return out.run(this.#value(node.expression));
      case 'VariableDeclaration':
        for (const { id, init } of node.declarations) {
          if (init || node.kind !== 'var') this.#bind(id, init ? this.#value(init) : 'void 0');
        }
        return;
      case 'ClassDeclaration':
        return this.#bindClass(node as acorn.ClassDeclaration);
      case 'BlockStatement':
        this.#enter(node);
        return this.#all(node.body);
      case 'IfStatement': {
        const { consequent, alternate } = node;
        return out.if(
          this.#value(node.test),
          () => this.#lower(consequent),
          () => alternate && this.#lower(alternate),
        );
      }
      case 'ReturnStatement':
        return node.argument ? this.#return(node.argument) : this.jumps.return('void 0');
      case 'ThrowStatement':
        return out.add({ kind: 'plain', text: `${mark(node.start)}throw ${this.#value(node.argument)};` });
      case 'BreakStatement':
      case 'ContinueStatement':
        return this.jumps.jump(node.type === 'BreakStatement' ? 'break' : 'continue', node.label?.name);
      case 'LabeledStatement': {
        const all = [...names, node.label.name];
        if (isLoop(node.body) || node.body.type === 'LabeledStatement') return this.#lower(node.body, all);
        return out.block((breakLabel) =>
          this.jumps.within({ names: all, breakable: false, breakLabel }, () => this.#lower(node.body)),
        );
      }
      case 'SwitchStatement':
        return this.#switch(node);
      case 'TryStatement':
        return this.#try(node);
      case 'DebuggerStatement':
        return out.add({ kind: 'plain', text: this.#printer.print(node) });
    }
  }

  /** A branch that returns without calling then spends no fuel. */
  #return(value: Node): void {
    if (value.type !== 'ConditionalExpression' || !this.#printer.sites.mayWait(value)) {
      return this.jumps.return(this.#value(value));
    }
    this.#out.if(
      this.#value(value.test),
      () => this.#return(value.consequent),
      () => this.#return(value.alternate),
    );
  }

  #variablesOf(scope: Node): Variable[] {
    return this.#printer.analysis.variables.byScope.get(scope) ?? [];
  }

  #enter(scope: Node): void {
    this.#makeCells(this.#variablesOf(scope));
    this.#makeFunctions(this.#variablesOf(scope));
  }

  #makeCells(variables: Variable[]): void {
    const printer = this.#printer;
    for (const variable of variables) {
      if (variable.cell)
        this.#out.run(`${printer.references.holder(variable)}=${newCell(printer.initialCellValue(variable))}`);
    }
  }

  /** Declarations in one scope may capture each other, so their environments are completed once all exist. */
  #makeFunctions(variables: Variable[]): void {
    const { references, analysis } = this.#printer;
    const functions = new Set(variables.filter(({ kind }) => kind === 'function'));
    const completions = [...functions].flatMap(({ declaration }) => {
      const unit = analysis.unitByNode.get(declaration.parent) as Unit;
      const env = this.#out.keep(references.environment(unit));
      this.#bind(declaration, `${factoryName(unit)}(${env})`);
      return [...unit.captures].flatMap(([key, capture]) =>
        capture.kind === 'variable' && functions.has(capture.variable)
          ? [`${env}.${key}=${references.holder(capture.variable)}`]
          : [],
      );
    });
    for (const completion of completions) this.#out.run(completion);
  }

  #bind(pattern: Node, value: string): void {
    const target = this.#printer.print(pattern);
    if (pattern.type !== 'AssignmentPattern') this.#out.run(`${target}=${value}`);
    else
      this.#out.run(
        `${this.#printer.print(pattern.left)}=${value}===void 0?(${this.#printer.print(pattern.right)}):${value}`,
      );
    for (const fill of this.#printer.cellFills(pattern, ['once'])) this.#out.run(fill);
  }

  #bindClass(node: acorn.ClassDeclaration): void {
    const { references, analysis } = this.#printer;
    const variable = analysis.variableOf(node.id) as Variable;
    const cell = variable.cell ? `${references.holder(variable)}.${CELL_VALUE}=` : '';
    this.#out.run(`${cell}${references.name(variable)}=${this.#printer.print(node)}`);
  }

  #switch(node: acorn.SwitchStatement): void {
    const out = this.#out;
    const subject = out.keep(this.#value(node.discriminant));
    const label = out.label();
    this.#enter(node);
    this.jumps.within({ names: [], breakable: true, breakLabel: label }, () => {
      const cases = node.cases.map(({ test, consequent }) => ({
        test: test ? `(${this.#printer.print(test)})` : undefined,
        body: out.collect(() => this.#all(consequent)),
      }));
      out.add({ kind: 'switch', label, subject, cases });
    });
  }

  #try({ block, handler, finalizer }: acorn.TryStatement): void {
    const out = this.#out;
    const guarded = (): void => {
      if (!handler) return this.#lower(block);
      this.jumps.guarded = true;
      out.block((label) => {
        const error = out.temporary();
        const body = out.collect(() => {
          this.#lower(block);
          out.break(label);
        });
        out.add({ kind: 'try', body, error, handler: out.collect(() => out.run(`${intrinsic('traced')}(${error})`)) });
        this.#enter(handler);
        if (handler.param) this.#bind(handler.param, error);
        this.#lower(handler.body);
      });
    };
    if (!finalizer) return guarded();
    const cleanUp = (): void => this.#lower(finalizer);
    this.jumps.finally(guarded, () =>
      this.#printer.sites.mayWait(finalizer) ? this.jumps.shielded(cleanUp) : cleanUp(),
    );
  }

  #loop(node: Loop, names: string[]): void {
    const out = this.#out;
    /** The steps of one turn, around the user's body. */
    const repeat = (before: (label: string) => void, after?: (label: string) => void): void =>
      out.loop(node.start, FUEL.loopTurn + costOf(node, this.#printer.sites), (breakLabel) => {
        before(breakLabel);
        out.block((continueLabel) =>
          this.jumps.within({ names, breakable: true, breakLabel, continueLabel }, () => this.#lower(node.body)),
        );
        after?.(breakLabel);
      });
    const test = (label: string): void => {
      if ('test' in node && node.test) out.breakIf(`!${this.#value(node.test)}`, label);
    };
    switch (node.type) {
      case 'WhileStatement':
        return repeat(test);
      case 'DoWhileStatement':
        return repeat(() => {}, test);
      case 'ForStatement':
        this.#enter(node);
        if (node.init?.type === 'VariableDeclaration') this.#lower(node.init);
        else if (node.init) out.run(this.#value(node.init));
        return repeat(test, () => {
          for (const variable of this.#variablesOf(node).filter(({ cell }) => cell)) {
            const cell = this.#printer.references.holder(variable);
            out.run(`${cell}=${newCell(`${cell}.${CELL_VALUE}`)}`);
          }
          if (node.update) out.run(this.#value(node.update));
        });
      case 'ForInStatement':
        return this.#forIn(node, names, repeat);
      default:
        return node.await ? this.#forAwait(node, repeat) : this.#forOf(node, repeat);
    }
  }

  #bindItem(node: acorn.ForInStatement | acorn.ForOfStatement, value: string): void {
    this.#enter(node);
    this.#bind(node.left.type === 'VariableDeclaration' ? node.left.declarations[0].id : node.left, value);
  }

  #forIn(node: acorn.ForInStatement, names: string[], repeat: (before: (label: string) => void) => void): void {
    const out = this.#out;
    const object = out.keep(this.#value(node.right));
    if (!this.#printer.sites.mayWait(node.body)) {
      const label = out.label();
      const key = out.keep('void 0');
      const body = out.collect(() => {
        this.#bindItem(node, key);
        out.block((continueLabel) =>
          this.jumps.within({ names, breakable: true, breakLabel: label, continueLabel }, () => this.#lower(node.body)),
        );
      });
      return out.add({ kind: 'loop', at: node.start, label, cost: 0, body, head: `for(${key} in ${object})` });
    }
    const keys = out.keep(`${intrinsic('keysOf')}(${object})`);
    const index = out.keep('0');
    repeat((label) => {
      // A key that has been deleted since is not visited.
      out.add({
        kind: 'plain',
        text: `while(${index}<${keys}.length&&${intrinsic('lacksKey')}(${object},${keys}[${index}]))${index}++;`,
      });
      out.breakIf(`${index}>=${keys}.length`, label);
      this.#bindItem(node, `${keys}[${index}++]`);
    });
  }

  /** An array is walked by index: that is faster, and unlike its iterator it can move to another thread. */
  #forOf(node: acorn.ForOfStatement, repeat: (before: (label: string) => void) => void): void {
    const out = this.#out;
    const source = out.keep(this.#value(node.right));
    const method = `(${SCRATCH}=${source}?.[${intrinsic('iteratorKey')}])`;
    const isIndexed = `${method}===${intrinsic('arrayValues')}||${SCRATCH}===${intrinsic('typedArrayValues')}`;
    // The call is written out, so that V8 inlines it.
    const opened = `typeof ${SCRATCH}==="function"?${intrinsic('call')}(${SCRATCH},${source}):${intrinsic('DONE')}`;
    const open = `${mark(node.right.start)}${intrinsic('checkIterator')}(${opened},${this.#sourceOf(node.right)})`;
    const iterator = out.keep(`${isIndexed}?void 0:${open}`);
    // An iterator needs no index, so that variable holds its `next`, or nothing if that is a built-in's.
    const index = out.keep(`${iterator}===void 0?0:${intrinsic('nextOf')}(${iterator})`);
    // Leaving the loop closes the iterator, unless that is what ended it. No point sees this set, so none saves it.
    const isStepping = out.keep('false');
    const takeItem = (label: string): void => {
      const item = out.temporary();
      const fromArray = (): void => {
        out.if(`!(${index}<${source}.length)`, () => {
          // A typed array that has lost its buffer throws.
          out.run(`${index}>${source}.length&&${source}[${intrinsic('iteratorKey')}]()`);
          out.break(label);
        });
        out.run(`${item}=${source}[${index}++]`);
      };
      out.if(`${iterator}===void 0`, fromArray, () => {
        out.run(`${isStepping}=true`);
        const next = `${index}===void 0?${iterator}.next():${intrinsic('call')}(${index},${iterator})`;
        const step = out.keep(`${intrinsic('iteratorResult')}(${next})`);
        out.breakIf(`${step}.done`, label);
        out.run(`${item}=${step}.value,${isStepping}=false`);
      });
      this.#bindItem(node, item);
    };
    this.jumps.finally(
      () => repeat(takeItem),
      (threw) => out.run(`${iterator}===void 0||${isStepping}||${intrinsic('closeIterator')}(${iterator},${threw})`),
      [isStepping],
    );
  }

  #forAwait(node: acorn.ForOfStatement, repeat: (before: (label: string) => void) => void): void {
    const out = this.#out;
    const at = node.right.start;
    const awaitedDepth = `${CALLEE_DEPTH}+1`;
    const iterator = out.keep(
      `${intrinsic('openAsyncIterator')}(${this.#value(node.right)},${this.#sourceOf(node.right)})`,
    );
    const hasEnded = out.keep('false');
    const takeItem = (label: string): void => {
      let item = '';
      const error = out.temporary();
      const body = out.collect(() => {
        const next = `${mark(at)}${intrinsic('stepAsyncIterator')}(${iterator},${awaitedDepth})`;
        const step = out.call(at, next, true, `${intrinsic('awaitStep')}(${iterator},`);
        item = out.keep(`${intrinsic('asyncIteratorValue')}(${iterator},${step})`);
      });
      out.add({ kind: 'try', body, error, handler: [{ kind: 'plain', text: `${hasEnded}=true;throw ${error};` }] });
      out.if(`${item}===${intrinsic('DONE')}`, () => {
        out.run(`${hasEnded}=true`);
        out.break(label);
      });
      this.#bindItem(node, item);
    };
    const close = (threw: string): void =>
      this.jumps.shielded(() => out.call(at, `${intrinsic('closeAsyncIterator')}(${iterator},${threw})`, true));
    this.jumps.finally(
      () => repeat(takeItem),
      (threw, error) =>
        out.if(
          `!${hasEnded}`,
          () => close(threw),
          () => out.run(`${threw}&&${intrinsic('abandonAsyncIterator')}(${iterator},${error})`),
        ),
      [hasEnded],
    );
  }

  #sourceOf(node: Node): string {
    return quote(this.#printer.analysis.parsed.text.slice(node.start, Math.min(node.end, node.start + 60)));
  }
}
