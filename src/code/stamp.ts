// Ties a function to its code and environment with private fields, which no reflection can see.
//
// Twin scripts are evaluated inside the class that declares those fields, so that each call site can test for them
// with an inline cache of its own. The class is made from text, so that they see the globals and nothing of this file.
import { runInThisContext } from 'node:vm';
import { CODE_FIELD, ENV_FIELD, PREFIX } from '../abi/image.ts';

/** What a call site needs of a code. */
export interface Callable {
  readonly twin: Twin | undefined;
}
// biome-ignore lint/suspicious/noExplicitAny: each twin has the parameters of its own function
export type Twin = (env: any, self: any, depth: number, ...args: any[]) => unknown;

interface Stamper {
  stamp<F extends object>(target: F, code: Callable, env: unknown): F;
  codeOf(target: object): Callable | undefined;
  envOf(target: object): Record<string, unknown> | undefined;
  evaluate(script: string): unknown;
}

// The code is the field's first value, so V8 treats it as a constant of the function.
export const { stamp, codeOf, envOf, evaluate }: Stamper = runInThisContext(
  `{
  const eval = globalThis.eval;
  let ${PREFIX}next;
  const ${PREFIX}Stamp = class extends class { constructor(target) { return target; } } {
    ${CODE_FIELD} = ${PREFIX}next;
    ${ENV_FIELD};
    constructor(target, env) { super(target); this.${ENV_FIELD} = env; }
    static stamp(target, code, env) { ${PREFIX}next = code; new ${PREFIX}Stamp(target, env); return target; }
    static codeOf(target) { return ${CODE_FIELD} in target ? target.${CODE_FIELD} : undefined; }
    static envOf(target) { return target.${ENV_FIELD}; }
    static evaluate(${PREFIX}script) { return eval(${PREFIX}script); }
  };
  const { codeOf: ${PREFIX}codeOf, envOf: ${PREFIX}envOf } = ${PREFIX}Stamp;
  ${PREFIX}Stamp;
}`,
  { filename: 'heddle:stamp' },
);

const pattern = (text: string): RegExp => new RegExp(text.replaceAll(PREFIX, `\\${PREFIX}`), 'g');

/**
 * The same twin script, with all its code in the same places, but slower. V8's debugger shows no variables of an
 * evaluated function that names a private field from outside it.
 */
export const withoutFields = (script: string): string =>
  script
    .replace(pattern(`${CODE_FIELD} in ([^&]+)&&\\(([^=]+)=\\1\\.${CODE_FIELD}\\)`), (text, callee, scratch) =>
      `(${scratch}=${PREFIX}codeOf(${callee}))?`.padStart(text.length),
    )
    .replace(pattern(`(?<=twin\\()([^,]+)\\.${ENV_FIELD}`), (text, callee) =>
      `${PREFIX}envOf(${callee})`.padEnd(text.length),
    );

/** For a sloppy file's script, which cannot see the fields. */
// biome-ignore lint/security/noGlobalEval: it evaluates what the compiler wrote
export const evaluateSloppy: Stamper['evaluate'] = globalThis.eval;

/** A base class that makes its argument the new `this`, so that a subclass adds its private fields to any object. */
export class OnObject {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: that is the purpose of the class
    return target;
  }
}

/** Calls the function's twin if it has one, as a call site does. */
export function callTwin(callee: unknown, self: unknown, depth: number, args: unknown[]): unknown {
  const twin = typeof callee === 'function' ? codeOf(callee)?.twin : undefined;
  return twin
    ? twin(envOf(callee as object), self, depth, ...args)
    : Reflect.apply(callee as () => unknown, self, args);
}
