// What a compiled module's plain form calls.

import { DEFINE_MODULE, type Position } from '../abi/image.ts';
import type { Code, Environment } from '../code/code.ts';
import { Module, provideToCompiledCode } from '../code/module.ts';
import { callbackOwner, eachWhileAlive, whileAlive } from '../process/async-callbacks.ts';
import { own } from '../process/resources.ts';
import { markRivals } from '../scheduler/fibers.ts';
import { exposeCurrentHeap } from '../scheduler/heaps.ts';
import {
  isPlainSpawn,
  launch,
  spawnHooks,
  spawnPlain,
  type TaskOptions,
  taskFor,
  taskForCode,
} from '../scheduler/spawn.ts';
import { intrinsics } from './intrinsics.ts';

provideToCompiledCode(intrinsics, {
  /** `detached` says that the program throws the handle away. */
  go(body: unknown, at: Position, detached: boolean, options?: TaskOptions) {
    spawnHooks.onSite?.(this, at);
    return launch(taskFor(body, options, detached));
  },
  goLiteral(code: Code, env: Environment, at: Position, detached: boolean, options?: TaskOptions) {
    if (options === undefined && isPlainSpawn(code, env)) return spawnPlain(code, env, detached);
    spawnHooks.onSite?.(this, at);
    return launch(taskForCode(code, env, options, detached));
  },
  expose: exposeCurrentHeap,
  rivals: markRivals,
  own,
  callbackOwner,
  whileAlive,
  eachWhileAlive,
  isArray: Array.isArray,
});

Object.defineProperty(globalThis, DEFINE_MODULE, {
  value: (...parts: ConstructorParameters<typeof Module>): Module => new Module(...parts),
});
