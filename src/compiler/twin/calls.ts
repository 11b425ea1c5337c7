// Turns a call into steps.
import type * as acorn from 'acorn';
import { CODE_FIELD, ENV_FIELD } from '../../abi/image.ts';
import { keyName, mayShortCircuit, type Node } from '../ast.ts';
import { intrinsic, quote, twinName } from '../names.ts';
import { mark } from '../source-map.ts';
import type { Unit } from '../units.ts';
import { lowerArrayFrom, lowerArrayMethod } from './array-methods.ts';
import { demandOn } from './call-sites.ts';
import type { Expressions } from './expressions.ts';
import { senderOf } from './messages.ts';
import { CALLEE_DEPTH, IS_AWAITED, SCRATCH } from './steps.ts';

/** A callee that has been evaluated. */
export interface Callee {
  value: string;
  self: string | undefined;
  /** Its text, for the error if it is no function. */
  source: string;
  at: number;
}

/** With `awaits`, the result has been awaited. */
export function lowerCall(expressions: Expressions, call: acorn.CallExpression, awaits: boolean): string {
  const { out, printer } = expressions;
  const site = expressions.sites.siteOf(call);
  const at = positionOf(call);
  const depth = depthFor(call, printer.references.root as Unit);
  const keepArguments = (): string[] => call.arguments.map((argument) => expressions.keep(argument));
  const awaited = (value: string): string => (awaits ? out.call(at, value, true) : value);
  switch (site.kind) {
    case 'plain':
      return lowerPlainCall(expressions, call);
    case 'direct': {
      const callee = call.callee as acorn.Identifier;
      // Reading a `const` checks its dead zone.
      if (printer.analysis.variableOf(callee)?.kind !== 'function') out.run(printer.print(callee));
      expressions.prepare(call.arguments);
      const args = call.arguments.map((argument) => asArgument(argument, printer.print(argument)));
      return out.call(at, `${mark(at)}${twinName(site.callee)}(void 0,void 0,${[depth, ...args]})`, awaits);
    }
    case 'private': {
      const { self } = keepCallee(expressions, call, (method) => {
        out.run(method);
        return '';
      });
      const env = `${printer.references.kit(site.callee.owner as Unit)}.env`;
      return out.call(at, `${mark(at)}${twinName(site.callee)}(${[env, self, depth, ...keepArguments()]})`, awaits);
    }
    case 'select': {
      const cases = (call.arguments[0] as acorn.ObjectExpression).properties as acorn.Property[];
      expressions.prepare(cases.map(({ value }) => value));
      const names = printer.constant(`[${cases.map((each) => quote(keyName(each) as string))}]`);
      const values = cases.map(({ value }) => `(${printer.print(value)})`);
      return out.call(at, `${mark(at)}${intrinsic('select')}(${names},[${values}])`, awaits);
    }
    case 'array':
      return awaited(lowerArrayMethod(expressions, call, keepCallee(expressions, call), depth));
    case 'array-from':
      return awaited(lowerArrayFrom(expressions, call, keepCallee(expressions, call)));
    default: {
      const callee = keepCallee(expressions, call);
      const isLent = callee.self !== undefined && isAlwaysAwaited(call, printer.references.root as Unit);
      const args = keepArguments();
      const sender = senderOf(call, callee.value, args[0]);
      if (sender !== undefined) callee.value = out.keep(sender);
      return out.call(at, dynamicCall(expressions, callee, depth, args, isLent), awaits);
    }
  }
}

/** Calls the callee's twin if it has one. The test is written out so that V8 keeps its feedback for each site. */
export function dynamicCall(
  { printer }: Expressions,
  { value, self, source, at }: Callee,
  depth: string,
  args: string[],
  isLent = false,
): string {
  const isCallable = `(typeof ${value}==="function"||${mark(at)}${intrinsic('notFunction')}(${quote(source)}))`;
  // Only strict code can name a private field.
  const [hasTwin, env] = printer.analysis.parsed.isSloppy
    ? [`(${SCRATCH}=${intrinsic('codeOf')}(${value}))?.twin!==void 0`, `${intrinsic('envOf')}(${value})`]
    : [`${CODE_FIELD} in ${value}&&(${SCRATCH}=${value}.${CODE_FIELD}).twin!==void 0`, `${value}.${ENV_FIELD}`];
  const twin = `${SCRATCH}.${mark(at)}twin(${[env, self ?? 'void 0', depth, ...args]})`;
  const plain = plainCall(value, self, args, at);
  return `${isCallable}&&${hasTwin}?${twin}:${isLent ? `${intrinsic('lent')}(${plain},${self})` : plain}`;
}

const plainCall = (value: string, self: string | undefined, args: string[], at: number): string =>
  mark(at) + (self === undefined ? `${value}(${args})` : `${intrinsic('call')}(${[value, self, ...args]})`);

/** A call that cannot wait itself, though its callee or arguments may. */
function lowerPlainCall(expressions: Expressions, call: acorn.CallExpression): string {
  const { printer, sites } = expressions;
  const { callee } = call;
  const argumentsWait = call.arguments.some((argument) => sites.mayWait(argument));
  if (call.optional) {
    const { value, self, at } = keepCallee(expressions, call);
    return plainCall(
      value,
      self,
      call.arguments.map((argument) => expressions.keep(argument)),
      at,
    );
  }
  // Globals and module functions are read at the call, after the arguments, which spares saving them.
  const isFixed = sites.isNative(callee) || sites.isGo(call);
  if (callee.type === 'MemberExpression' && (mayShortCircuit(callee) || !isFixed)) {
    if (argumentsWait || callee.optional || callee.computed) {
      const object = expressions.keepMember(callee);
      // A missing object throws before the arguments run.
      if (argumentsWait && !callee.optional) expressions.out.run(`${object}==null&&${printer.print(callee)}`);
    } else expressions.prepare([callee.object]);
  }
  expressions.prepare(call.arguments);
  return printer.print(call);
}

function keepCallee(
  expressions: Expressions,
  call: acorn.CallExpression,
  keep = (value: string): string => expressions.out.keep(value),
): Callee {
  const { printer } = expressions;
  const { callee } = call;
  const isMethod = callee.type === 'MemberExpression' && !printer.analysis.slotByNode.has(callee);
  const self = isMethod ? expressions.keepMember(callee) : undefined;
  const value = keep(isMethod ? printer.print(callee) : expressions.lower(callee));
  if (call.optional) expressions.skipChainIfNullish(value);
  const source = printer.analysis.parsed.text.slice(callee.start, callee.end);
  return { value, self, source: source.length > 60 ? '(intermediate value)' : source, at: positionOf(call) };
}

const asArgument = (node: Node, text: string): string => (node.type === 'SpreadElement' ? text : `(${text})`);

/** Where V8 says that a call is. */
const positionOf = ({ callee }: acorn.CallExpression): number =>
  callee.type === 'MemberExpression' && !callee.computed ? callee.property.start : callee.start;

function isAlwaysAwaited(call: acorn.CallExpression, caller: Unit): boolean {
  const demand = demandOn(call);
  return demand === 'awaited' || (demand === 'tail' && 'async' in caller.node && caller.node.async === true);
}

function depthFor(call: acorn.CallExpression, caller: Unit): string {
  if (demandOn(call) === 'value') return CALLEE_DEPTH;
  return `${CALLEE_DEPTH}+${isAlwaysAwaited(call, caller) ? 1 : IS_AWAITED}`;
}
