// A TypeScript project of any size. Each file has 60 lines of everyday code, and imports up to five others.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const FILES_PER_FOLDER = 25;
const CHILDREN = 4;

const pathOf = (n) => `area-${Math.floor(n / FILES_PER_FOLDER)}/orders-${n}`;

function moduleText(n, files) {
  const children = Array.from({ length: CHILDREN }, (_, i) => CHILDREN * n + i + 1).filter((child) => child < files);
  const specifier = (child) => [`../${pathOf(child)}.js`, `../${pathOf(child)}`, `@/${pathOf(child)}`][child % 3];
  return `import { type Line, round } from '@/shared';
${children.map((child) => `import { total as total${child} } from '${specifier(child)}';`).join('\n')}

export interface Order {
  id: number;
  state: 'open' | 'paid';
  lines: Line[];
}

const LIMIT = ${100 + n};

export class Orders {
  readonly #byId = new Map<number, Order>();

  constructor(private readonly rate: number) {}

  add(order: Order): this {
    if (this.#byId.size >= LIMIT) throw new RangeError(\`No room for order \${order.id}\`);
    this.#byId.set(order.id, order);
    return this;
  }

  open(): Order[] {
    return [...this.#byId.values()].filter((order) => order.state === 'open');
  }

  price({ lines }: Order): number {
    let sum = 0;
    for (const { price, count = 1 } of lines) sum += price * count;
    return round(sum * this.rate);
  }
}

export async function settle(orders: Orders, charge: (amount: number) => Promise<boolean>): Promise<number> {
  let failures = 0;
  for (const order of orders.open()) {
    try {
      if (await charge(orders.price(order))) order.state = 'paid';
    } catch {
      failures++;
    }
  }
  return failures;
}

export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): Record<string, T[]> {
  const groups: Record<string, T[]> = {};
  for (const item of items) (groups[keyOf(item)] ??= []).push(item);
  return groups;
}

export function total(): number {
  const order: Order = { id: ${n}, state: 'open', lines: [{ price: ${n} }] };
  return ${['new Orders(1).add(order).price(order)', ...children.map((child) => `total${child}()`)].join(' + ')};
}
`;
}

/** Gives the file to run, and what it prints. */
export function generateProject(folder, files) {
  const contents = {
    'package.json': '{ "type": "module" }',
    'tsconfig.json': '{ "compilerOptions": { "target": "es2022", "paths": { "@/*": ["./src/*"] } } }',
    'src/shared/index.ts': 'export type Line = { price: number; count?: number };\nexport const { round } = Math;',
    'src/main.ts': `import { total } from './${pathOf(0)}';\nconsole.log(String(total()));`,
  };
  for (let n = 0; n < files; n++) contents[`src/${pathOf(n)}.ts`] = moduleText(n, files);
  rmSync(folder, { recursive: true, force: true });
  for (const [name, text] of Object.entries(contents)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return { entry: join(folder, 'src/main.ts'), expected: String((files * (files - 1)) / 2) };
}
