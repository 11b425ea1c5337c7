// The public types of `heddle/net`. Times are in milliseconds.

export interface Listener extends AsyncDisposable {
  readonly port: number;
  /** Stops accepting, lets work in flight finish for up to `grace`, then kills it. */
  close(options?: { grace?: number }): Promise<void>;
}

export interface Connection extends AsyncIterable<Uint8Array>, AsyncDisposable {
  readonly remoteAddress: string | undefined;
  readonly remotePort: number | undefined;
  /** The next bytes, or nothing once the peer has ended its side. */
  read(): Promise<Uint8Array | undefined>;
  /** UTF-8, without the `\n` or `\r\n`. */
  lines(): AsyncIterable<string>;
  /** Returns when the system has taken all of the data. */
  write(data: Uint8Array | string): Promise<void>;
  /** Ends this side, after what has been written. The peer may go on sending. */
  closeWrite(): Promise<void>;
  /** Ends both sides, after what has been written. */
  close(): Promise<void>;
  /** Ends both sides at once, and drops what has not been sent. */
  destroy(): void;
}

export interface ServeOptions {
  /** With 0, the system chooses. */
  port: number;
  /** Default: every interface. */
  host?: string;
  /** For each process, from its start. Default: none. */
  timeout?: number;
  /** How long a cancelled process may clean up, and how long `close` waits. Default: 10 s. */
  grace?: number;
  /** How long a client may take over a line or a request's head, or leave its data unread. Default: 60 s. */
  patience?: number;
}

export interface ListenOptions extends ServeOptions {
  /** In bytes. Default: 1 MiB. */
  maxLine?: number;
}

export interface DialOptions {
  port: number;
  /** Default: `localhost`. */
  host?: string;
  /** In bytes. Default: 1 MiB. */
  maxLine?: number;
}
