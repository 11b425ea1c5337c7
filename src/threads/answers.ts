// The answering side of surveys: see `survey.ts`.
import { BroadcastChannel } from 'node:worker_threads';
import { load, waitAsync } from '../platform/atomics.ts';
import { SURVEY_SLOT_COUNT, words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { askedOf } from './layout.ts';
import { isPending, markAsked, type Question, questionAt, type Reply, surveyHooks } from './survey.ts';

/** `sites` is the native stack, innermost first, if the thread is in the middle of the user's code. */
type Answerer<Q> = (argument: Q, sites: NodeJS.CallSite[] | undefined) => unknown;

const ASKED = askedOf(THREAD);
const answerers = new Map<string, Answerer<never>>();

/**
 * Call it on every thread. `answer` gives what `structuredClone` can copy. It may run in an interrupt, so it must only
 * look: it uses no regular expression, loads nothing, never waits, and runs no code of the user's.
 */
export function defineSurvey<Q>(name: string, answer: Answerer<Q>): void {
  answerers.set(name, answer);
}

/** A look without atomics, for the scheduler. */
export const isAsked = (): boolean => words[ASKED] !== 0;

/** Call it only where the runtime is whole and holds no lock. */
export function answerSurveys(sites?: NodeJS.CallSite[]): void {
  for (let index = 0; index < SURVEY_SLOT_COUNT && load(ASKED) !== 0; index++) {
    const question = isPending(THREAD, index) && questionAt(index);
    // From here on the slot may be used again.
    if (question !== false && markAsked(THREAD, index, false) && question) reply(question, sites);
  }
}

function reply({ name, argument, channel }: Question, sites: NodeJS.CallSite[] | undefined): void {
  const port = new BroadcastChannel(channel);
  try {
    const answer = answerers.get(name);
    if (answer === undefined) throw new Error(`There is no survey named ${name}`);
    port.postMessage({ thread: THREAD, answer: answer(argument as never, sites) } satisfies Reply<unknown>);
  } catch (error) {
    port.postMessage({ thread: THREAD, error: String(error) } satisfies Reply<unknown>);
  }
  port.close();
}

surveyHooks.whileWaiting = answerSurveys;

/** From now on this thread's event loop answers too. That neither wakes its scheduler nor keeps it alive. */
export function listenForSurveys(): void {
  for (;;) {
    const asked = waitAsync(ASKED, 0);
    if (asked) return void asked.then(listenForSurveys);
    answerSurveys();
  }
}
