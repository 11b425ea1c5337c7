// Compiles one function to its twin and to the function that resumes the twin's frames.
import { FUEL } from '../../abi/calls.ts';
import type { FunctionNode } from '../ast.ts';
import { codeName, ENV, intrinsic, resumeName, SELF, twinName } from '../names.ts';
import { Printer } from '../printer.ts';
import { Locals, References } from '../references.ts';
import { mark } from '../source-map.ts';
import type { Analysis, Unit } from '../units.ts';
import type { CallSites } from './call-sites.ts';
import { DEPTH, Emitter, FRAME, INPUT, THROWS } from './emit.ts';
import { costOf } from './fuel.ts';
import { analyseLiveness } from './liveness.ts';
import { Statements } from './statements.ts';
import { CALLEE_DEPTH, IS_AWAITED, type Step, StepWriter, someStep, TEMPORARY } from './steps.ts';

export interface Twin {
  /** Declarations for the script. */
  text: string;
  /** The offset of each point. */
  points: number[];
  guarded: boolean;
}

const TEMPORARIES = new RegExp(`${TEMPORARY.replace('$', '\\$')}\\d+`, 'g');

/** `globals` are the names that no local may take. */
export function compileTwin(unit: Unit, analysis: Analysis, sites: CallSites, globals: Set<string>): Twin {
  const node = unit.node as FunctionNode;
  const locals = new Locals(globals);
  locals.names.add(IS_AWAITED);
  const printer = new Printer(new References(analysis, unit, locals), sites);
  const out = new StepWriter();
  const statements = new Statements(printer, out);
  let parameters: string[] = [];
  const steps = out.collect(() => {
    parameters = statements.function(node);
  });
  // A few cheap calls are not worth counting.
  const bulk = costOf(node.body, sites);
  addFuelCheck(steps, { kind: 'check', at: node.start, cost: FUEL.twinCall + (bulk >= FUEL.bulkCall ? bulk : 0) });

  const given = [ENV, SELF, ...parameters.map((parameter) => parameter.replace('...', ''))];
  const liveness = analyseLiveness(steps, [...given, IS_AWAITED], locals.names);
  const toRegisters = (text: string): string =>
    text.replace(TEMPORARIES, (name) => liveness.registers.get(name) ?? name);
  const variables = [...new Set(liveness.mentioned.map(toRegisters))];
  const declared = new Set([...given.map(toRegisters), IS_AWAITED]);
  const notGiven = variables.filter((name) => !declared.has(name));

  // An interpreted frame takes 8 bytes for each variable, and some more for each call. Odd, so that the sum is even.
  const frameBytes = 201 + 16 * variables.length;
  const code = codeName(unit);
  const body = (resuming: boolean): string =>
    toRegisters(new Emitter(liveness, resuming).body(steps, code, liveness.mentioned));
  const fork = `if((${DEPTH}&1)===0)return ${intrinsic('fork')}(${code}.twin,${ENV},${SELF},${DEPTH},[${parameters}]);`;
  const twin = `const ${twinName(unit)}=${mark(node.start)}function(${toRegisters([ENV, SELF, DEPTH, ...parameters].join())}){
${node.async ? toRegisters(fork) : ''}const ${CALLEE_DEPTH}=(${DEPTH}|1)+${frameBytes},${IS_AWAITED}=${DEPTH}&1;${notGiven.length > 0 ? `let ${notGiven};` : ''}
${body(false)}};`;
  const resume = (): string => `function(${FRAME},${INPUT},${THROWS}){
const ${CALLEE_DEPTH}=${frameBytes + 1};let ${variables};
${body(true)}}`;
  return {
    text: `${printer.constants.join('')}${twin}\nconst ${resumeName(unit)}=${liveness.points.length > 0 ? resume() : 'void 0'};`,
    points: liveness.points.map(({ at }) => at),
    guarded: statements.jumps.guarded,
  };
}

/** Puts the check before the first step that calls, as deep into branches as it can go. */
function addFuelCheck(steps: Step[], check: Step): void {
  const calls = (step: Step): boolean => someStep([step], ({ kind }) => kind === 'call');
  const first = steps.findIndex(calls);
  if (first < 0) return;
  const step = steps[first];
  if (step.kind === 'if' && steps.findLastIndex(calls) === first) {
    addFuelCheck(step.yes, check);
    addFuelCheck(step.no, check);
  } else steps.splice(first, 0, { ...check });
}
