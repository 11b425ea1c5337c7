import type { Channel } from 'heddle';

export interface Message {
  from: string;
  text: string;
}

/** A member's messages that have not been sent yet. The room closes it to send the member away. */
export type Outbox = Channel<Message>;

export class Room {
  readonly #members = new Set<Outbox>();

  join(outbox: Outbox): void {
    this.#members.add(outbox);
  }

  leave(outbox: Outbox): void {
    this.#members.delete(outbox);
  }

  /** A member who reads too slowly is sent away, so that nobody waits for them. */
  say(message: Message): void {
    for (const outbox of this.#members) {
      if (outbox.trySend(message)) continue;
      this.#members.delete(outbox);
      outbox.close();
    }
  }

  /** After a crash too: the members join the next server when they connect again. */
  onStop(): void {
    for (const outbox of this.#members) outbox.close();
  }
}
