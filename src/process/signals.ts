// What processes send each other beside messages, and the messages that the runtime makes of it.
import type { ExitReason } from '../errors.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { envelope } from '../heap/tree-codec.ts';
import type { Pid } from './pid.ts';
import type * as api from './types.ts';

const KINDS = [
  'link',
  'unlink',
  'monitor',
  'demonitor',
  /** `detail` is the reason, and the id that of the monitor. */
  'down',
  /** From `exit()`, and from a link that has ended. */
  'exit',
  'linked-exit',
  /** `detail` is the reason, if that is not `killed`. */
  'kill',
  /** From its `signal` option. */
  'cancel',
  /** A task of the process has failed, and nobody awaits it. */
  'fail',
  /** The thread `id` has begun, or ceased, to have tasks of the process. */
  'attach',
  'detach',
  /** `detail` ends with the process. */
  'own',
  /** A question from the thread `from`. */
  'ask',
  /** `detail` is a step of a move to another node. */
  'move',
  /** It has a name in the cluster, for the term `id` of its node's lease. */
  'fence',
] as const;
export type SignalKind = (typeof KINDS)[number];

/** It travels in the same queue as messages, so neither overtakes the other. */
export class Signal {
  kind: SignalKind;
  from: Pid | number;
  id: number;
  detail: unknown;

  constructor(kind: SignalKind, from: Pid | number, id: number, detail: unknown) {
    this.kind = kind;
    this.from = from;
    this.id = id;
    this.detail = detail;
  }
}

/** What a process that traps exits receives in place of an exit signal. */
export class Exit {
  readonly from: api.Pid;
  readonly reason: ExitReason;
  /** It says that `from` has ended. Otherwise `from` called `exit()`. */
  readonly linked: boolean;

  /** @internal */
  constructor(from: Pid, reason: ExitReason, linked: boolean) {
    this.from = from as unknown as api.Pid;
    this.reason = reason;
    this.linked = linked;
  }
}

/** What a monitor's owner receives when the process has ended. */
export class Down {
  readonly from: api.Pid;
  readonly reason: ExitReason;
  readonly monitor: api.Monitor;

  /** @internal */
  constructor(from: Pid, reason: ExitReason, monitor: api.Monitor) {
    this.from = from as unknown as api.Pid;
    this.reason = reason;
    this.monitor = monitor;
  }
}

defineRuntimeShape(Signal, ['kind', 'from', 'id', 'detail']);
defineRuntimeShape(Exit, ['from', 'reason', 'linked']);
defineRuntimeShape(Down, ['from', 'reason', 'monitor']);

envelope.type = Signal;
envelope.write = ({ kind, from, id, detail }: Signal, writer) => {
  writer.value(KINDS.indexOf(kind));
  writer.value(from);
  writer.value(id);
  writer.value(detail);
};
envelope.read = (reader) =>
  new Signal(KINDS[reader.value() as number], reader.value() as Pid, reader.value() as number, reader.value());
