// The names that `heddle/otp` exports.
export { Table } from 'heddle';
export { type Server, serverNamed } from './otp/client.ts';
export { type PoolOptions, type ServerPool, serverPool } from './otp/pool.ts';
export { Refusal, type RunningServer, type ServerOptions, startServer } from './otp/server.ts';
export { type ChildSpec, type ChildStatus, Supervisor, type SupervisorSpec, supervise } from './otp/supervisor.ts';
