// Starts a process that another node has spawned. That node sends its terms, and then its flattened body.
import type { Code } from '../code/code.ts';
import { flattenMessage } from '../heap/copy.ts';
import type { Packed } from '../heap/pack.ts';
import type { Pid } from '../process/pid.ts';
import { laneFor, newBody, offerBody } from '../process/spawn.ts';
import { Context } from '../scheduler/context.ts';
import { defaultGroup } from '../scheduler/fair-group.ts';
import { observe } from '../scheduler/outcome.ts';
import { queuesFor } from '../scheduler/run-queues.ts';
import type { Task } from '../scheduler/task.ts';
import { Sealed } from './sealed.ts';
import type { RemotePid } from './stand-in.ts';

export interface Terms {
  /** The name of a cluster's node. A subprocess has none. */
  node: string | undefined;
  code: Code;
  isolated: boolean;
  priority: number;
  label: string | undefined;
  maxHeap: number | undefined;
  link: Pid | undefined;
}

export const TERMS = 'terms';
export const BODY = 'body';

/** Takes the packed value, and returns the body's task. A crash is the spawner's node's to report. */
export function startLaunched(pid: Pid, terms: Terms, launch: Packed, onFailure = (_error: unknown): void => {}): Task {
  const { code, isolated, priority, maxHeap, link } = terms;
  const lane = laneFor({ maxHeap });
  const body = newBody(code, lane, isolated);
  body.setContext(new Context(pid, queuesFor(priority, defaultGroup)));
  (link as RemotePid | undefined)?.standIn?.noteLink(pid, true);
  if (isolated) observe(body);
  else pid.join().catch(onFailure);
  offerBody(body, lane, undefined, flattenMessage(new Sealed(launch), 'start this process'));
  return body;
}
