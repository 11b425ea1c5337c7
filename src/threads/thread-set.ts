// A set of threads in shared memory, so that to find one of them takes no look at each. A thread writes only its own bit.
// One that dies stays a member until the next with its number leaves, so a member is only a candidate.
import { add, load } from '../platform/atomics.ts';
import { reserve, words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';

const OWN_BIT = 1 << THREAD;

export class ThreadSet {
  private readonly address = reserve(MAX_THREADS / 32);
  private readonly ownWord = this.address + (THREAD >> 5);
  /** Of this thread. */
  isMember = (words[this.ownWord] & OWN_BIT) !== 0;

  /** For this thread. */
  setMember(isMember: boolean): void {
    if (isMember !== this.isMember) add(this.ownWord, isMember ? OWN_BIT : -OWN_BIT);
    this.isMember = isMember;
  }

  /** The highest member below the number, or -1. */
  below(limit: number): number {
    for (let thread = limit - 1; thread >= 0; thread = (thread & ~31) - 1) {
      const bits = load(this.address + (thread >> 5)) << (31 - (thread & 31));
      if (bits !== 0) return thread - Math.clz32(bits);
    }
    return -1;
  }
}
