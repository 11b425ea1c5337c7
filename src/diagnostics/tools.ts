// Shows twins to debuggers and coverage tools. A program that has neither pays nothing.
import { createRequire } from 'node:module';
import { linkHooks, type Module, modules } from '../code/module.ts';
import { withoutFields } from '../code/stamp.ts';
import { mayUseInspector } from '../platform/permissions.ts';
import { reserve, words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { sourceOf } from './messages.ts';

/** Only the main thread can tell. */
const IS_INSPECTED = reserve(1);

export function noticeInspector(): void {
  if (THREAD === 0 && mayUseInspector() && process.getBuiltinModule('node:inspector').url()) words[IS_INSPECTED] = 1;
}

function scriptFor({ url, image, isOwn }: Module): string {
  noticeInspector();
  if (words[IS_INSPECTED] === 0 || isOwn) return image.script;
  const map = {
    version: 3,
    sources: [url],
    sourcesContent: [sourceOf(url)],
    names: [],
    mappings: image.scriptMappings,
  };
  return `${withoutFields(image.script)}\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(JSON.stringify(map)).toString('base64')}`;
}

export function mapTwinsForDebuggers(): void {
  linkHooks.scriptFor = scriptFor;
}

/** Set under NODE_V8_COVERAGE. It reports what this thread has run since the last call. */
export const coverage: { write?: () => void } = {};

export function serveTools(): void {
  mapTwinsForDebuggers();
  const folder = process.env.NODE_V8_COVERAGE;
  if (!folder || !mayUseInspector()) return;
  coverage.write = createRequire(import.meta.url)('./coverage.js').startCoverage(folder, modules, linkHooks.nameFor);
  const emit = process.emit as (...args: unknown[]) => boolean;
  // After the program's own listeners, which are code to be covered too.
  process.emit = function (this: unknown, ...args: unknown[]) {
    try {
      return emit.apply(this, args);
    } finally {
      if (args[0] === 'exit') coverage.write?.();
    }
  } as typeof process.emit;
}
