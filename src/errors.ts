/** Thrown at each wait of a task that has been cancelled. `cause` is the reason given to `cancel`. */
export class Cancelled extends Error {}
export class ChannelClosed extends Error {}
export class TimedOut extends Error {}
/** A value cannot go where it was sent. The message names the value, the path to it and the fix. */
export class IsolationError extends Error {}

for (const type of [Cancelled, ChannelClosed, TimedOut, IsolationError]) {
  Object.defineProperty(type.prototype, 'name', { value: type.name, writable: true, configurable: true });
}
