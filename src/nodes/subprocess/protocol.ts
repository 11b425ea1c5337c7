// What a parent and its subprocess say to each other beside a peer's operations. All are about the subprocess's *root*:
// the process that it was started for, and ends with.
import type { Code } from '../../code/code.ts';
import type { Pid } from '../../process/pid.ts';

/** The parent's first two operations carry these terms, and then the flattened body. */
export interface Terms {
  code: Code;
  isolated: boolean;
  priority: number;
  label: string | undefined;
  maxHeap: number | undefined;
  link: Pid | undefined;
}

export const TERMS = 'terms';
export const BODY = 'body';
/** The subprocess's first operation, which gives its address for the root. */
export const HELLO = 'hello';
/** The subprocess would end now, were it a program. Its id is how many operations it has received. */
export const IDLE = 'idle';
/** From the parent. It only makes the subprocess say again that it is idle. */
export const PROBE = 'probe';
/** The root has registered the name that it was spawned with. */
export const REGISTERED = 'registered';
/** Its id is the code that `process.exit` was given. */
export const EXITING = 'exiting';
/** The subprocess cannot hold what it has been sent. It carries the error. */
export const FAULT = 'fault';
