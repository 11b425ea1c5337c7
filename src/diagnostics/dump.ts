// Lists every task on every thread.
import { writeWhole } from '../platform/output.ts';
import { forEachTask } from '../scheduler/census.ts';
import { countInTransit } from '../scheduler/headcount.ts';
import { BOOLEAN_RULE, checkOptions } from '../scheduler/options.ts';
import { simulation, state } from '../scheduler/state.ts';
import { updateWaitClock } from '../scheduler/wait-clock.ts';
import { defineSurvey } from '../threads/answers.ts';
import { surveyNow } from '../threads/survey.ts';
import { DUMP, describeDump, type Group, type ThreadDump } from './page.ts';
import { sitesBelow } from './stack-traces.ts';
import { Grouping, viewPlainCode, viewTask } from './tasks.ts';

/** The native stack of the call of `dump` that this thread is in. */
let callerSites: NodeJS.CallSite[] | undefined;

defineSurvey(DUMP, (_argument, sites = callerSites): ThreadDump => {
  updateWaitClock();
  const running: Group[] = sites && state.current === null ? [viewPlainCode(sites)] : [];
  const grouping = new Grouping();
  forEachTask((task, state) =>
    state === 'running' ? running.push(viewTask(task, state, sites)) : grouping.add(task, state),
  );
  return { groups: [...running, ...grouping.groups()], inTransit: countInTransit().tasks };
});

export interface DumpOptions {
  /** With false, the text is only returned. */
  print?: boolean;
}

/** Prints every task on every thread to standard error, with its state and its stack. Returns that text. */
export function dump(options: DumpOptions = {}): string {
  checkOptions(options, { print: BOOLEAN_RULE });
  callerSites = sitesBelow(dump);
  try {
    // A simulation's clock would never end the wait for a thread that is silent.
    const text = describeDump(surveyNow(DUMP, undefined, simulation.current ? { threads: [0] } : {}));
    if (options.print !== false) writeWhole(2, text);
    return text;
  } finally {
    callerSites = undefined;
  }
}
