// Starts a process on another node, from the spawner's thread. All that can be refused is refused here.
import { createRequire } from 'node:module';
import { type Code, compiledCodeOf } from '../code/code.ts';
import { withVet } from '../heap/flatten.ts';
import { flattenBody } from '../heap/isolation.ts';
import { isolationError } from '../heap/obstacle.ts';
import { type Packed, pack, packList, unpack } from '../heap/pack.ts';
import { retain } from '../heap/records.ts';
import { THREAD } from '../platform/settings.ts';
import { nodeHooks } from '../process/spawn.ts';
import { Context, currentContext } from '../scheduler/context.ts';
import { handOver } from '../scheduler/outcome.ts';
import { queuesFrom } from '../scheduler/spawn.ts';
import { BODY, FREE, Task } from '../scheduler/task.ts';
import type { Terms } from './launch.ts';
import { ownNodeName } from './lease.ts';
import { obstacleToLeaving } from './reach.ts';
import { defineLetterTo, RemotePid } from './stand-in.ts';
import type { Child } from './subprocess/child.ts';

/** Set on the main thread when it first joins a cluster. It takes the packed values. */
export const clusterHooks = {} as { launch(pid: RemotePid, terms: Packed, body: Packed): void };

const loadNodes = (): { Child: typeof Child } => createRequire(import.meta.url)('./nodes.js');

const askToStart = defineLetterTo((pid, terms, body) =>
  (unpack(terms) as Terms).node === undefined
    ? new (loadNodes().Child)(pid, terms, body)
    : clusterHooks.launch(pid, terms, body),
);

nodeHooks.start = (body, options, setup, isolated) => {
  const node = typeof options.on === 'object' ? options.on.name : undefined;
  if (node !== undefined && ownNodeName() === undefined)
    throw new Error(`Cannot start a process on the node "${node}": this program has joined no cluster`);
  if (node !== undefined && node === ownNodeName()) return undefined;
  for (const option of ['mailbox', 'group'] as const)
    if (options[option] !== undefined)
      throw new TypeError(`A process on ${node ? 'another node' : 'a subprocess'} takes no "${option}" option`);
  const list = withVet(obstacleToLeaving, () => flattenBody(body, setup));
  const code = compiledCodeOf(body) as Code;
  const obstacle = obstacleToLeaving(code);
  if (obstacle) throw isolationError(`Cannot start this process: ${obstacle}`);

  const queues = queuesFrom(currentContext(), options);
  const { label, maxHeap, link } = setup;
  const terms: Terms = { node, code, isolated, priority: queues.priority, label, maxHeap, link };
  const packed = [pack(terms), packList(list)] as const;
  const pid = new RemotePid(THREAD, undefined);
  // Before the main thread can end the stand-in, which breaks the link.
  const isLinked = link?.signal('link', pid);
  askToStart(0, retain(pid.toRecord()), ...packed);
  if (isLinked === false) pid.signal('linked-exit', link as RemotePid, 0, 'noproc');

  // It never runs. It is only the handle that `isolate` gives.
  const task = new Task(code, undefined, FREE | BODY);
  task.setContext(new Context(pid, queues));
  // Later, because a listener may run under the pid's lock.
  if (isolated) pid.whenEnded(() => queueMicrotask(() => handOver(task, pid.outcome())));
  return task;
};
