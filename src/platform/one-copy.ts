// A thread has one runtime. The loader leads every import of Heddle to its own copy, so this is for those that it
// does not see.
const FIRST_COPY = Symbol.for('heddle.copy');
const first = (globalThis as { [FIRST_COPY]?: string })[FIRST_COPY];
const own = new URL('../', import.meta.url).href;

if (first !== undefined)
  throw new Error(
    `Two copies of Heddle cannot run in one program: ${first} and ${own}. Run it with the loader of one of them, and have the package that brings the other compiled, or make Heddle its peer dependency.`,
  );
Object.defineProperty(globalThis, FIRST_COPY, { value: own });
