// The options of `serve`, `listen` and `dial`.
import {
  checkOptions,
  DELAY_RULE,
  LIMIT_RULE,
  type OptionRule,
  type OptionRules,
  STRING_RULE,
} from '../scheduler/options.ts';

export const DEFAULT_GRACE = 10_000;
export const DEFAULT_PATIENCE = 60_000;
export const DEFAULT_MAX_LINE = 2 ** 20;

const isPort = (value: unknown): boolean =>
  Number.isInteger(value) && (value as number) >= 0 && (value as number) < 2 ** 16;
const PORT_RULE: OptionRule = ['a whole number from 0 to 65535', isPort];
const PATIENCE_RULE: OptionRule = [
  'a number of milliseconds above 0',
  (value) => typeof value === 'number' && value > 0,
];

const ADDRESS: OptionRules = { port: PORT_RULE, host: STRING_RULE };
export const SERVE_OPTIONS: OptionRules = {
  ...ADDRESS,
  timeout: DELAY_RULE,
  grace: DELAY_RULE,
  patience: PATIENCE_RULE,
};
export const LISTEN_OPTIONS: OptionRules = { ...SERVE_OPTIONS, maxLine: LIMIT_RULE };
export const DIAL_OPTIONS: OptionRules = { ...ADDRESS, maxLine: LIMIT_RULE };

export function checkAddressOptions(options: { port: number }, rules: OptionRules): void {
  checkOptions(options, rules);
  if (options.port === undefined) throw new TypeError(`The option "port" is missing. It must be ${PORT_RULE[0]}`);
}

/** What each thread needs to know of a listener. */
export interface Terms {
  id: number;
  isHttp: boolean;
  /** The user's function, packed. The main thread frees it when no thread serves any more. */
  recipe: number;
  port: number;
  host: string | undefined;
  timeout: number | undefined;
  grace: number;
  patience: number;
  maxLine: number;
}
