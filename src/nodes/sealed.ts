// Values on their way between nodes. The sender packs one, on its own thread, and only the receiver unpacks it.
import { flattenMessage } from '../heap/copy.ts';
import { withVet } from '../heap/flatten.ts';
import { consume, discard, isList, type Packed, packList, packMessage } from '../heap/pack.ts';
import { objectOf } from '../heap/records.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { packTree, RECORD_COUNT, recordsOfTree } from '../heap/tree-codec.ts';
import { allocateForMessage } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { Pid } from '../process/pid.ts';
import { Signal } from '../process/signals.ts';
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
  isBoundToNode: true,
});

/** For a value that goes on to another thread. A tree is packed again in less time than it takes to seal it. */
export const toPassOn = (packed: Packed): unknown => (isList(packed) ? new Sealed(packed) : consume(packed));

/** For a message or a signal that will not be delivered. */
export function discardSealed(value: unknown): void {
  const content = value instanceof Signal ? value.detail : value;
  if (content instanceof Sealed) discard(content.packed);
}

/** 0 unless it is a tree whose only handles are pids. */
function packTreeOfPids(value: unknown): Packed {
  const block = value instanceof Signal ? 0 : packTree(value);
  for (let i = 0; block !== 0 && i < words[block + RECORD_COUNT]; i++) {
    if (objectOf(words[recordsOfTree(block) + i]) instanceof Pid) continue;
    discard(block);
    return 0;
  }
  return block;
}

/** Packs a copy that another node can be given. Throws an IsolationError. */
export function packForNode(value: unknown, action: string): Packed {
  if (value instanceof Sealed) return value.packed;
  const quick = typeof value === 'number' || value === undefined ? packMessage(value, action) : packTreeOfPids(value);
  if (quick !== 0 || value === undefined) return quick;
  return packList(
    withVet(obstacleToLeaving, () => flattenMessage(value, action)),
    allocateForMessage,
  );
}
