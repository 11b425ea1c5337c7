// The entry point of what a worker needs to freeze and thaw a process. It is loaded with the first move.
// Not every thread loads it, so nothing in it may reserve memory, or define a kind of letter, record or shape.
export { type Frozen, obey, type Refusal, type Resident, recall, residents, type Survey } from './freeze.ts';
export { type Landing, thaw } from './thaw.ts';
