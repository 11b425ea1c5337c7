// `serve` and `listen`, on whichever thread calls them. The main thread does the work: see `ports.ts`.
import type { RequestListener, Server } from 'node:http';
import { compiledCodeOf } from '../code/code.ts';
import { confine } from '../heap/builtins.ts';
import { flattenBody } from '../heap/isolation.ts';
import { packList, packMessage } from '../heap/pack.ts';
import { checkWatched } from '../heap/patches.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { uniqueId } from '../platform/counts.ts';
import { settings, THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { currentContext } from '../scheduler/context.ts';
import { defineWaiting, waiting } from '../scheduler/fibers.ts';
import { checkOptions, DELAY_RULE } from '../scheduler/options.ts';
import { join } from '../scheduler/outcome.ts';
import { defineCleanUp, defineSequel } from '../scheduler/sequels.ts';
import { checkBody, spawnHooks } from '../scheduler/spawn.ts';
import type { Task } from '../scheduler/task.ts';
import * as defaults from './options.ts';
import { closePort, openPort } from './ports.ts';
import type * as api from './types.ts';

/** A copy is as good as the original. */
class Listener implements api.Listener {
  readonly port: number;
  readonly #id: number;
  declare close: api.Listener['close'];

  constructor(id: number, port: number) {
    this.#id = id;
    this.port = port;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  static {
    defineWaiting(Listener, 'close', (listener, options: { grace?: number } = {}) => {
      checkOptions(options, { grace: DELAY_RULE });
      return join(closePort(0, listener.#id, options.grace));
    });
    defineRuntimeShape(Listener, [], {
      seed: (listener) => [listener.#id, listener.port],
      create: (id: number, port: number) => new Listener(id, port),
      isBoundToNode: true,
    });
  }
}

const asListener = defineSequel((id: number, _b, port) => new Listener(id, port as number));
/** A caller that is cancelled would never learn of its port. */
const closingOnFailure = defineCleanUp((id: number, failure) => void (failure && closePort(0, id, 0)), false);

function open(isHttp: boolean, body: unknown, options: api.ListenOptions): unknown {
  checkBody(body, isHttp ? "serve's first argument" : "listen's first argument");
  defaults.checkAddressOptions(options, isHttp ? defaults.SERVE_OPTIONS : defaults.LISTEN_OPTIONS);
  if (settings.oneThread)
    throw new Error(
      `${isHttp ? 'serve' : 'listen'}() needs threads of its own, and this program runs on one, as under heddle/vitest or in a simulation. Test the handler by itself, or use \`node --import heddle/register --test\``,
    );
  spawnHooks.onFirstUse?.();
  if (THREAD === 0) checkWatched();
  const recipe = isHttp
    ? packMessage(body, 'serve with this function')
    : packList(flattenBody(body, compiledCodeOf(body)));
  const id = uniqueId();
  const terms: defaults.Terms = {
    id,
    isHttp,
    recipe,
    port: options.port,
    host: options.host,
    timeout: options.timeout,
    grace: options.grace ?? defaults.DEFAULT_GRACE,
    patience: options.patience ?? defaults.DEFAULT_PATIENCE,
    maxLine: options.maxLine ?? defaults.DEFAULT_MAX_LINE,
  };
  const opening = openPort(0, terms, (currentContext()?.process ?? null) as Pid | null);
  return asListener(
    closingOnFailure(id, (task) => join(task as Task), opening),
    id,
    undefined,
  );
}

/** HTTP on all cores, a process for each request. `create` runs once on each thread that serves. */
export const serve: (
  create: () => RequestListener | Server | Promise<RequestListener | Server>,
  options: api.ServeOptions,
) => Promise<api.Listener> = waiting('serve', (_self, create, options) => open(true, create, options));

/** TCP on all cores, a process for each connection. */
export const listen: (
  handle: (connection: api.Connection) => unknown,
  options: api.ListenOptions,
) => Promise<api.Listener> = waiting('listen', (_self, handle, options) => open(false, handle, options));

// What they capture is judged where its module ran.
confine(serve);
confine(listen);
