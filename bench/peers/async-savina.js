// The Savina workloads in plain async/await on one thread: each actor is an async function with a mailbox.
import { go, Mailbox } from './async-primitives.js';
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

/** Starts `count` actors, and gives their mailboxes, each with the promise of its actor's `result`. */
const spawnAll = (count, body) =>
  times(count, (id) => {
    const mailbox = new Mailbox();
    mailbox.result = go(() => body(mailbox, id));
    return mailbox;
  });

const sumOfResults = async (actors) => total(await Promise.all(actors.map(({ result }) => result)));

async function banking(n) {
  const teller = new Mailbox();
  const accounts = spawnAll(ACCOUNTS, async (account, id) => {
    for (let balance = 0; ; ) {
      const message = await account.receive();
      if (message === 'close') return balance * id;
      const { target, amount, reply } = message;
      if (reply) {
        balance += amount;
        reply();
      } else {
        balance -= amount;
        await new Promise((reply) => target.send({ target: null, amount, reply }));
        teller.send('done');
      }
    }
  });
  for (let i = 0, seed = 1; i < n; i++, seed = nextRandom(seed)) {
    const { source, target, amount } = transferOf(seed);
    accounts[source].send({ target: accounts[target], amount, reply: null });
  }
  for (let i = 0; i < n; i++) await teller.receive();
  for (const account of accounts) account.send('close');
  return sumOfResults(accounts);
}

async function philosophers(n) {
  const arbitrator = new Mailbox();
  const seats = spawnAll(PHILOSOPHERS, async (philosopher, seat) => {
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
  const taken = times(PHILOSOPHERS, () => false);
  for (let seated = PHILOSOPHERS; seated > 0; ) {
    const { kind, seat } = await arbitrator.receive();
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

async function big(n) {
  const sink = new Mailbox();
  const actors = spawnAll(BIG_ACTORS, async (actor, id) => {
    let left = share(n, BIG_ACTORS, id);
    let seed = id;
    const pingNext = () => {
      seed = nextRandom(seed);
      if (left-- > 0) actors[seed % BIG_ACTORS].send({ kind: 'ping', from: id });
      else sink.send('done');
    };
    pingNext();
    for (let sum = 0; ; ) {
      const { kind, from } = await actor.receive();
      if (kind === 'ping') actors[from].send({ kind: 'pong', from: id });
      else if (kind === 'pong') {
        sum += from;
        pingNext();
      } else return sum;
    }
  });
  for (let i = 0; i < BIG_ACTORS; i++) await sink.receive();
  for (const actor of actors) actor.send({ kind: 'stop', from: 0 });
  return sumOfResults(actors);
}

async function chameneos(n) {
  const mall = new Mailbox();
  const creatures = spawnAll(CHAMENEOS, async (creature, id) => {
    for (let colour = id % 3, meetings = 0; ; meetings++) {
      mall.send({ visitor: creature, colour });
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
    const first = await mall.receive();
    first.visitor.send(await mall.receive());
  }
  for (let i = 0; i < CHAMENEOS; i++) (await mall.receive()).visitor.send('closed');
  return sumOfResults(creatures);
}

function flood(sinkCount, n) {
  const sinks = spawnAll(sinkCount, async (sink) => {
    for (let sum = 0; ; ) {
      const message = await sink.receive();
      if (message === 'total') return sum;
      sum += message.amount;
    }
  });
  for (let i = 0; i < n; i++) sinks[i % sinkCount].send({ amount: i });
  for (const sink of sinks) sink.send('total');
  return sumOfResults(sinks);
}

async function boundedBuffer(n) {
  const manager = new Mailbox();
  const producers = spawnAll(PRODUCERS, async (inbox, producer) => {
    for (let value = producer; value < n; value += PRODUCERS) {
      manager.send({ kind: 'item', producer, value });
      await inbox.receive();
    }
  });
  const consumers = spawnAll(PRODUCERS, async (inbox, consumer) => {
    for (let sum = 0; ; ) {
      manager.send({ kind: 'free', consumer });
      const value = await inbox.receive();
      if (value === 'stop') return sum;
      sum += value;
    }
  });
  const [buffer, free, paused] = [[], [], []];
  for (let delivered = 0; delivered < n; ) {
    const message = await manager.receive();
    if (message.kind === 'free') free.push(message.consumer);
    else {
      buffer.push(message.value);
      paused.push(message.producer);
    }
    if (buffer.length > 0 && free.length > 0) {
      consumers[free.shift()].send(buffer.shift());
      delivered++;
    }
    if (paused.length > 0 && buffer.length < BUFFER_SIZE) producers[paused.shift()].send('more');
  }
  for (const consumer of consumers) consumer.send('stop');
  return sumOfResults(consumers);
}

async function sortedList(n) {
  const [server] = spawnAll(1, async (requests) => {
    for (const list = new SortedList(); ; ) {
      const request = await requests.receive();
      if (request === 'stop') return list.checksum();
      request.reply(request.adds ? list.add(request.value) : list.contains(request.value));
    }
  });
  const call = (adds, value) => new Promise((reply) => server.send({ adds, value, reply }));
  const clients = spawnAll(LIST_CLIENTS, async (_client, id) => {
    let found = 0;
    for (let i = 0, value = id; i < share(n, LIST_CLIENTS, id); i++) {
      if (i % 10 === 0) {
        value = nextRandom(value);
        await call(true, value);
      } else if (await call(false, value)) found++;
    }
    return found;
  });
  const found = await sumOfResults(clients);
  server.send('stop');
  return found + (await server.result);
}

async function nQueens(size) {
  const master = new Mailbox();
  const workers = spawnAll(QUEEN_WORKERS, async (worker) => {
    for (let board = await worker.receive(); board !== 'stop'; board = await worker.receive()) {
      const rows = board.length;
      if (rows < QUEEN_THRESHOLD)
        for (let column = 0; column < size; column++) if (isSafe(board, rows, column)) master.send([...board, column]);
      master.send(rows < QUEEN_THRESHOLD ? 0 : countSolutions(board, rows, size));
    }
  });
  let solutions = 0;
  workers[0].send([]);
  for (let given = 1, done = 0; done < given; ) {
    const message = await master.receive();
    if (typeof message === 'number') {
      solutions += message;
      done++;
    } else workers[given++ % QUEEN_WORKERS].send(message);
  }
  for (const worker of workers) worker.send('stop');
  return solutions;
}

const trapezoid = async (n) =>
  Math.round((await sumOfResults(spawnAll(TRAPEZOID_WORKERS, (_me, worker) => areaOf(worker, n)))) * 1e6);

function shortestPaths(nodes) {
  const side = nodes / BLOCKS;
  const blocks = spawnAll(BLOCKS * BLOCKS, async (me, id) => {
    const [row, column] = [Math.floor(id / BLOCKS), id % BLOCKS];
    const block = new Block(row, column, side);
    const arrived = { row: new Array(nodes), column: new Array(nodes) };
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
      while (!arrived.row[node] || !arrived.column[node]) {
        const edge = await me.receive();
        arrived[edge.kind][edge.node] = edge.distances;
      }
      block.relax(arrived.column[node], arrived.row[node]);
    }
    return block.total();
  });
  return sumOfResults(blocks);
}

await runPeer({
  banking,
  philosophers,
  big,
  chameneos,
  counting: (n) => flood(1, n),
  throughput: (n) => flood(SINKS, n),
  'bounded-buffer': boundedBuffer,
  'sorted-list': sortedList,
  queens: nQueens,
  trapezoid,
  'shortest-paths': shortestPaths,
});
