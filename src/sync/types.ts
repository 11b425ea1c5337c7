// The public types of channels and `select`.

export interface Receiver<T> extends AsyncIterable<T> {
  /** Throws ChannelClosed once the channel is closed and drained; `for await` just ends. */
  recv(): Promise<T>;
  tryRecv(): { value: T } | undefined;
  readonly length: number;
  readonly capacity: number;
}

export interface Sender<T> {
  send(value: T): Promise<void>;
  /** False when it is full or closed. */
  trySend(value: T): boolean;
  readonly closed: boolean;
  /** A send as a case of `select`. */
  offer(value: T): Offer;
  close(): void;
}

export interface Channel<T> extends Receiver<T>, Sender<T> {}

export interface Offer {
  readonly offered: unknown;
}

export type Cases = Record<string, Receiver<unknown> | Offer | undefined>;

export type Chosen<C extends Cases> = {
  [K in keyof C]: NonNullable<C[K]> extends Receiver<infer T>
    ? { case: K; closed: false; value: T } | { case: K; closed: true; value: undefined }
    : { case: K; closed: false; value: undefined };
}[keyof C];
