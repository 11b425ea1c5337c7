// Where a variable, `this` or a kit is, as seen from one piece of generated code.
import { CELL_VALUE, PREFIX } from '../abi/image.ts';
import { contains, type Node, runnerOf } from './ast.ts';
import { cellName, codeName, ENV, INITIALISE, MODULE, quote, SELF } from './names.ts';
import { type Analysis, type Capture, kitName, safeKey, THIS_KEY, type Unit } from './units.ts';
import type { Variable } from './variables.ts';

/** A twin declares all its variables at its top, so each needs a name of its own. */
export class Locals {
  readonly names = new Set<string>([ENV, SELF]);
  readonly #byVariable = new Map<Variable, string>();
  readonly #reserved: Set<string>;

  constructor(reserved: Set<string>) {
    this.#reserved = reserved;
  }

  nameOf(variable: Variable): string {
    let name = this.#byVariable.get(variable);
    if (name === undefined) {
      const isTaken = this.names.has(variable.name) || this.#reserved.has(variable.name);
      name = isTaken ? `${variable.name}${PREFIX}${this.names.size}` : variable.name;
      this.#byVariable.set(variable, name);
      this.names.add(name);
      if (variable.cell) this.names.add(cellName(name));
    }
    return name;
  }
}

export class References {
  readonly analysis: Analysis;
  /** The unit being lifted out of the module, if one is. What it does not contain comes from its environment. */
  readonly root: Unit | undefined;
  /** Set in a twin. */
  readonly locals: Locals | undefined;
  /** The code may run before the module does. */
  hoisted = false;

  constructor(analysis: Analysis, root?: Unit, locals?: Locals) {
    this.analysis = analysis;
    this.root = root;
    this.locals = locals;
  }

  get module(): string {
    return this.hoisted ? `(${MODULE}??${INITIALISE}())` : MODULE;
  }

  code(unit: Unit): string {
    return this.root ? codeName(unit) : `${this.module}.codes[${unit.index}]`;
  }

  isOutside(node: Node): boolean {
    return this.root !== undefined && !contains(this.root.node, node);
  }

  isTwinLocal({ runner, kind }: Variable): boolean {
    return this.locals !== undefined && runner === this.root?.node && kind !== 'own-name' && kind !== 'class-name';
  }

  /** The variable's name in the code that declares it. */
  name(variable: Variable): string {
    return this.isTwinLocal(variable) ? (this.locals as Locals).nameOf(variable) : variable.name;
  }

  /** What an environment holds for the variable: its cell, or else its value. */
  holder(variable: Variable): string {
    if (this.#isCaptured(variable)) return `${ENV}.${safeKey(variable.name)}`;
    return variable.cell ? cellName(this.name(variable)) : this.name(variable);
  }

  /** An expression that reads or assigns the variable at the node. */
  use(variable: Variable, node: Node): string {
    if (variable.kind === 'class-name') {
      const owner = this.analysis.unitByNode.get(variable.scope) as Unit;
      return this.isOutside(owner.node) ? `${this.kit(owner)}.cls` : variable.name;
    }
    if (!variable.cell) return this.holder(variable);
    const fromIsland = this.isTwinLocal(variable) && runnerOf(node) !== variable.runner;
    if (variable.cell === 'once' && !fromIsland && !this.#isCaptured(variable)) return this.name(variable);
    const cell = this.holder(variable);
    if (!variable.checked) return `${cell}.${CELL_VALUE}`;
    return `(${this.module}.initialised(${cell},${quote(variable.name)}).${CELL_VALUE})`;
  }

  /** Assigns a variable that lives in a cell, and may not be initialised. */
  assignChecked(variable: Variable, value: string): string {
    const cell = this.holder(variable);
    return `${cell}.${CELL_VALUE}=${this.module}.assignable(${cell},${quote(variable.name)},${value})`;
  }

  this(owner: Node): string {
    if (owner.type === 'Program') return this.root ? '(void 0)' : 'this';
    if (this.isOutside(owner)) return `${ENV}.${THIS_KEY}`;
    return this.locals && owner === this.root?.node ? SELF : 'this';
  }

  kit(owner: Unit): string {
    return this.isOutside(owner.node) || owner === this.root ? `${ENV}.${kitName(owner)}` : kitName(owner);
  }

  /** A new environment for the unit. The runtime fills in the entry that points back to the closure or kit. */
  environment(unit: Unit): string {
    if (unit.captures.size === 0) return 'void 0';
    const entryFor = (capture: Capture): string => {
      if (isSelfCapture(unit, capture)) return 'void 0';
      if (capture.kind === 'variable') return this.holder(capture.variable);
      return capture.kind === 'kit' ? this.kit(capture.owner) : this.this(capture.owner);
    };
    return `{${Array.from(unit.captures, ([key, capture]) => `${key}:${entryFor(capture)}`)}}`;
  }

  #isCaptured({ scope, kind }: Variable): boolean {
    return this.isOutside(scope) || (kind === 'own-name' && scope === this.root?.node);
  }
}

function isSelfCapture(unit: Unit, capture: Capture): boolean {
  if (capture.kind === 'variable') return capture.variable.kind === 'own-name' && capture.variable.scope === unit.node;
  return capture.kind === 'kit' && capture.owner === unit;
}

export const selfKeyOf = (unit: Unit): string | undefined =>
  [...unit.captures].find(([, capture]) => isSelfCapture(unit, capture))?.[0];
