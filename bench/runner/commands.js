// A command is `{ file, args, env }`: what to start, and what to add to its environment.
import { spawnSync } from 'node:child_process';
import { buildPath, projectPath } from './paths.js';

const TIMEOUT_SECONDS = 120;

export const HEDDLE_CLI = projectPath('dist/cli.js');

export const nodeCommand = (...args) => ({ file: process.execPath, args });

/** With `threads` undefined, Heddle chooses. */
export const heddleCommand = (threads, ...args) =>
  nodeCommand(HEDDLE_CLI, 'run', ...(threads ? ['--threads', String(threads)] : []), ...args);

/** Gives the command's output and its wall time, start-up included. Throws if it fails. */
export function execute({ file, args, env }) {
  const start = performance.now();
  const child = spawnSync(file, args, {
    cwd: buildPath(), // Where crash dumps do no harm.
    env: { ...process.env, ...env },
    encoding: 'utf8',
    timeout: TIMEOUT_SECONDS * 1000,
    killSignal: 'SIGKILL',
  });
  const ms = performance.now() - start;
  if (child.error?.code === 'ETIMEDOUT') throw new Error(`no end after ${TIMEOUT_SECONDS} s`);
  if (child.error) throw child.error;
  if (child.status !== 0) throw new Error(`exit ${child.status ?? child.signal}\n${child.stderr || child.stdout}`);
  return { ms, result: child.stdout.trim() };
}

/** For a program that measures itself and prints JSON. */
export const executeForReport = (command) => JSON.parse(execute(command).result);
