// The campaign's names: a global pool whose servers move about, and write all the time to a file for each key.
// The file is outside the cluster, so it also sees a server that nobody can reach.
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Exited, go, sleep, whereis } from 'heddle';
import { serverPool } from 'heddle/otp';
import { moveAnywhere } from './wanderers.ts';

const KEYS = ['x', 'y'];
const LONG = 3_600_000;

export function createOwner(file: string, token: number) {
  let count = 0;
  const write = () => appendFileSync(file, `${token} ${++count}\n`);
  write();
  go(async () => {
    for (;;) {
      await sleep(10);
      write();
    }
  });
  return { token: () => token };
}

/**
 * Gives the faults in the file, and the number of owners. A process that ran in two places would repeat its count.
 * A pause may fall between an owner's look at the clock and its write, so one line of each may come late.
 */
export function audit(file: string) {
  const [counts, late, faults] = [new Map(), new Set(), []];
  let latest = 0;
  for (const line of readFileSync(file, 'utf8').split('\n').slice(0, -1)) {
    const [token, count] = line.split(' ').map(Number);
    if (count !== (counts.get(token) ?? 0) + 1) faults.push(`"${line}" is out of turn`);
    if (token < latest && late.has(token)) faults.push(`"${line}" comes after the owner ${latest}`);
    if (token < latest) late.add(token);
    counts.set(token, count);
    latest = Math.max(latest, token);
  }
  return { faults, owners: counts.size };
}

export async function owners(cluster) {
  const folder = process.env.CAMPAIGN_FOLDER;
  const options = { name: 'owners', global: true, maxRestarts: 1000 };
  const pool = await serverPool((key, token) => createOwner(join(folder, key), token), options);
  const answers = KEYS.map(() => 0);
  async function keepCalling(key, index) {
    for (let latest = 0; ; await sleep(20)) {
      try {
        const token = await pool.get(key).withTimeout(LONG).call.token();
        if (token < latest) console.log(`VIOLATION: the owner ${token} of ${key} has answered after ${latest}`);
        latest = token;
        answers[index]++;
      } catch (error) {
        if (!(error instanceof Exited && error.reason === 'noconnection')) console.log(`VIOLATION: ${error.stack}`);
      }
    }
  }
  async function keepMoving(key) {
    for (; ; await sleep(300)) {
      const pid = await whereis(`owners/${key}`, { timeout: LONG });
      if (pid) await moveAnywhere(cluster, pid);
    }
  }
  KEYS.forEach(keepCalling);
  KEYS.forEach(keepMoving);
  return async () => {
    const before = [...answers];
    while (answers.some((count, index) => count === before[index])) await sleep(5);
    // One node is enough to read the files.
    const audits = cluster.node.name === 'a' ? KEYS.map((key) => audit(join(folder, key))) : [];
    for (const fault of audits.flatMap(({ faults }) => faults)) console.log(`VIOLATION: ${fault}`);
    return { owners: Math.max(0, ...audits.map((each) => each.owners)) };
  };
}
