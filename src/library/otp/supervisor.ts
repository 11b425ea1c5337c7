// Erlang's supervisor: a process that starts its children in order, restarts those that end, and stops them in reverse.
import {
  Exit,
  type ExitReason,
  freeze,
  type Pid,
  Question,
  type Self,
  type SpawnOptions,
  self,
  sleep,
  spawn,
} from 'heddle';
import {
  checkCount,
  Intensity,
  isOrderly,
  MAX_RESTARTS,
  RESTART_WINDOW,
  stopChild,
  WORKER_SHUTDOWN,
} from './children.ts';
import { awaitStart, ended, exitWith, mustEndFor, Overseer, STOP, startedBy, throwIfCancelled } from './lifecycle.ts';

type Started = Pid | { pid: Pid };

export interface ChildSpec {
  id: string;
  start: () => Started | Promise<Started>;
  /** `permanent` by default. */
  restart?: 'permanent' | 'transient' | 'temporary';
  /** Milliseconds before it is killed. By default a worker gets 5 s, and a supervisor as long as it needs. */
  shutdown?: number | 'kill';
}

export interface SupervisorSpec {
  strategy?: 'one_for_one' | 'one_for_all' | 'rest_for_one';
  /** With more restarts than this (3) `within` so many milliseconds (5,000), it stops its children and exits with `shutdown`. */
  maxRestarts?: number;
  within?: number;
  children: ChildSpec[];
}

export interface ChildStatus {
  id: string;
  pid: Pid | undefined;
  restarts: number;
}

type Order = { order: 'list' } | { order: 'start'; spec: ChildSpec } | { order: 'stop'; id: string };

/** A handle. */
export class Supervisor extends Overseer {
  /** In the order in which they start. */
  children(): Promise<ChildStatus[]> {
    return this.pid.ask({ order: 'list' });
  }

  async startChild(spec: ChildSpec): Promise<Pid> {
    checkChild(spec);
    return this.pid.ask({ order: 'start', spec });
  }

  /** Stops the child, and forgets it. */
  stopChild(id: string): Promise<void> {
    return this.pid.ask({ order: 'stop', id });
  }
}

interface Child extends ChildStatus {
  spec: ChildSpec;
  shutdown: number | 'kill';
}

/** A restart that failed is tried again through the mailbox, so that orders get their turn. */
class Retry {
  readonly id: string;

  constructor(id: string) {
    this.id = id;
  }
}

class Supervision {
  readonly #me: Self<unknown>;
  readonly #parent: Pid;
  readonly #strategy: SupervisorSpec['strategy'];
  readonly #intensity: Intensity;
  /** In the order in which they start. */
  readonly #children = new Map<string, Child>();
  readonly #byPid = new Map<Pid, Child>();

  constructor(
    me: Self<unknown>,
    parent: Pid,
    { strategy, maxRestarts = MAX_RESTARTS, within = RESTART_WINDOW }: SupervisorSpec,
  ) {
    this.#me = me;
    this.#parent = parent;
    this.#strategy = strategy;
    this.#intensity = new Intensity(maxRestarts, within);
    me.showChildren(this.#children);
  }

  /** Returns its exit reason. */
  async run(): Promise<ExitReason> {
    for await (const mail of this.#me) {
      if (mail instanceof Question && mail.message === STOP) break;
      let reason: ExitReason | undefined;
      if (mail instanceof Question) await this.#obey(mail as Question<Order>);
      else if (mail instanceof Exit) reason = await this.#onExit(mail);
      else if (mail instanceof Retry) {
        const child = this.#children.get(mail.id);
        if (child && child.pid === undefined) reason = await this.#restart(child);
      }
      if (reason !== undefined) return reason;
    }
    return 'normal';
  }

  async add(spec: ChildSpec): Promise<Pid> {
    if (this.#children.has(spec.id)) throw new Error(`The supervisor already has a child ${JSON.stringify(spec.id)}`);
    const child: Child = { id: spec.id, pid: undefined, restarts: 0, spec, shutdown: WORKER_SHUTDOWN };
    const pid = await this.#start(child);
    this.#children.set(child.id, child);
    return pid;
  }

  async stopAll(children = [...this.#children.values()]): Promise<void> {
    for (const child of children.toReversed()) {
      const { pid } = child;
      this.#noteEnd(child);
      if (pid) await stopChild(this.#me, pid, child.shutdown);
    }
  }

  async #obey(question: Question<Order>): Promise<void> {
    const { message } = question;
    try {
      if (message.order === 'list')
        question.reply([...this.#children.values()].map(({ id, pid, restarts }) => ({ id, pid, restarts })));
      else if (message.order === 'start') question.reply(await this.add(message.spec));
      else {
        const child = this.#children.get(message.id);
        if (!child) throw new Error(`The supervisor has no child ${JSON.stringify(message.id)}`);
        await this.stopAll([child]);
        this.#children.delete(child.id);
        question.reply();
      }
    } catch (error) {
      await throwIfCancelled();
      question.reject(error);
    }
  }

  async #start(child: Child): Promise<Pid> {
    const started = await child.spec.start();
    const pid = (started as { pid?: Pid } | undefined)?.pid ?? (started as Pid);
    if (typeof pid?.kill !== 'function')
      throw new TypeError(`The start function of ${JSON.stringify(child.id)} must give a Pid, or an object with one`);
    this.#me.link(pid);
    child.pid = pid;
    child.shutdown = child.spec.shutdown ?? (started instanceof Overseer ? Number.POSITIVE_INFINITY : WORKER_SHUTDOWN);
    this.#byPid.set(pid, child);
    return pid;
  }

  #noteEnd(child: Child): void {
    if (child.pid) this.#byPid.delete(child.pid);
    child.pid = undefined;
    if (child.spec.restart === 'temporary') this.#children.delete(child.id);
  }

  async #onExit(exit: Exit): Promise<ExitReason | undefined> {
    const { from, reason: given, linked } = exit;
    const child = linked ? this.#byPid.get(from) : undefined;
    if (!child) return mustEndFor(exit, this.#parent) ? given : undefined;
    // It ended before the link was made.
    const reason = given === 'noproc' ? await ended(from) : given;
    const { restart = 'permanent' } = child.spec;
    this.#noteEnd(child);
    return restart === 'permanent' || (restart === 'transient' && !isOrderly(reason))
      ? this.#restart(child)
      : undefined;
  }

  /** Returns the supervisor's exit reason, if it gives up. */
  async #restart(failed: Child): Promise<ExitReason | undefined> {
    if (!this.#intensity.allowsRestart()) {
      console.error(
        `heddle: a supervisor has given up: its child ${JSON.stringify(failed.id)} would be one restart too many`,
      );
      return 'shutdown';
    }
    const all =
      this.#strategy === undefined || this.#strategy === 'one_for_one' ? [failed] : [...this.#children.values()];
    const group = this.#strategy === 'rest_for_one' ? all.slice(all.indexOf(failed)) : all;
    await this.stopAll(group);
    for (const child of group.filter(({ id }) => this.#children.has(id))) {
      try {
        await this.#start(child);
        child.restarts++;
      } catch (error) {
        await throwIfCancelled();
        console.error(`heddle: a supervisor could not restart its child ${JSON.stringify(child.id)}\n`, error);
        // What it needs may be on its way out: a name that a killed supervisor's child holds while it cleans up.
        await sleep(this.#intensity.pause);
        this.#me.pid.send(new Retry(child.id));
        break;
      }
    }
    return undefined;
  }
}

function checkChoice(name: string, value: unknown, choices: string[]): void {
  if (value !== undefined && !choices.includes(value as string)) {
    throw new TypeError(`"${name}" must be one of ${choices.join(', ')}, not ${JSON.stringify(value)}`);
  }
}

function checkChild(spec: ChildSpec): void {
  if (typeof spec?.id !== 'string' || typeof spec.start !== 'function')
    throw new TypeError('A child needs an id, which is a string, and a start function');
  checkChoice('restart', spec.restart, ['permanent', 'transient', 'temporary']);
  if (spec.shutdown !== undefined && spec.shutdown !== 'kill') checkCount('shutdown', spec.shutdown);
}

/** Returns once all the children have started. If one fails to, it stops the others and throws that error. */
export async function supervise(spec: SupervisorSpec & Omit<SpawnOptions, 'mailbox'>): Promise<Supervisor> {
  if (typeof spec !== 'object' || spec === null) throw new TypeError('supervise needs an object with "children"');
  if ('mailbox' in spec) throw new TypeError('A supervisor takes no "mailbox" option');
  const { strategy, maxRestarts, within, children, ...options } = spec;
  checkChoice('strategy', strategy, ['one_for_one', 'one_for_all', 'rest_for_one']);
  checkCount('maxRestarts', maxRestarts ?? 0);
  checkCount('within', within ?? 0);
  if (!Array.isArray(children)) throw new TypeError('"children" must be an array');
  children.forEach(checkChild);
  const parent = self().pid;
  const pid = spawn(async function supervisor(me: Self<unknown>) {
    me.trapExits = true;
    const supervision = new Supervision(me, parent, { strategy, maxRestarts, within, children });
    let reason: ExitReason = 'normal';
    try {
      const started = await startedBy(me, parent, async () => {
        for (const child of children) await supervision.add(child);
      });
      if (started) reason = await supervision.run();
    } finally {
      await supervision.stopAll();
    }
    exitWith(me, reason);
  }, options);
  await awaitStart(pid);
  return freeze(new Supervisor(pid)) as Supervisor;
}
