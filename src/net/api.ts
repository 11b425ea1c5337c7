// The names that `heddle/net` exports.
export { dial } from './dial.ts';
export { listen, serve } from './listener.ts';
export type { Connection, DialOptions, Listener, ListenOptions, ServeOptions } from './types.ts';
