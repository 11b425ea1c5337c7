// What a parent and its subprocess say to each other beside a peer's operations. All are about the subprocess's *root*:
// the process that it was started for, and ends with.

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
