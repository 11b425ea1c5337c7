// What the tests of moves and of the cluster's names share.
import { Question, sleep } from 'heddle';

/** The operating system's id of the node that calls it. */
export const where = () => process.pid;

/** Answers each question with where it is, and returns the first message that is none. */
export async function answerWhere(me) {
  for await (const mail of me) {
    if (!(mail instanceof Question)) return mail;
    mail.reply(where());
  }
}

export async function until(isSo) {
  while (!(await isSo())) await sleep(5);
}

/** Counts, for each sender, the numbers from 1. Any gap, repeat or reordering is kept as a fault. */
export class Tally {
  last = new Map();
  faults = [];

  note(sender, number) {
    const expected = (this.last.get(sender) ?? 0) + 1;
    if (number !== expected && this.faults.length < 10) this.faults.push(`${sender}: ${number} for ${expected}`);
    this.last.set(sender, number);
    return number;
  }

  report() {
    return { last: Object.fromEntries(this.last), faults: this.faults };
  }

  where() {
    return where();
  }
}
