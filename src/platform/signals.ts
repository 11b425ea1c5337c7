/**
 * Calls `adjust` now, and a tick after a handler of one of the signals comes or goes. Not sooner, because a library that
 * sends a signal again first takes its own handler away, and expects to die of it.
 */
export function followHandlers(signals: readonly (string | symbol)[], adjust: () => void): void {
  adjust();
  const adjustSoon = (event: string | symbol): void => void (signals.includes(event) && process.nextTick(adjust));
  process.on('newListener', adjustSoon).on('removeListener', adjustSoon);
}
