// The names that `heddle` exports.
export { Cancelled, ChannelClosed, IsolationError, TimedOut } from './errors.ts';
export { type Frozen, freeze } from './heap/freeze.ts';
export { currentSignal } from './scheduler/cancel.ts';
export { go, type TaskHandle as Task, type TaskOptions } from './scheduler/spawn.ts';
export { currentThread, type Stats, stats } from './scheduler/stats.ts';
export { chan, localChan } from './sync/channel.ts';
export { Cond } from './sync/cond.ts';
export { Mutex, RWMutex } from './sync/mutex.ts';
export { Once } from './sync/once.ts';
export { type Scope, type ScopeOptions, scope } from './sync/scope.ts';
export { select, trySelect } from './sync/select.ts';
export { Semaphore } from './sync/semaphore.ts';
export { type TaskLocal, taskLocal } from './sync/task-local.ts';
export { after, sleep, ticker, yieldNow } from './sync/time.ts';
export type { Cases, Channel, Chosen, Offer, Receiver, Sender } from './sync/types.ts';
export { WaitGroup } from './sync/wait-group.ts';
