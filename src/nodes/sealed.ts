// Values on their way between nodes. The sender packs one, on its own thread, and only the receiver unpacks it.
import { flattenMessage } from '../heap/copy.ts';
import { withVet } from '../heap/flatten.ts';
import { consume, type Packed, packList } from '../heap/pack.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { allocateForMessage } from '../platform/allocator.ts';
import { obstacleToLeaving } from './reach.ts';

/** Its copy is the value that it holds. So it must be copied exactly once, or else its block discarded. */
export class Sealed {
  readonly packed: Packed;

  constructor(packed: Packed) {
    this.packed = packed;
  }
}

defineRuntimeShape(Sealed, [], {
  seed: ({ packed }) => [packed],
  create: (packed: Packed) => consume(packed) as Sealed,
});

/** Packs a copy that another node can be given. Throws an IsolationError. */
export function packForNode(value: unknown, action: string): Packed {
  if (value instanceof Sealed) return value.packed;
  return packList(
    withVet(obstacleToLeaving, () => flattenMessage(value, action)),
    allocateForMessage,
  );
}
