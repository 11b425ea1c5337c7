// The observer's *probe*: what it needs on each of the program's threads. It is the entry point of a chunk of its own.
import { join } from 'node:path';
import { inspect } from 'node:util';
import { countSites } from '../../diagnostics/explain.ts';
import { PROGRAM } from '../../heap/shared-buffers.ts';
import { allocateZeroed } from '../../platform/allocator.ts';
import { load, wait } from '../../platform/atomics.ts';
import { now } from '../../platform/clock.ts';
import { writeWhole } from '../../platform/output.ts';
import { words } from '../../platform/region.ts';
import { settings } from '../../platform/settings.ts';
import { ownSystemId } from '../../platform/system-threads.ts';
import { mainPid } from '../../process/main-process.ts';
import { type Process, processHooks } from '../../process/process.ts';
import { crashListeners } from '../../process/reports.ts';
import { processorHooks } from '../../scheduler/processor.ts';
import { simulation } from '../../scheduler/state.ts';
import { systemIdOf } from '../../threads/layout.ts';
import { startMonitor } from '../../threads/watch.ts';
import { startWorker } from '../../threads/workers.ts';
import { BLOCK_WORDS, type Commission, IS_FOLLOWED, type Notice, noticesOf, type Opening } from '../protocol.ts';
import { bookkeeper } from './bookkeeper.ts';
import { walkToProcess } from './detail.ts';
import { meter } from './meter.ts';
import { shortened } from './rows.ts';
import { walkResidents, walkSupervisors } from './supervisors.ts';
import { walkTable } from './table.ts';
import { answerWalks } from './walks.ts';

const LONGEST_CRASH = 8000;
/** In milliseconds: the most that an exit waits for an open page to be told. */
const FAREWELL_TIME = 1000;
const { timeOrigin } = performance;

/** A channel that stayed open would be sent the other threads' notices. */
function tell(notice: Notice): void {
  const channel = noticesOf(PROGRAM);
  channel.postMessage(notice);
  channel.close();
}

function tellOfCrash(label: string | undefined, error: unknown, thread: number): void {
  if (simulation.current !== null) return;
  // A crash that is joined would otherwise run no more of the program's code.
  const text = inspect(error, { customInspect: false }).slice(0, LONGEST_CRASH);
  tell({ crash: { time: timeOrigin + now(), thread, name: label && shortened(label), text } });
}

export function startProbe(): void {
  processHooks.bookkeeper = bookkeeper;
  processorHooks.meter = meter;
  crashListeners.push(tellOfCrash);
  countSites((site, isOwn) => isOwn || tell({ site }));
  answerWalks({ table: walkTable, process: walkToProcess, supervisors: walkSupervisors, residents: walkResidents });
}

function sayFarewell(): void {
  if (!load(settings.observer + IS_FOLLOWED)) return;
  tell({ exitCode: Number(process.exitCode ?? 0) });
  wait(settings.observer + IS_FOLLOWED, 1, FAREWELL_TIME);
}

/** For the main thread, before the program runs. The observer's thread does not keep the program alive. */
export async function startObserver(port: number): Promise<Opening> {
  settings.observer = allocateZeroed(BLOCK_WORDS);
  words[systemIdOf(0)] = ownSystemId();
  bookkeeper.open(mainPid().resident as Process);
  startProbe();
  const { argv, pid, versions } = process;
  const script = argv[1] ?? 'node';
  const program = { script, folder: join(process.cwd(), '/'), pid, node: versions.node, startTime: timeOrigin };
  const server = startWorker('./observer.js', 0, { name: 'heddle observer' });
  server.postMessage({ port, program } satisfies Commission);
  startMonitor();
  process.on('exit', sayFarewell);
  server.ref();
  const opening = await new Promise<Opening>((resolve) => {
    server.once('message', resolve);
    // A later failure must not end the program.
    server.on('error', (error) => {
      writeWhole(2, `heddle: the observer has failed\n${inspect(error)}\n`);
      resolve({ error: error.message });
    });
  });
  server.unref();
  return opening;
}
