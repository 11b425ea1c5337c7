// A pool's own process. Every call and cast goes through it as a *job*. So it alone decides that a server is idle, and
// no job is lost or overtaken while a server stops or restarts.
//
// A server's answers and its Exit travel apart. The next server starts only when all of them are in: until then nobody
// knows which job the last one crashed on, and that job must not run again.
import { Cancelled, Exit, Exited, type ExitReason, type Pid, Question, type Self, TimedOut } from 'heddle';
import { Intensity, isOrderly, RESTART_WINDOW, WORKER_SHUTDOWN } from './children.ts';
import { type Invocation, isInvocation } from './client.ts';
import { now } from './clock.ts';
import { mustEndFor, STOP } from './lifecycle.ts';
import { Refusal } from './server.ts';

export type Launch = (key: string, pool: Pid) => Pid<unknown>;

interface Settings {
  parent: Pid;
  launch: Launch;
  idle: number;
  maxRestarts: number;
}

interface Job {
  invocation: Invocation;
  /** None for a cast. */
  question: Question | undefined;
}

interface Entry {
  key: string;
  pid: Pid<unknown> | undefined;
  isStopping: boolean;
  /** In the order in which they came: those that no server has taken to their end. */
  jobs: Set<Job>;
  /** How many of them the present or the last server has been asked, with no outcome yet. */
  asked: number;
  /** Why the last server ended, if that was a crash. */
  crash: ExitReason | undefined;
  restarts: number;
  usedAt: number;
  intensity: Intensity;
}

/** To itself: what its loop waits for may have come about. */
const NUDGE = 'heddle/otp: nudge';

/** From a server that is about to end, and has not crashed. */
export class Retiring {
  readonly pid: Pid;

  constructor(pid: Pid) {
    this.pid = pid;
  }
}

export class Manager {
  readonly #me: Self<unknown>;
  readonly #settings: Settings;
  readonly #entries = new Map<string, Entry>();
  readonly #byPid = new Map<Pid, Entry>();
  #sweepAt = 0;
  /** Once it has been asked to stop: the jobs that came before. */
  #owed: Set<Job> | undefined;
  #isClosed = false;
  #asked = 0;

  constructor(me: Self<unknown>, settings: Settings) {
    this.#me = me;
    this.#settings = settings;
    me.showChildren(this.#entries);
  }

  /** Returns its exit reason. It takes jobs to the last, since those that it owes may need other keys. */
  async run(): Promise<ExitReason> {
    let stopAt = Number.POSITIVE_INFINITY;
    for (let time = now(); this.#owed?.size !== 0 && time < stopAt; time = now()) {
      if (time >= this.#sweepAt) this.#sweep(time);
      const wakeAt = this.#entries.size === 0 ? stopAt : Math.min(stopAt, this.#sweepAt);
      const mail = await this.#nextMail(wakeAt - time, this.#owed === undefined);
      if (mail instanceof Exit) {
        if (!this.#noteExit(mail) && mustEndFor(mail, this.#settings.parent)) return mail.reason;
      } else if (mail instanceof Retiring) Object.assign(this.#byPid.get(mail.pid) ?? {}, { isStopping: true });
      else if (!(mail instanceof Question)) this.#take(mail, undefined);
      else if (mail.message !== STOP) this.#take(mail.message, mail);
      else if (this.#owed === undefined) {
        this.#owed = new Set([...this.#entries.values()].flatMap(({ jobs }) => [...jobs]));
        stopAt = now() + WORKER_SHUTDOWN;
      }
    }
    return 'normal';
  }

  /** All at once, and within one limit for all. */
  async stopAll(isOrderly: boolean): Promise<void> {
    this.#isClosed = true;
    for (const [pid, { isStopping }] of this.#byPid as Map<Pid<unknown>, Entry>) {
      if (isStopping) continue;
      if (isOrderly) pid.send(STOP);
      else pid.exit('shutdown');
    }
    let killAt = now() + WORKER_SHUTDOWN;
    while (this.#byPid.size > 0 || this.#asked > 0) {
      if (now() >= killAt) {
        for (const pid of this.#byPid.keys()) pid.kill();
        killAt = Number.POSITIVE_INFINITY;
      }
      const mail = await this.#nextMail(killAt - now(), false);
      if (mail instanceof Exit) this.#noteExit(mail);
      else if (mail instanceof Question && mail.message !== STOP) mail.reject(new Exited('shutdown'));
    }
  }

  /** Nothing, if the time passes. */
  async #nextMail(timeout: number, unref: boolean): Promise<unknown> {
    try {
      return await this.#me.receive({ timeout, unref });
    } catch (error) {
      if (error instanceof TimedOut) return undefined;
      throw error;
    }
  }

  #sweep(time: number): void {
    const { idle } = this.#settings;
    this.#sweepAt = time + Math.min(Math.max(idle / 4, 1), RESTART_WINDOW);
    for (const entry of this.#entries.values()) {
      if (entry.jobs.size > 0 || entry.isStopping) continue;
      if (!entry.pid) {
        if (entry.intensity.count === 0) this.#entries.delete(entry.key);
      } else if (time - entry.usedAt >= idle) {
        entry.isStopping = true;
        entry.pid.send(STOP);
      }
    }
  }

  #take(envelope: unknown, question: Question | undefined): void {
    const { key, invocation } = Object(envelope);
    if (typeof key !== 'string' || !isInvocation(invocation))
      return question?.reject(new Refusal('This is a pool: call one of its servers, through get(key)'));
    const entry = this.#entries.get(key) ?? this.#addEntry(key);
    const job = { invocation, question };
    entry.jobs.add(job);
    if (!entry.pid) this.#startIfDue(entry);
    else if (!entry.isStopping) void this.#forward(entry, entry.pid, job);
  }

  #addEntry(key: string): Entry {
    const entry: Entry = {
      key,
      pid: undefined,
      isStopping: false,
      jobs: new Set(),
      asked: 0,
      crash: undefined,
      restarts: 0,
      usedAt: 0,
      intensity: new Intensity(this.#settings.maxRestarts, RESTART_WINDOW),
    };
    this.#entries.set(key, entry);
    return entry;
  }

  #startIfDue(entry: Entry): void {
    if (entry.pid || entry.asked > 0 || this.#isClosed || (entry.jobs.size === 0 && !entry.crash)) return;
    if (entry.intensity.isExceeded) return this.#refuseAll(entry);
    const pid = this.#settings.launch(entry.key, this.#me.pid);
    entry.pid = pid;
    if (entry.crash) entry.restarts++;
    entry.usedAt = now();
    this.#byPid.set(pid, entry);
    for (const job of [...entry.jobs]) void this.#forward(entry, pid, job);
  }

  #refuseAll(entry: Entry): void {
    for (const job of entry.jobs) {
      if (job.question) job.question.reject(new Exited(entry.crash ?? 'shutdown'));
      else reportCast(entry, job, 'its server crashes too often');
      this.#finish(entry, job);
    }
  }

  /** A job that the server never read stays, for the next one. */
  async #forward(entry: Entry, pid: Pid, job: Job): Promise<void> {
    entry.asked++;
    this.#asked++;
    try {
      const result = await pid.ask(job.invocation);
      job.question?.reply(result);
      this.#finish(entry, job);
    } catch (error) {
      // The pool is ending, which answers the question.
      if (error instanceof Cancelled) this.#isClosed = true;
      else if (!(error instanceof Exited && error.unread)) {
        if (job.question) job.question.reject(error);
        else if (error instanceof Refusal) reportCast(entry, job, error.message);
        else if (error instanceof Exited && error.reason === 'noconnection')
          reportCast(entry, job, 'its node was lost', 'may be lost');
        this.#finish(entry, job);
      }
    }
    entry.asked--;
    if (--this.#asked === 0 && this.#isClosed) this.#me.pid.send(NUDGE);
    this.#startIfDue(entry);
  }

  #finish(entry: Entry, job: Job): void {
    entry.jobs.delete(job);
    entry.usedAt = now();
    if (this.#owed?.delete(job) && this.#owed.size === 0) this.#me.pid.send(NUDGE);
  }

  /** False if it is not the end of one of its servers. */
  #noteExit({ from, reason, linked }: Exit): boolean {
    const entry = linked ? this.#byPid.get(from) : undefined;
    if (!entry) return false;
    this.#byPid.delete(from);
    // One that ends by itself with jobs waiting counts too, or it could be started for them without end.
    const counts = !entry.isStopping && (!isOrderly(reason) || entry.jobs.size > 0);
    if (counts) entry.intensity.allowsRestart();
    entry.crash = counts ? reason : undefined;
    entry.pid = undefined;
    entry.isStopping = false;
    this.#startIfDue(entry);
    return true;
  }
}

function reportCast({ key }: Entry, { invocation }: Job, why: string, fate = 'was refused'): void {
  console.error(`heddle: a cast of "${invocation.heddleMethod}" to the key ${JSON.stringify(key)} ${fate}: ${why}`);
}
