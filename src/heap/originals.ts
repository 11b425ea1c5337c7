// Tells Node's own functions from replacements that were already in place when Heddle first looked: those of a
// preloaded tracer, or of a package that was imported before any task needed the module.
import { syncBuiltinESMExports } from 'node:module';
import { types } from 'node:util';

const { toString: sourceOf } = Function.prototype;
/** The modules that define nearly all listed built-ins. They are searched first. */
const LIKELY = /^(internal\/)?(assert|buffer|encoding|fs|path|url|util)\b/;

let nodeSources: string[] | undefined;

function readNodeSources(): string[] {
  const { noDeprecation } = process;
  Reflect.set(process, 'noDeprecation', true);
  // Undocumented: the text of Node's own modules, by name.
  const natives: Record<string, unknown> = Reflect.get(process, 'binding')('natives');
  Reflect.set(process, 'noDeprecation', noDeprecation);
  const names = Object.keys(natives).filter((name) => !name.startsWith('internal/deps/'));
  return [...names.filter((name) => LIKELY.test(name)), ...names.filter((name) => !LIKELY.test(name))]
    .map((name) => natives[name])
    .filter((text) => typeof text === 'string');
}

/** The runtime's own wrappers, which behave as Node's functions do. */
const standIns = new WeakSet<object>();

export type Wrapper = (original: () => unknown, self: unknown, args: unknown[]) => unknown;

/** Wraps functions of one of Node's modules, each only once. */
export function wrapExports(module: string, wrappers: Record<string, Wrapper>): void {
  const exports = process.getBuiltinModule(module) as Record<string, () => unknown>;
  const unwrapped = Object.entries(wrappers).filter(([key]) => !wrapped.has(`${module} ${key}`));
  for (const [key, apply] of unwrapped) {
    wrapped.add(`${module} ${key}`);
    const standIn = new Proxy(exports[key], { apply });
    standIns.add(standIn);
    Object.defineProperty(exports, key, { value: standIn });
  }
  if (unwrapped.length > 0) syncBuiltinESMExports();
}

const wrapped = new Set<string>();

export function isPartOfNode(target: object): boolean {
  if (standIns.has(target)) return true;
  if (types.isProxy(target)) return false;
  const source = sourceOf.call(target);
  if (!source.endsWith('{ [native code] }')) return isInNode(source);
  // A bound function looks native. Node makes a few, `path.format` among them.
  const bound = /^bound (.*)/s.exec(String(Reflect.get(target, 'name')));
  return !bound || isInNode(`FunctionPrototypeBind(${bound[1]},`);
}

function isInNode(source: string): boolean {
  // Node's permission model keeps its sources back, so there is no telling.
  if (process.permission !== undefined) return true;
  nodeSources ??= readNodeSources();
  return nodeSources.some((text) => text.includes(source));
}
