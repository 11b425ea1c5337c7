// A message that is written out in the call that sends it belongs to nobody else, so it is its own copy.
//
// The compiler knows only the method's name. It tests the literal's values, and asks here for the function to call.
import { stamp } from '../code/stamp.ts';
import { Pid, sendUnshared } from '../process/pid.ts';
import { ask, Question, replyUnshared } from '../process/questions.ts';
import { waiting } from '../scheduler/fibers.ts';
import { Channel, send } from '../sync/channel.ts';

const { send: sendOfPid, ask: askOfPid } = Pid.prototype;
const { send: sendOfChannel } = Channel.prototype;
const { reply } = Question.prototype;

const askUnshared = waiting('ask', (pid: Pid, message, timeout) => ask(pid, message, timeout, true));
const sendOnChannel = waiting('send', (channel: Channel, value) => send(channel, value, true));
// See `plain-functions.ts`.
for (const plain of [sendUnshared, replyUnshared]) stamp(plain, { twin: undefined }, undefined);

/** What does the same as the method, but for the copy. V8 folds these tests, as it would not a lookup. */
export function withoutCopy(method: unknown): unknown {
  if (method === sendOfPid) return sendUnshared;
  if (method === sendOfChannel) return sendOnChannel;
  if (method === askOfPid) return askUnshared;
  return method === reply ? replyUnshared : method;
}
