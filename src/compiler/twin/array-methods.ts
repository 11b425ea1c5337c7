// Writes out the loops of `map` and its kin. Under the native method, a callback could not be preempted.
import type * as acorn from 'acorn';
import { FUEL, type InlinedArrayMethod } from '../../abi/calls.ts';
import { memberName } from '../ast.ts';
import { factoryName, intrinsic, twinName } from '../names.ts';
import { mark } from '../source-map.ts';
import { type Callee, dynamicCall } from './calls.ts';
import type { Expressions } from './expressions.ts';
import { CALLEE_DEPTH } from './steps.ts';

interface Turn {
  result: string;
  /** What the callback returned. */
  answer: string;
  item: string;
  index: string;
}

interface Recipe {
  initial: (length: string) => string;
  backwards?: true;
  visitsHoles?: true;
  /** Runs after each callback. */
  each?: (turn: Turn) => string;
  /** If the test holds, the method returns the value. */
  stop?: (turn: Turn) => [test: string, value: string];
}

const find: Recipe = { initial: () => 'void 0', visitsHoles: true, stop: ({ answer, item }) => [answer, item] };
const findIndex: Recipe = { initial: () => '-1', visitsHoles: true, stop: ({ answer, index }) => [answer, index] };
const reduce: Recipe = { initial: () => intrinsic('DONE'), each: ({ result, answer }) => `${result}=${answer}` };
const RECIPES: Record<InlinedArrayMethod, Recipe> = {
  every: { initial: () => 'true', stop: ({ answer }) => [`!${answer}`, 'false'] },
  filter: { initial: () => '[]', each: ({ result, answer, item }) => `${answer}&&${result}.push(${item})` },
  find,
  findIndex,
  findLast: { ...find, backwards: true },
  findLastIndex: { ...findIndex, backwards: true },
  flatMap: { initial: () => '[]', each: ({ result, answer }) => `${intrinsic('appendFlat')}(${result},${answer})` },
  forEach: { initial: () => 'void 0' },
  map: {
    initial: (length) => `new ${intrinsic('Array')}(${length})`,
    each: ({ result, index, answer }) => `${result}[${index}]=${answer}`,
  },
  reduce,
  reduceRight: { ...reduce, backwards: true },
  some: { initial: () => 'false', stop: ({ answer }) => [answer, 'true'] },
};

interface Callback {
  /** A test that it can be called. */
  isCallable: string;
  /** The function itself. A literal gets its closure only here. */
  value: string;
  call(args: string[]): string;
}

function keepCallback(expressions: Expressions, call: acorn.CallExpression, index: number, at: number): Callback {
  const { out } = expressions;
  const unit = expressions.sites.literalBodyOf(call, index);
  if (unit) {
    const env = unit.captures.size > 0 ? out.keep(expressions.printer.references.environment(unit)) : 'void 0';
    return {
      isCallable: 'true',
      value: `${factoryName(unit)}(${env})`,
      call: (args) => out.call(at, `${mark(at)}${twinName(unit)}(${[env, 'void 0', CALLEE_DEPTH, ...args]})`, false),
    };
  }
  const value = out.keep(expressions.lower(call.arguments[index]));
  return {
    isCallable: `typeof ${value}==="function"`,
    value,
    call: (args) =>
      out.call(
        at,
        dynamicCall(expressions, { value, self: undefined, source: 'callback', at }, CALLEE_DEPTH, args),
        false,
      ),
  };
}

export function lowerArrayMethod(
  expressions: Expressions,
  call: acorn.CallExpression,
  callee: Callee,
  depth: string,
): string {
  const { out } = expressions;
  const name = memberName(call.callee) as InlinedArrayMethod;
  const { initial, backwards, visitsHoles, each, stop } = RECIPES[name];
  const array = callee.self ?? 'void 0';
  const callback = keepCallback(expressions, call, 0, callee.at);
  const seed = call.arguments.slice(1).map((argument) => expressions.keep(argument));
  const reduces = name.startsWith('reduce');
  const needsSeed = reduces && seed.length === 0;
  const result = out.temporary();
  const callAsWritten = (): void => {
    const args = [out.keep(callback.value), ...seed];
    out.run(`${result}=${out.call(callee.at, dynamicCall(expressions, callee, depth, args), false)}`);
  };
  const writeLoop = (): void => {
    const length = out.keep(`${array}.length`);
    out.run(`${result}=${seed[0] ?? initial(length)}`);
    const index = out.keep(backwards ? `${length}-1` : '0');
    out.loop(callee.at, FUEL.twinCall, (loop) => {
      out.breakIf(backwards ? `${index}<0` : `${index}>=${length}`, loop);
      out.block((turn) => {
        const item = out.keep(`${array}[${index}]`);
        if (!visitsHoles) out.breakIf(`${item}===void 0&&!(${index} in ${array})`, turn);
        if (needsSeed) {
          out.if(`${result}===${intrinsic('DONE')}`, () => {
            out.run(`${result}=${item}`);
            out.break(turn);
          });
        }
        const answer = callback.call([...(reduces ? [result] : []), item, index, array]);
        if (each) out.run(each({ result, answer, item, index }));
        if (!stop) return;
        const [test, value] = stop({ result, answer, item, index });
        out.if(test, () => {
          out.run(`${result}=${value}`);
          out.break(loop);
        });
      });
      out.run(`${index}${backwards ? '--' : '++'}`);
    });
    // With no item and no seed, the native method throws the right error.
    if (needsSeed) out.run(`${result}===${intrinsic('DONE')}&&[].${name}(()=>{})`);
  };
  const ArrayClass = intrinsic('Array');
  const isOriginal = `${callee.value}===${intrinsic('arrayMethods')}.${name}`;
  const isPlainArray = `${ArrayClass}.isArray(${array})&&${array}.constructor===${ArrayClass}`;
  out.if(`${isOriginal}&&${isPlainArray}&&${callback.isCallable}`, writeLoop, callAsWritten);
  return result;
}

export function lowerArrayFrom(expressions: Expressions, call: acorn.CallExpression, callee: Callee): string {
  const { out } = expressions;
  const source = expressions.keep(call.arguments[0]);
  const callback = keepCallback(expressions, call, 1, callee.at);
  const result = out.temporary();
  const from = (...args: string[]): void =>
    out.run(`${result}=${intrinsic('call')}(${[callee.value, callee.self, ...args]})`);
  const writeLoop = (): void => {
    from(source);
    const index = out.keep('0');
    out.loop(callee.at, FUEL.twinCall, (loop) => {
      out.breakIf(`${index}>=${result}.length`, loop);
      out.run(`${result}[${index}++]=${callback.call(['void 0', index])}`);
    });
  };
  out.if(`${callee.value}===${intrinsic('arrayFrom')}&&${callback.isCallable}`, writeLoop, () =>
    from(source, callback.value),
  );
  return result;
}
