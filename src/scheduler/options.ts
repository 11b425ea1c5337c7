// Checks the options objects that users pass, and names the option at fault.
import { inspect } from 'node:util';

export type OptionRule = [expected: string, test: (value: unknown) => boolean];
export type OptionRules = Record<string, OptionRule>;

export const STRING_RULE: OptionRule = ['a string', (value) => typeof value === 'string'];
export const BOOLEAN_RULE: OptionRule = ['a boolean', (value) => typeof value === 'boolean'];
export const SIGNAL_RULE: OptionRule = ['an AbortSignal', (value) => value instanceof AbortSignal];
export const FUNCTION_RULE: OptionRule = ['a function', (value) => typeof value === 'function'];
export const DELAY_RULE: OptionRule = [
  'a number of milliseconds',
  (value) => typeof value === 'number' && !Number.isNaN(value),
];
export const LIMIT_RULE: OptionRule = [
  'a whole number from 1',
  (value) => value === Number.POSITIVE_INFINITY || (Number.isInteger(value) && (value as number) >= 1),
];

export function checkOptions(options: object, rules: OptionRules): void {
  if (typeof options !== 'object' || options === null)
    throw new TypeError(`Options must be an object, not ${inspect(options)}`);
  for (const name in options) {
    const value = (options as Record<string, unknown>)[name];
    if (!Object.hasOwn(rules, name))
      throw new TypeError(`Unknown option "${name}". The options are ${Object.keys(rules).join(', ')}`);
    const [expected, test] = rules[name];
    if (value !== undefined && !test(value))
      throw new TypeError(`The option "${name}" must be ${expected}, not ${inspect(value)}`);
  }
}
