// Says where a task has kept the event loop waiting for a second: rule 6 of the contract.
import { writeWhole } from '../platform/output.ts';
import { processorHooks } from '../scheduler/processor.ts';
import { callersOfParked } from '../scheduler/stack.ts';
import { describeCaller } from './places.ts';

const LONG_HOLD_MS = 1000;

export function watchStalls(): void {
  const reported = new WeakSet<object>();
  processorHooks.onLongHold = (task, ms) => {
    const source = task.code ?? task;
    if (ms < LONG_HOLD_MS || reported.has(source)) return;
    reported.add(source);
    const stack = callersOfParked(task).map(describeCaller).join('');
    writeWhole(
      2,
      `heddle: a task has kept the event loop waiting for a second, because it shares data with it and has not reached an await. Run with --explain to see which data.${stack}\n`,
    );
  };
}
