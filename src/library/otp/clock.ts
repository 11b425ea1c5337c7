// A process may move to another node, where `performance.now()` counts from another start.

/** A module's values go with its code, so this is the start of the node that ran it. */
const ORIGIN = performance.timeOrigin;

/** In milliseconds. A move changes it only by as much as the machines' clocks differ. */
export const now = (): number => performance.timeOrigin - ORIGIN + performance.now();
