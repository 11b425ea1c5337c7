// How a node comes by the code of a module that another node ran.
import type { Module } from '../code/module.ts';
import { adoptModule, type Description, describe } from '../heap/publish.ts';

export interface CodeSource {
  /** Plain data, which is sent once, ahead of the first value that names a code of the module. */
  offer(module: Module): unknown;
  /** Gives a foreign module with a block of its own. If it throws, the connection ends with that error. */
  obtain(offer: unknown): Module;
}

/** Sends the twins' text, so it is only for a node that trusts the other as it does itself. */
export const wholeImages: CodeSource = {
  offer: describe,
  obtain: (offer) => adoptModule(offer as Description),
};
