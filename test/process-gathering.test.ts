// Processes that do little but talk end up on one thread, however long they have computed on different ones.
import assert from 'node:assert/strict';
import { currentThread, Question, sleep, spawn } from 'heddle';
import { moveOff, testCleanly } from './support/processes.ts';

const WAYS = {
  asks: (partner) => partner.ask('where?'),
  // In bursts, because a process with a long mailbox does not move.
  async 'only sends to'(partner) {
    for (let i = 0; i < 200; i++) partner.send('news');
    await sleep(1);
  },
};

for (const way of Object.keys(WAYS)) {
  testCleanly(`a process comes together with one that it ${way}`, async () => {
    const partnerThread = new Int32Array(new SharedArrayBuffer(4));
    const partner = spawn(async (me) => {
      for await (const message of me) {
        Atomics.store(partnerThread, 0, currentThread());
        if (message instanceof Question) message.reply();
      }
    });
    await partner.ask('where?');
    const haveMet = await spawn(async () => {
      moveOff(Atomics.load(partnerThread, 0));
      for (let round = 0; round < 10_000; round++) {
        await WAYS[way](partner);
        if (currentThread() === Atomics.load(partnerThread, 0)) return true;
      }
      return false;
    }).join();
    partner.kill();
    assert.ok(haveMet);
  });
}
