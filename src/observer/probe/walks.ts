// Answers the observer's questions a few milliseconds at a time, so that a million processes stall no thread.
import { now } from '../../platform/clock.ts';
import { defineSurvey } from '../../threads/answers.ts';
import { type Progress, type Step, WALK_SURVEY, type Walks } from '../protocol.ts';
import { type Account, accounts } from './accounts.ts';
import { readMeter } from './meter.ts';

/** In milliseconds. */
const STEP_TIME = 3;
/** The clock is read after so many accounts. */
export const STRIDE = 512;

/** The native stack, during a step that has interrupted the user's code. */
export const interrupted: { sites?: NodeJS.CallSite[] } = {};

/** It yields where the program may go on. */
export type Walk<R> = Generator<void, R, void>;
export type Walkers = { [N in keyof Walks]: (argument: Walks[N][0]) => Walk<Walks[N][1]> };

/** A process that comes or goes meanwhile may be missed. */
export function* walkAccounts(visit: (account: Account) => void): Walk<void> {
  for (let seat = 0; seat < accounts.end; seat += STRIDE) {
    visitStride(seat, visit);
    yield;
  }
}

function visitStride(first: number, visit: (account: Account) => void): void {
  for (let seat = first, end = Math.min(first + STRIDE, accounts.end); seat < end; seat++) {
    const account: Account | undefined = accounts.at(seat);
    if (account !== undefined) visit(account);
  }
}

function takeStep(walk: Walk<unknown>, sites: NodeJS.CallSite[] | undefined): IteratorResult<void, unknown> {
  const end = now() + STEP_TIME;
  interrupted.sites = sites;
  readMeter();
  let step = walk.next();
  while (!step.done && now() < end) step = walk.next();
  interrupted.sites = undefined;
  return step;
}

export function answerWalks(walkers: Walkers): void {
  const underWay = new Map<keyof Walks, { serial: number; walk: Walk<unknown> }>();
  defineSurvey(WALK_SURVEY, ({ name, serial, argument }: Step, sites) => {
    const last = underWay.get(name);
    const walk = last?.serial === serial ? last.walk : walkers[name](argument as never);
    underWay.delete(name);
    const { done, value } = takeStep(walk, sites);
    if (done) return { result: value } as Progress<keyof Walks>;
    underWay.set(name, { serial, walk });
    return undefined;
  });
}
