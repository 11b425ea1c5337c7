// The program's arguments: the milliseconds to spend on each figure, and a pattern for the operations' names.
const [budget, pattern = ''] = process.argv.slice(2);

/** The best of rounds that grow until the budget is spent. The first may start a thread, and the next warm the code up. */
async function costOf(call, run) {
  let best = Number.POSITIVE_INFINITY;
  for (let n = 100, spent = 0, round = 0; spent < budget || round < 3; round++) {
    const start = performance.now();
    await call(run, n);
    const ms = performance.now() - start;
    best = Math.min(best, ms / n);
    if (round > 0) spent += ms;
    if (ms < budget / 16) n *= 3;
  }
  return 1e6 * best;
}

/** Prints JSON: for each operation and each caller, the nanoseconds that one call takes. */
export async function timeAll(operations, callers) {
  const figures = {};
  for (const [name, run] of operations.filter(([name]) => name.match(pattern))) {
    figures[name] = {};
    for (const [caller, call] of Object.entries(callers)) figures[name][caller] = await costOf(call, run);
  }
  console.log(JSON.stringify(figures));
}
