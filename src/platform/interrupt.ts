// The monitor can run the runtime's code in the middle of a stuck thread's. That may be a regular expression, and to run
// another inside it can crash Node. So what a rescue reaches uses none while this is set.
export const interrupt = { isActive: false };

const WIDE = /[\u0100-\uffff]/;

/** Whether the text may need two bytes for a character. */
export const mayBeWide = (text: string): boolean => interrupt.isActive || WIDE.test(text);

const postponed: (() => void)[] = [];

/** Runs the action now, or else when the stuck code has ended. */
export function outsideInterrupt(action: () => void): void {
  if (!interrupt.isActive) return action();
  if (postponed.push(action) === 1) queueMicrotask(runPostponed);
}

function runPostponed(): void {
  for (const action of postponed.splice(0)) action();
}
