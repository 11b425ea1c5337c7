// The entry point of what a main thread needs to talk to other nodes. It is loaded with the first subprocess.
// Workers never load it, so nothing in it may reserve memory, or define a kind of letter, record or shape.
export { Child } from './nodes/subprocess/child.ts';
