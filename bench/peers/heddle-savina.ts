// The Savina workloads as a user of Heddle would write them: each actor is a process.
import { isolate, type Pid, Question, type Self, spawn } from 'heddle';
import { startServer } from 'heddle/otp';
import { runPeer, times, total } from './harness.js';
import { share } from './kernels.js';
import {
  ACCOUNTS,
  areaOf,
  BIG_ACTORS,
  BLOCKS,
  Block,
  BUFFER_SIZE,
  CHAMENEOS,
  complement,
  countSolutions,
  isSafe,
  LIST_CLIENTS,
  nextRandom,
  PHILOSOPHERS,
  PRODUCERS,
  QUEEN_THRESHOLD,
  QUEEN_WORKERS,
  SINKS,
  SortedList,
  TRAPEZOID_WORKERS,
  transferOf,
} from './savina-kernels.js';

/** Starts `count` processes. */
function spawnAll<M>(count: number, body: (me: Self<M>, id: number) => Promise<number>): Pid<M, number>[] {
  return times(count, (id: number) => spawn((me: Self<M>) => body(me, id)));
}

async function sumOfResults(pids: Pid<never, number>[]) {
  let sum = 0;
  for (const pid of pids) sum += await pid.join();
  return sum;
}

type ToAccount = { target: Pid<ToAccount>; amount: number } | Question<number> | 'close';

async function banking(me: Self<'done'>, n: number) {
  const teller = me.pid;
  const accounts = spawnAll<ToAccount>(ACCOUNTS, async (account, id) => {
    let balance = 0;
    for await (const message of account) {
      if (message === 'close') break;
      if (message instanceof Question) {
        balance += message.message;
        message.reply();
      } else {
        balance -= message.amount;
        await message.target.ask(message.amount);
        teller.send('done');
      }
    }
    return balance * id;
  });
  for (let i = 0, seed = 1; i < n; i++, seed = nextRandom(seed)) {
    const { source, target, amount } = transferOf(seed);
    accounts[source].send({ target: accounts[target], amount });
  }
  for (let i = 0; i < n; i++) await me.receive();
  for (const account of accounts) account.send('close');
  return sumOfResults(accounts);
}

type ToArbitrator = { kind: 'hungry' | 'done' | 'leave'; seat: number };

async function philosophers(me: Self<ToArbitrator>, n: number) {
  const arbitrator = me.pid;
  const seats = spawnAll<boolean>(PHILOSOPHERS, async (philosopher, seat) => {
    let meals = 0;
    while (meals < share(n, PHILOSOPHERS, seat)) {
      arbitrator.send({ kind: 'hungry', seat });
      if (!(await philosopher.receive())) continue;
      meals++;
      arbitrator.send({ kind: 'done', seat });
    }
    arbitrator.send({ kind: 'leave', seat });
    return meals;
  });
  const taken: boolean[] = times(PHILOSOPHERS, () => false);
  for (let seated = PHILOSOPHERS; seated > 0; ) {
    const { kind, seat } = await me.receive();
    const right = (seat + 1) % PHILOSOPHERS;
    if (kind === 'hungry') {
      const mayEat = !taken[seat] && !taken[right];
      if (mayEat) taken[seat] = taken[right] = true;
      seats[seat].send(mayEat);
    } else if (kind === 'done') taken[seat] = taken[right] = false;
    else seated--;
  }
  return sumOfResults(seats);
}

type ToBig = { kind: 'start'; actors: Pid<ToBig>[] } | { kind: 'ping' | 'pong'; from: number } | { kind: 'stop' };

async function big(me: Self<'done'>, n: number) {
  const sink = me.pid;
  const everyone = spawnAll<ToBig>(BIG_ACTORS, async (actor, id) => {
    const { actors } = await actor.receive({ match: (message) => message.kind === 'start' });
    let left = share(n, BIG_ACTORS, id);
    let seed = id;
    let sum = 0;
    const pingNext = () => {
      seed = nextRandom(seed);
      if (left-- > 0) actors[seed % BIG_ACTORS].send({ kind: 'ping', from: id });
      else sink.send('done');
    };
    pingNext();
    for await (const message of actor) {
      if (message.kind === 'ping') actors[message.from].send({ kind: 'pong', from: id });
      else if (message.kind === 'pong') {
        sum += message.from;
        pingNext();
      } else break;
    }
    return sum;
  });
  for (const actor of everyone) actor.send({ kind: 'start', actors: everyone });
  for (let i = 0; i < BIG_ACTORS; i++) await me.receive();
  for (const actor of everyone) actor.send({ kind: 'stop' });
  return sumOfResults(everyone);
}

type Visit = { visitor: Pid<ToChameneo>; colour: number };
type ToChameneo = Visit | number | 'closed';

async function chameneos(me: Self<Visit>, n: number) {
  const mall = me.pid;
  const creatures = spawnAll<ToChameneo>(CHAMENEOS, async (creature, id) => {
    for (let colour = id % 3, meetings = 0; ; meetings++) {
      mall.send({ visitor: creature.pid, colour });
      const message = await creature.receive();
      if (message === 'closed') return meetings;
      if (typeof message === 'number') colour = message;
      else {
        colour = complement(colour, message.colour);
        message.visitor.send(colour);
      }
    }
  });
  for (let i = 0; i < n; i++) {
    const first = await me.receive();
    first.visitor.send(await me.receive());
  }
  for (let i = 0; i < CHAMENEOS; i++) (await me.receive()).visitor.send('closed');
  return sumOfResults(creatures);
}

/** Deals `n` messages out to the sinks, with nothing to hold the sender back. */
function flood(sinkCount: number, n: number) {
  const sinks = spawnAll<{ amount: number } | 'total'>(sinkCount, async (sink) => {
    let sum = 0;
    for await (const message of sink) {
      if (message === 'total') break;
      sum += message.amount;
    }
    return sum;
  });
  for (let i = 0; i < n; i++) sinks[i % sinkCount].send({ amount: i });
  for (const sink of sinks) sink.send('total');
  return sumOfResults(sinks);
}

type Item = { kind: 'item'; producer: number; value: number };
type ToManager = Item | { kind: 'free'; consumer: number };

async function boundedBuffer(me: Self<ToManager>, n: number) {
  const manager = me.pid;
  const producers = spawnAll<'more'>(PRODUCERS, async (inbox, producer) => {
    for (let value = producer; value < n; value += PRODUCERS) {
      manager.send({ kind: 'item', producer, value });
      await inbox.receive();
    }
    return 0;
  });
  const consumers = spawnAll<number | 'stop'>(PRODUCERS, async (inbox, consumer) => {
    for (let sum = 0; ; ) {
      manager.send({ kind: 'free', consumer });
      const value = await inbox.receive();
      if (value === 'stop') return sum;
      sum += value;
    }
  });
  const buffer: number[] = [];
  const free: number[] = [];
  const paused: number[] = [];
  for (let delivered = 0; delivered < n; ) {
    const message = await me.receive();
    if (message.kind === 'free') free.push(message.consumer);
    else {
      buffer.push(message.value);
      paused.push(message.producer);
    }
    if (buffer.length > 0 && free.length > 0) {
      consumers[free.shift() as number].send(buffer.shift() as number);
      delivered++;
    }
    if (paused.length > 0 && buffer.length < BUFFER_SIZE) producers[paused.shift() as number].send('more');
  }
  for (const consumer of consumers) consumer.send('stop');
  return sumOfResults(consumers);
}

async function sortedList(_me: Self<never>, n: number) {
  const list = await startServer(() => new SortedList());
  const clients = spawnAll(LIST_CLIENTS, async (_client, id) => {
    let found = 0;
    for (let i = 0, value = id; i < share(n, LIST_CLIENTS, id); i++) {
      if (i % 10 === 0) {
        value = nextRandom(value);
        await list.call.add(value);
      } else if (await list.call.contains(value)) found++;
    }
    return found;
  });
  const result = (await sumOfResults(clients)) + (await list.call.checksum());
  await list.stop();
  return result;
}

/** A number says that a board is done with, and how many solutions the worker itself found. */
async function nQueens(me: Self<number[] | number>, size: number) {
  const master = me.pid;
  const workers = spawnAll<number[] | 'stop'>(QUEEN_WORKERS, async (worker) => {
    for await (const board of worker) {
      if (board === 'stop') break;
      const rows = board.length;
      if (rows < QUEEN_THRESHOLD)
        for (let column = 0; column < size; column++) if (isSafe(board, rows, column)) master.send([...board, column]);
      master.send(rows < QUEEN_THRESHOLD ? 0 : countSolutions(board, rows, size));
    }
    return 0;
  });
  let solutions = 0;
  workers[0].send([]);
  for (let given = 1, done = 0; done < given; ) {
    const message = await me.receive();
    if (typeof message === 'number') {
      solutions += message;
      done++;
    } else workers[given++ % QUEEN_WORKERS].send(message);
  }
  for (const worker of workers) worker.send('stop');
  return solutions;
}

async function trapezoid(_me: Self<never>, n: number) {
  const areas = await Promise.all(times(TRAPEZOID_WORKERS, (worker: number) => isolate(() => areaOf(worker, n))));
  return Math.round(total(areas) * 1e6);
}

type Edge = { kind: 'row' | 'column'; node: number; distances: Int32Array };
type ToBlock = Edge | { kind: 'start'; blocks: Pid<ToBlock>[] };

function shortestPaths(_me: Self<never>, nodes: number) {
  const side = nodes / BLOCKS;
  const grid = spawnAll<ToBlock>(BLOCKS * BLOCKS, async (me, id) => {
    const { blocks } = await me.receive({ match: (message) => message.kind === 'start' });
    const [row, column] = [Math.floor(id / BLOCKS), id % BLOCKS];
    const block = new Block(row, column, side);
    const take = (kind: Edge['kind'], node: number) =>
      me.receive({ match: (message): message is Edge => message.kind === kind && message.node === node });
    for (let node = 0; node < nodes; node++) {
      const owner = Math.floor(node / side);
      if (row === owner) {
        const distances = block.row(node % side);
        for (let i = 0; i < BLOCKS; i++) blocks[i * BLOCKS + column].send({ kind: 'row', node, distances });
      }
      if (column === owner) {
        const distances = block.column(node % side);
        for (let j = 0; j < BLOCKS; j++) blocks[row * BLOCKS + j].send({ kind: 'column', node, distances });
      }
      block.relax((await take('column', node)).distances, (await take('row', node)).distances);
    }
    return block.total();
  });
  for (const block of grid) block.send({ kind: 'start', blocks: grid });
  return sumOfResults(grid);
}

/** Each run gets a fresh process, so no heap or mailbox carries over. */
function inProcess<M>(workload: (me: Self<M>, size: number) => Promise<number>) {
  return (size: number) => spawn((me: Self<M>) => workload(me, size)).join();
}

await runPeer({
  banking: inProcess(banking),
  philosophers: inProcess(philosophers),
  big: inProcess(big),
  chameneos: inProcess(chameneos),
  counting: inProcess((_me, n) => flood(1, n)),
  throughput: inProcess((_me, n) => flood(SINKS, n)),
  'bounded-buffer': inProcess(boundedBuffer),
  'sorted-list': inProcess(sortedList),
  queens: inProcess(nQueens),
  trapezoid: inProcess(trapezoid),
  'shortest-paths': inProcess(shortestPaths),
});
