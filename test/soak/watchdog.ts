// Ends the run when something hangs. It has a thread of its own, because the main thread may be the one.
import { Worker } from 'node:worker_threads';
import { stats } from 'heddle';

const GUARD = `
  const { parentPort, workerData: patience } = require('node:worker_threads');
  function fail(text) {
    require('node:fs').writeSync(2, 'soak: ' + text + '\\n');
    process.kill(process.pid, 'SIGKILL');
  }
  const silence = setTimeout(fail, patience, 'the main thread hangs');
  parentPort.on('message', (complaint) => (complaint ? fail(complaint) : silence.refresh()));`;

/** Returns a function that runs a step, which must end within `patience` milliseconds. */
export function startWatchdog(patience: number) {
  const guard = new Worker(GUARD, { eval: true, execArgv: [], workerData: patience });
  const steps = new Set<{ name: string; start: number }>();
  guard.unref();
  // It keeps the program alive, so that a wait that nothing can end is a hang too.
  const timer = setInterval(() => {
    const late = [...steps].filter(({ start }) => performance.now() - start > patience).map(({ name }) => name);
    const { latency, latencyByPriority, ...counts } = stats();
    guard.postMessage(late.length > 0 && `${late.join(' and ')} hangs: ${JSON.stringify(counts)}`);
  }, 1000);
  return async <T>(name: string, run: () => Promise<T>): Promise<T> => {
    const step = { name, start: performance.now() };
    steps.add(step);
    timer.ref();
    try {
      return await run();
    } catch (cause) {
      throw new Error(`${name} has failed`, { cause });
    } finally {
      steps.delete(step);
      if (steps.size === 0) timer.unref();
    }
  };
}
