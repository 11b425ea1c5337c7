// Files that grow in one direction. Each takes a count and gives the source.
const times = (count, write, separator = '\n') => Array.from({ length: count }, (_, i) => write(i)).join(separator);
const inFunction = (body) => `export async function main(f, x) {\n${body}\n}`;

export const SHAPES = {
  'a chain of functions': (n) =>
    `${times(n, (i) => `export function f${i}(x) { return f${i + 1}(x) + 1; }`)} function f${n}() {}`,
  'functions inside one function': (n) =>
    inFunction(times(n, (i) => `function f${i}() { return f${(i + 1) % n}(x); }`)),
  'calls in a row': (n) => inFunction(times(n, (i) => `x = f(x, ${i});`)),
  'variables that all stay live': (n) =>
    inFunction(`${times(n, (i) => `const v${i} = f(${i});`)} return [${times(n, (i) => `v${i}`, ',')}];`),
  'calls in one literal': (n) => inFunction(`return [${times(n, (i) => `f(${i})`, ',')}];`),
  'loops in a row': (n) => inFunction(times(n, (i) => `for (const v of x) f(v, ${i});`)),
  'cases of a switch': (n) => inFunction(`switch (x) {${times(n, (i) => `case ${i}: x = await f(${i}); break;`)}}`),
  'closures over one variable': (n) => inFunction(times(n, (i) => `x += ${i}; f(() => x);`)),
  'members of a class': (n) =>
    `export class A {${times(n, (i) => `#p${i} = ${i}; [k${i}]() {} m${i}(f) { return f(this.#p${i}); }`)}}`,
  'reads of one table': (n) =>
    `const table = {${times(n, (i) => `k${i}: [${i}]`, ',')}};${inFunction(times(n, (i) => `f(table.k${i}[0], table[x][0]);`))}`,
  'assignments at the top level': (n) =>
    `{${times(n, (i) => `v${i} = 1;`)}}${times(n, (i) => `export let v${i}; f(() => v${i});`)}`,
};
