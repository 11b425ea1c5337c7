// Assembles a module's twin script: its twins, and a factory for each function and class.
import type { Intrinsic } from '../abi/calls.ts';
import { PREFIX } from '../abi/image.ts';
import { isClass } from './ast.ts';
import { printBlankClass } from './classes.ts';
import {
  COMPUTED_KEYS,
  codeName,
  ENV,
  factoryName,
  intrinsic,
  MODULE,
  PARENT_CLASS,
  resumeName,
  SLOTS,
  twinName,
  USE_STRICT,
} from './names.ts';
import { Printer } from './printer.ts';
import { References } from './references.ts';
import { isSloppy } from './sloppy.ts';
import { mark } from './source-map.ts';
import type { CallSites } from './twin/call-sites.ts';
import type { Twin } from './twin/index.ts';
import type { Analysis, Unit } from './units.ts';

const INTRINSICS = new RegExp(`(?<=${intrinsic('' as Intrinsic).replace('$', '\\$')})\\w+`, 'g');

export function assembleScript(analysis: Analysis, sites: CallSites, twins: Map<Unit, Twin>): string {
  const declarations: string[] = [];
  const entries = analysis.units.map((unit) => {
    const twin = twins.get(unit);
    const factory = unit.owner ? '' : `\nconst ${factoryName(unit)}=${factoryOf(unit, analysis, sites)};`;
    const text = (twin?.text ?? '') + factory;
    const entry = `[${unit.owner ? '' : factoryName(unit)},${twin ? [twinName(unit), resumeName(unit)] : ''}]`;
    // The script is as strict as its file.
    const isStricter = analysis.parsed.isSloppy && !isSloppy(unit.node, analysis.parsed);
    declarations.push(
      `const ${codeName(unit)}=${MODULE}.codes[${unit.index}];`,
      isStricter ? `const ${entry}=(()=>{${USE_STRICT}${text}return${entry}})();` : text,
    );
    return entry;
  });
  const body = declarations.join('\n');
  const used = [...new Set(body.match(INTRINSICS))] as Intrinsic[];
  // Constants, not parameters, so that V8 folds them into the code that it optimises.
  const header = `const [${MODULE},${SLOTS},{${used.map((name) => `${name}:${intrinsic(name)}`)}}]=${PREFIX}given;`;
  return `((...${PREFIX}given)=>{${header}\n${body}\nreturn[${entries}]})`;
}

function factoryOf(unit: Unit, analysis: Analysis, sites: CallSites): string {
  const printer = new Printer(new References(analysis, unit), sites);
  const start = mark(unit.node.start);
  if (!isClass(unit.node)) return `(${ENV})=>${start}${printer.closure(unit, ENV)}`;
  return `(${ENV},${PARENT_CLASS},${COMPUTED_KEYS})=>${start}${printBlankClass(printer, unit)}`;
}
