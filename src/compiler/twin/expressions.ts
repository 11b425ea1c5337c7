// Turns expressions into steps. Each method adds the steps that may wait, and returns text for the rest, which its
// caller must evaluate before it adds another step.
import type * as acorn from 'acorn';
import { childrenOf, isFunction, mayShortCircuit, type Node } from '../ast.ts';
import { intrinsic } from '../names.ts';
import type { Printer } from '../printer.ts';
import type { CallSites } from './call-sites.ts';
import { lowerCall } from './calls.ts';
import type { StepWriter } from './steps.ts';

export class Expressions {
  readonly printer: Printer;
  readonly sites: CallSites;
  readonly out: StepWriter;
  /** Leaves the optional chain being lowered. */
  #chainExit = '';

  constructor(printer: Printer, out: StepWriter) {
    this.printer = printer;
    this.sites = printer.sites;
    this.out = out;
  }

  lower(node: Node): string {
    const text = this.#isWhole(node) ? this.printer.print(node) : this.#takeApart(node);
    const makesError =
      node.type === 'NewExpression' && node.callee.type === 'Identifier' && node.callee.name.endsWith('Error');
    return makesError ? `${intrinsic('traced')}(${text})` : `(${text})`;
  }

  /** Evaluates the node now, and returns text that gives its value at any later step. */
  keep(node: Node): string {
    if (this.printer.replacements.has(node)) return this.printer.print(node);
    if (this.#isStable(node)) return `(${this.printer.print(node)})`;
    let text: string;
    if (node.type !== 'SpreadElement') text = this.out.keep(this.lower(node));
    else {
      const spread = `...${this.lower(node.argument)}`;
      text = `...${this.out.keep(node.parent.type === 'ObjectExpression' ? `{${spread}}` : `[${spread}]`)}`;
    }
    this.printer.replacements.set(node, text);
    return text;
  }

  /** Evaluates as many of the operands as must come before the last that may wait. */
  prepare(operands: Node[]): void {
    const last = operands.findLastIndex((operand) => !this.#isWhole(operand));
    for (const [index, operand] of operands.slice(0, last + 1).entries()) {
      const { parent } = operand;
      if (index === last && operand.type !== 'SpreadElement')
        this.printer.replacements.set(operand, this.lower(operand));
      else if (parent.type === 'TemplateLiteral' && parent.parent.type !== 'TaggedTemplateExpression') {
        this.printer.replacements.set(operand, this.out.keep(`\`\${${this.lower(operand)}}\``));
      } else this.keep(operand);
    }
  }

  /** Evaluates the object and key of a member expression now. Returns the object. */
  keepMember(node: acorn.MemberExpression): string {
    const object = node.object.type === 'Super' ? this.printer.references.this(this.#function) : this.keep(node.object);
    if (node.optional) this.skipChainIfNullish(object);
    if (node.computed) this.keep(node.property);
    return object;
  }

  skipChainIfNullish(value: string): void {
    this.out.breakIf(`${value}==null`, this.#chainExit);
  }

  get #function(): Node {
    return this.printer.references.root?.node as Node;
  }

  #isWhole(node: Node): boolean {
    // Inside a chain that is taken apart, a link that may skip the rest has to say so.
    return !this.sites.mayWait(node) && !mayShortCircuit(node);
  }

  #isStable(node: Node): boolean {
    if (node.type === 'Literal') return !node.regex;
    if (node.type === 'ThisExpression') return true;
    // A literal that needs no closure must stay a literal, and what it captures cannot change.
    if (isFunction(node)) return node.parent.type === 'CallExpression' && this.sites.isGo(node.parent);
    const { analysis } = this.printer;
    // A frame that held a module's exports would take them along when it moves.
    const member = analysis.memberByHolder.get(node)?.member;
    const holder = member && analysis.slots[member.holder];
    if (holder && (holder.required || (holder.from === undefined && !holder.mutable))) return true;
    const variable = analysis.variableOf(node);
    return (
      variable !== undefined && variable.scope.type !== 'Program' && !variable.cell && variable.writes.length === 0
    );
  }

  #takeApart(node: Node): string {
    const { out } = this;
    switch (node.type) {
      case 'AwaitExpression':
        return this.#await(node);
      case 'CallExpression':
        return lowerCall(this, node, false);
      case 'SequenceExpression':
        for (const expression of node.expressions.slice(0, -1)) out.run(this.lower(expression));
        return this.lower(node.expressions.at(-1) as Node);
      case 'ConditionalExpression': {
        const test = this.lower(node.test);
        const result = out.temporary();
        const assign = (branch: Node) => (): void => out.run(`${result}=${this.lower(branch)}`);
        out.if(test, assign(node.consequent), assign(node.alternate));
        return result;
      }
      case 'LogicalExpression':
        if (this.#isWhole(node.right)) break;
        return this.#shortCircuit(this.lower(node.left), node.operator, () => this.lower(node.right));
      case 'AssignmentExpression':
        return this.#assignment(node);
      case 'ChainExpression':
        return this.#chain(node);
      case 'TaggedTemplateExpression':
        this.#keepTag(node.tag);
        break;
      case 'MemberExpression':
        if (!node.optional) break;
        this.keepMember(node);
        return this.printer.print(node);
    }
    this.prepare(operandsOf(node));
    return this.printer.print(node);
  }

  #keepTag(tag: Node): void {
    if (tag.type === 'MemberExpression' && !this.printer.analysis.slotByNode.has(tag)) this.keepMember(tag);
    else this.keep(tag);
  }

  #await({ argument, start }: acorn.AwaitExpression): string {
    const fuses = argument.type === 'CallExpression' && this.sites.siteOf(argument).kind !== 'plain';
    return fuses ? lowerCall(this, argument, true) : this.out.call(start, this.lower(argument), true);
  }

  #shortCircuit(left: string, operator: string, right: () => string): string {
    const result = this.out.keep(left);
    const test = operator === '&&' ? result : operator === '||' ? `!${result}` : `${result}==null`;
    this.out.if(test, () => this.out.run(`${result}=${right()}`));
    return result;
  }

  #assignment(node: acorn.AssignmentExpression): string {
    const { printer } = this;
    const { left, right } = node;
    if (left.type === 'MemberExpression') this.keepMember(left);
    if (node.operator === '=') {
      printer.replacements.set(right, this.lower(right));
      return printer.print(node);
    }
    const operator = node.operator.slice(0, -1);
    const target = printer.print(left);
    if (['&&', '||', '??'].includes(operator)) {
      return this.#shortCircuit(target, operator, () => `(${target}=${this.lower(right)})`);
    }
    const old = this.out.keep(target);
    return `${target}=${old}${operator}${this.lower(right)}`;
  }

  #chain(node: acorn.ChainExpression): string {
    const result = this.out.keep('void 0');
    const outer = this.#chainExit;
    this.out.block((label) => {
      this.#chainExit = label;
      this.out.run(`${result}=${this.lower(node.expression)}`);
    });
    this.#chainExit = outer;
    return result;
  }
}

/** The values that the node evaluates, in order. A member expression that it uses as a reference is not one. */
function operandsOf(node: Node): Node[] {
  const asReference = (target: Node): Node[] => (target.type === 'MemberExpression' ? operandsOf(target) : [target]);
  switch (node.type) {
    case 'MemberExpression':
      return [node.object, ...(node.computed ? [node.property] : [])].filter(({ type }) => type !== 'Super');
    case 'ObjectExpression':
      return node.properties.flatMap((p): Node[] =>
        p.type === 'Property' ? [...(p.computed ? [p.key] : []), p.value] : [p],
      );
    case 'TemplateLiteral':
      return node.expressions;
    case 'TaggedTemplateExpression':
      return node.quasi.expressions;
    case 'UpdateExpression':
      return asReference(node.argument);
    case 'UnaryExpression':
      return node.operator === 'delete' ? asReference(node.argument) : [node.argument];
    default:
      return childrenOf(node).filter(({ type }) => type !== 'PrivateIdentifier');
  }
}
