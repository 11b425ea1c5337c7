// A server beside a bad neighbour. The server spawns it, so that it starts on the same thread.
import { type Pid, self, sleep, spawn } from 'heddle';
import { startServer } from 'heddle/otp';
import { runPeer } from './harness.js';
import { blockInExec, hoardAndCrash, STUCK_FOR, stickInRegex, timeCalls } from './hogs.js';
import { now } from './kernels.js';

type Figures = Record<string, unknown>;

const server = await startServer(() => ({
  echo: (value: number) => value,
  start: (neighbour: () => unknown) => spawn(() => neighbour()),
}));

const beside = (neighbour: () => unknown) => async (ms: number, figures: Figures) => {
  let started: Promise<Pid> | undefined;
  const startNeighbour = () => {
    started = server.call.start(neighbour);
    started.then((pid) => pid.join()).catch(() => {});
  };
  await timeCalls({ call: () => server.call.echo(1), sleep, startNeighbour }, ms, figures);
  (await started)?.kill();
  return ms;
};

await runPeer({
  'hog-regex': beside(stickInRegex),
  'hog-exec': beside(blockInExec),
  'hog-memory': beside(hoardAndCrash),

  async 'hog-kill'(kills: number, figures: Figures) {
    const me = self();
    const killMs: number[] = [];
    while (killMs.length < kills) {
      const stuck = await server.call.start(stickInRegex);
      me.monitor(stuck);
      await sleep(STUCK_FOR);
      const start = now();
      stuck.kill();
      await me.receive();
      killMs.push(now() - start);
    }
    figures.killMs = killMs;
    return kills;
  },
});
