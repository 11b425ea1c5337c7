// A *node* is one Heddle runtime: a main thread, its workers and their region of shared memory.
// Two nodes talk through a transport, which their main threads own.

/** Carries frames whole and in order, with no gap, until it closes. */
export interface Transport {
  /** Call it once, before all else. */
  open(receiver: Receiver): void;
  /** The frame is good only during the call, which does nothing once the transport has closed. */
  send(frame: Uint8Array): void;
  /** Frames that are on their way here may still arrive, before `onClose`. */
  close(): void;
  /** Whether waiting for frames keeps this node running. At first it does. */
  keepAlive(isWanted: boolean): void;
}

export interface Receiver {
  onFrame(frame: Uint8Array): void;
  /** The last call. */
  onClose(cause: Error): void;
}
