// Effect's fibers and queues on its default scheduler.
import { Deferred, Effect, Fiber, Latch, Queue, Semaphore } from 'effect';
import { CLIENTS, residentBytes, runPeer, times, total } from './harness.js';
import { fanoutTask, fibSequential, now, SPINNERS, share, spin } from './kernels.js';

const fn = Effect.fnUntraced;
const forkAll = (n, task) => Effect.all(times(n, (i) => Effect.forkChild(task(i))));
const runAll = (n, task) => Effect.flatMap(forkAll(n, task), Fiber.joinAll);
const rendezvous = Queue.bounded(0);

// Starts task(i) for i in 0..n-1, detached like a goroutine (no parent bookkeeping).
function start(n, task) {
  let i = 0;
  return Effect.whileLoop({ while: () => i < n, body: () => Effect.forkDetach(task(i++)), step() {} });
}

function waitGroup(count) {
  const latch = Latch.makeUnsafe(false);
  const doneUnsafe = () => {
    if (--count === 0) latch.openUnsafe();
  };
  return { doneUnsafe, done: Effect.sync(doneUnsafe), wait: latch.await };
}

const produce = fn(function* (queue, first, n) {
  for (let i = first; i < n; i += 4) yield* Queue.offer(queue, i);
});

const skynetTask = (parent, first, size) => (size === 1 ? Queue.offer(parent, first) : skynetNode(parent, first, size));

const skynetNode = fn(function* (parent, first, size) {
  const children = yield* Queue.bounded(10);
  const step = size / 10;
  for (let i = 0; i < 10; i++) yield* Effect.forkDetach(skynetTask(children, first + i * step, step));
  let sum = 0;
  for (let i = 0; i < 10; i++) sum += yield* Queue.take(children);
  yield* Queue.offer(parent, sum);
});

const fib = fn(function* (n) {
  if (n <= 20) return fibSequential(n);
  const left = yield* Effect.forkChild(fib(n - 1));
  const right = yield* fib(n - 2);
  return (yield* Fiber.join(left)) + right;
});

const serveCounter = fn(function* (requests) {
  const next = Queue.take(requests);
  let count = 0;
  for (;;) {
    const { op, amount, answer } = yield* next;
    if (op === 'add') count += amount;
    yield* Deferred.succeed(answer, count);
  }
});

const callCounter = (requests, op, amount, note) =>
  Effect.suspend(() => {
    const answer = Deferred.makeUnsafe();
    return Queue.offer(requests, { op, amount, note, answer }).pipe(Effect.andThen(Deferred.await(answer)));
  });

await runPeer(
  {
    spawn: fn(function* (n) {
      const group = waitGroup(n);
      yield* start(n, () => group.done);
      yield* group.wait;
      return n;
    }),

    skynet: fn(function* (n) {
      const root = yield* Queue.bounded(1);
      yield* Effect.forkDetach(skynetTask(root, 0, n));
      return yield* Queue.take(root);
    }),

    pingpong: fn(function* (n) {
      const ping = yield* rendezvous;
      const pong = yield* rendezvous;
      yield* Effect.forkChild(
        Effect.gen(function* () {
          for (let i = 0; i < n; i++) yield* Queue.offer(pong, (yield* Queue.take(ping)) + 1);
        }),
      );
      let value = 0;
      for (let i = 0; i < n; i++) {
        yield* Queue.offer(ping, value + 1);
        value = yield* Queue.take(pong);
      }
      return value;
    }),

    ring: fn(function* (n) {
      const links = yield* Effect.all(times(503, () => rendezvous));
      const winner = yield* Deferred.make();
      yield* forkAll(
        503,
        fn(function* (i) {
          const take = Queue.take(links[i]);
          const output = links[(i + 1) % 503];
          for (let token = yield* take; token !== 0; token = yield* take) yield* Queue.offer(output, token - 1);
          yield* Deferred.succeed(winner, i + 1);
        }),
      );
      yield* Queue.offer(links[0], n);
      return yield* Deferred.await(winner); // returning interrupts the other 502
    }),

    mpmc: fn(function* (n) {
      const queue = yield* Queue.bounded(128);
      const take = Queue.take(queue);
      const consumers = yield* forkAll(
        4,
        fn(function* () {
          let sum = 0;
          for (let value = yield* take; value !== -1; value = yield* take) sum += value;
          return sum;
        }),
      );
      yield* runAll(4, (producer) => produce(queue, producer, n));
      yield* Queue.offerAll(queue, [-1, -1, -1, -1]);
      return total(yield* Fiber.joinAll(consumers));
    }),

    // Queue has no select; racing the takes is the nearest thing. The race favours
    // its first entrant, so the order rotates.
    select: fn(function* (n) {
      const queues = yield* Effect.all(times(4, () => rendezvous));
      yield* forkAll(4, (producer) => produce(queues[producer], producer, n));
      const races = times(4, (first) => Effect.raceAll(times(4, (i) => Queue.take(queues[(first + i) % 4]))));
      let sum = 0;
      for (let i = 0; i < n; i++) sum += yield* races[i % 4];
      return sum;
    }),

    call: fn(function* (n) {
      const requests = yield* Queue.bounded(CLIENTS);
      yield* Effect.forkChild(serveCounter(requests));
      const deposit = callCounter(requests, 'add', 1, 'deposit');
      yield* runAll(
        CLIENTS,
        fn(function* (client) {
          for (let i = client; i < n; i += CLIENTS) yield* deposit;
        }),
      );
      return yield* callCounter(requests, 'get', 0, '');
    }),

    idle: fn(function* (n, figures) {
      const rss = Effect.promise(residentBytes);
      const before = yield* rss;
      const gate = yield* rendezvous;
      const parked = waitGroup(n);
      const group = waitGroup(n);
      const task = parked.done.pipe(
        Effect.andThen(Queue.take(gate)),
        Effect.catch(() => group.done),
      );
      yield* start(n, () => task);
      yield* parked.wait;
      yield* Effect.yieldNow; // the last task signals just before it parks
      figures.bytesPerTask = ((yield* rss) - before) / n;
      yield* Queue.end(gate); // fails every take with Done
      yield* group.wait;
      return n;
    }),

    timers: fn(function* (n) {
      const group = waitGroup(n);
      const tasks = times(100, (i) => Effect.andThen(Effect.sleep(i + 1), group.done));
      yield* start(n, (i) => tasks[i % 100]);
      yield* group.wait;
      return n;
    }),

    mutex: fn(function* (n) {
      const mutex = yield* Semaphore.make(1);
      let count = 0;
      const increment = mutex.withPermit(Effect.sync(() => count++));
      yield* runAll(
        100,
        fn(function* (worker) {
          for (let i = share(n, 100, worker); i > 0; i--) yield* increment;
        }),
      );
      return count;
    }),

    fib: (n) => fib(n),

    fanout: fn(function* (n) {
      const group = waitGroup(n);
      let sum = 0;
      yield* start(n, (i) =>
        Effect.sync(() => {
          sum = (sum + fanoutTask(i)) | 0;
          group.doneUnsafe();
        }),
      );
      yield* group.wait;
      return sum >>> 0;
    }),

    // A spinner is a plain loop in Effect.sync: Effect can yield only between effects.
    latency: fn(function* (ms, figures) {
      const deadline = now() + ms;
      const probe = yield* Effect.forkChild(
        Effect.gen(function* () {
          const lateUs = [];
          do {
            const asleepAt = now();
            yield* Effect.sleep(1);
            lateUs.push((now() - asleepAt - 1) * 1000);
          } while (now() < deadline);
          return lateUs;
        }),
        { startImmediately: true },
      );
      figures.spinnersRan = total(yield* runAll(SPINNERS, () => Effect.sync(() => spin(deadline))));
      figures.lateUs = yield* Fiber.join(probe);
      return ms;
    }),
  },
  Effect.runPromise,
);
