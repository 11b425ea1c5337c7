/** Thrown at each wait of a task that has been cancelled. `cause` is the reason given to `cancel`. */
export class Cancelled extends Error {}
export class ChannelClosed extends Error {}
export class TimedOut extends Error {}
/** A value cannot go where it was sent. The message names the value, the path to it and the fix. */
export class IsolationError extends Error {}

export type ExitReason =
  'normal' | 'shutdown' | 'killed' | 'noproc' | 'noconnection' | 'timeout' | 'heap_limit' | Error;

/** The process that was asked, joined or needed has ended. */
export class Exited extends Error {
  readonly reason: ExitReason;
  /** Set by `ask`: the process never took the question, so asking another does nothing twice. */
  declare readonly unread?: boolean;

  constructor(reason: ExitReason) {
    const isError = typeof reason !== 'string';
    super(`The process has exited: ${isError ? reason.message : reason}`, isError ? { cause: reason } : undefined);
    this.reason = reason;
  }
}

for (const type of [Cancelled, ChannelClosed, Exited, TimedOut, IsolationError]) {
  Object.defineProperty(type.prototype, 'name', { value: type.name, writable: true, configurable: true });
}
