// The campaign's moves: a sender and its receiver, which both go from node to node while they talk.
import { Down, Exited, Question, sleep, spawn, TimedOut } from 'heddle';

const BATCHES = 12;

async function receive(me) {
  const sender = await me.receive({ match: (mail) => !(mail instanceof Question) });
  me.monitor(sender);
  const ballast = new Array(2000).fill('ballast');
  let next = 0;
  for await (const mail of me) {
    if (mail instanceof Down) break;
    if (mail instanceof Question) mail.reply(next);
    else if (mail !== next++) sender.send(`${mail} for ${next - 1}`);
  }
  return ballast.length;
}

/** Returns whether all has arrived. A gap is a fault unless word of a lost connection has come first. */
async function send(me, receiver) {
  me.monitor(receiver);
  receiver.send(me.pid);
  for (let sent = 0; sent < BATCHES * 10; await sleep(3)) {
    for (const end = sent + 10; sent < end; sent++) receiver.send(sent);
    let count = sent;
    try {
      count = await receiver.ask('count');
    } catch (error) {
      if (error instanceof Exited) return false;
      throw error;
    }
    const mail = me.tryReceive()?.value;
    if (mail instanceof Down) return false;
    if (mail !== undefined || count !== sent) console.log(`VIOLATION: in a move, ${mail ?? `${count} of ${sent}`}`);
  }
  return true;
}

/** Returns whether the process has moved. */
export async function moveAnywhere(cluster, pid) {
  const to = { name: 'abc'[Math.floor(Math.random() * 3)] };
  try {
    await cluster.move(pid, to, { timeout: 1000 });
    return true;
  } catch (error) {
    const isExpected =
      error instanceof Exited || error instanceof TimedOut || /cut off|lost the name/.test(error.message);
    if (!isExpected) console.log(`VIOLATION: ${error.stack}`);
    return false;
  }
}

export function wanderers(cluster) {
  const counts = { moves: 0, failedMoves: 0, wholeTalks: 0 };
  async function wander(pid) {
    let hasEnded = false;
    const outcome = pid
      .join()
      .catch((error) => void (error.reason === 'noconnection' || console.log(`VIOLATION: ${error.stack}`)))
      .finally(() => {
        hasEnded = true;
      });
    for (; !hasEnded; await sleep(20)) counts[(await moveAnywhere(cluster, pid)) ? 'moves' : 'failedMoves']++;
    return outcome;
  }
  async function keepTalking() {
    for (;;) {
      const receiver = spawn((me) => receive(me));
      const sender = spawn((me) => send(me, receiver));
      // Its monitor must exist before anything can be lost.
      await receiver.ask('count');
      const [isWhole] = await Promise.all([wander(sender), wander(receiver)]);
      if (isWhole) counts.wholeTalks++;
    }
  }
  keepTalking();
  return async () => {
    for (const before = counts.wholeTalks; counts.wholeTalks === before; ) await sleep(5);
    return counts;
  };
}
