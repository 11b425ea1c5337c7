// A trace's file. It is whole JSON after every write, so that a program may be killed at any time.
import { ftruncateSync, writeSync } from 'node:fs';
import { FILE_END, fileStart } from './layout.ts';

const CHUNK = 2 ** 16;

export class TraceFile {
  readonly #descriptor: number;
  /** The bytes that are final. After them comes an ending, which the next write replaces. */
  #length = Buffer.byteLength(fileStart());
  #ending = FILE_END;
  /** With the ending, which may be padded. */
  #size = this.#length + FILE_END.length;
  #pending = '';

  constructor(descriptor: number) {
    this.#descriptor = descriptor;
  }

  add(event: string): void {
    this.#pending += event;
    if (this.#pending.length > CHUNK) this.#write();
  }

  /** Writes all that has been added. The `provisional` events stay only until the next flush. */
  flush(provisional: string): void {
    if (this.#pending === '' && this.#ending === provisional + FILE_END) return;
    this.#ending = provisional + FILE_END;
    this.#write();
  }

  /** After a write has failed, as on a full disk. This takes no new space. */
  cutBack(): void {
    writeSync(this.#descriptor, FILE_END, this.#length);
    ftruncateSync(this.#descriptor, this.#length + FILE_END.length);
  }

  #write(): void {
    const text = Buffer.from(this.#pending + this.#ending);
    const lacking = this.#size - this.#length - text.length;
    const data = lacking > 0 ? Buffer.concat([text, Buffer.alloc(lacking, ' ')]) : text;
    for (let done = 0; done < data.length; )
      done += writeSync(this.#descriptor, data, done, data.length - done, this.#length + done);
    this.#size = this.#length + data.length;
    this.#length += text.length - Buffer.byteLength(this.#ending);
    this.#pending = '';
  }
}
