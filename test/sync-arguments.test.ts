import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as heddle from 'heddle';

// biome-ignore lint/suspicious/noExplicitAny: the arguments are wrong on purpose
const api: any = heddle;
const nothing = () => {};

const MISTAKES: [call: () => unknown, type: ErrorConstructor, message: RegExp][] = [
  [() => api.chan(-1), RangeError, /capacity.*-1/],
  [() => api.chan(1.5), RangeError, /capacity.*1\.5/],
  [() => api.chan('3'), TypeError, /capacity.*'3'/],
  [() => api.localChan(Number.NaN), RangeError, /capacity.*NaN/],
  [() => api.sleep(Number.NaN), RangeError, /sleep's delay.*NaN/],
  [() => api.sleep(), TypeError, /sleep's delay.*undefined/],
  [() => api.after('1s'), TypeError, /after's delay.*'1s'/],
  [() => api.ticker(0), RangeError, /period.*0/],
  [() => api.select(null), TypeError, /select takes an object.*null/],
  [() => api.select(api.chan()), TypeError, /names its cases/],
  [() => api.select({ reply: Promise.resolve() }), TypeError, /"reply".*pass the channel itself/s],
  [() => api.trySelect({ limit: 5 }), TypeError, /"limit".*5/],
  [() => new api.WaitGroup().add(0.5), RangeError, /WaitGroup.*0\.5/],
  [() => new api.Semaphore(), TypeError, /permits.*undefined/],
  [() => new api.Semaphore(1).acquire(-1), RangeError, /permits to acquire.*-1/],
  [() => new api.Semaphore(1).release('1'), TypeError, /permits to release.*'1'/],
  [() => new api.Semaphore(2 ** 31 - 1).release(), RangeError, /cannot hold more than/],
  [() => new api.Cond({}), TypeError, /Cond needs a Mutex/],
  [() => new api.Mutex().run(5), TypeError, /Mutex.run's body.*5/],
  [() => new api.Once().run(), TypeError, /Once.run's body.*undefined/],
  [() => api.taskLocal().run(1, 2), TypeError, /body.*2/],
  [() => api.go(Promise.resolve()), TypeError, /body must be a function.*Promise/],
  [() => api.go(nothing, 'name'), TypeError, /Options.*'name'/],
  [() => api.go(nothing, { nmae: 'x' }), TypeError, /"nmae".*name, /],
  [() => api.go(nothing, { name: 1 }), TypeError, /"name".*1/],
  [() => api.go(nothing, { signal: new AbortController() }), TypeError, /"signal".*AbortController/],
  [() => api.scope(), TypeError, /scope's body.*undefined/],
  [() => api.scope(nothing, { limit: 0 }), TypeError, /"limit".*0/],
  [() => api.scope(nothing, { timeout: Number.NaN }), TypeError, /"timeout".*NaN/],
];

for (const [call, type, message] of MISTAKES) {
  test(`a bad argument is named, in a task and outside: ${message.source.replaceAll('.*', ' … ')}`, async () => {
    const attempt = async () => await call();
    await assert.rejects(attempt, { name: type.name, message });
    await assert.rejects(heddle.go(attempt), { name: type.name, message });
  });
}

test('a refused go leaves no task behind', () => {
  assert.throws(() => api.go(nothing, { name: 1 }));
  assert.equal(heddle.stats().tasks, 0);
});
