// What a thread's role word may hold. `roles.ts` gives the roles out.

// The lanes.
export const TASKS = 1;
export const PROCESSES = 2;
export const DIRTY_CPU = 4;
export const DIRTY_IO = 8;
/** Processes with a `maxHeap`. A thread takes one at a time. */
export const PRIVATE = 16;

// The roles with no lane.
export const SPARE = 0;
export const STALLED = 32;
export const HOSTING = 64;
/** The thread has sockets, and runs only the processes of their requests. It keeps the role, stuck or not. */
export const SERVING = 128;
