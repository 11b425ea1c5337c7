// The compiler: from a module's source to the text that Node runs. It does no I/O.
//
// The text is the module in its plain form. It carries an *image* with the twins, which the runtime evaluates only
// when a task first needs them, on this thread or on another.
import { BUNDLED } from '../abi/bundling.ts';
import { DEFINE_MODULE, HOLDER, type ModuleImage, PREFIX } from '../abi/image.ts';
import { type Node, runsWithModule, topLevelStatementOf } from './ast.ts';
import { describeModule } from './module-info.ts';
import { DEFAULT_EXPORT, INITIALISE, MODULE, USE_STRICT } from './names.ts';
import type { CompileOptions, Format } from './options.ts';
import { type Parsed, parse } from './parse.ts';
import { isTopLevelDeclaration, Printer } from './printer.ts';
import { References } from './references.ts';
import { assembleScript } from './script.ts';
import { resolveMarks } from './source-map.ts';
import { CallSites } from './twin/call-sites.ts';
import { compileTwin, type Twin } from './twin/index.ts';
import { Analysis, kitName, type Slot, type Unit } from './units.ts';

export { type FunctionOutline, outline } from './outline.ts';

export interface Compiled {
  text: string;
  /** Source-map `mappings` from `text` to the source. */
  mappings: string;
  /** A file that might have been CommonJS may turn out to be an ES module. */
  format: Format;
}

/** Throws a SyntaxError that names the file and line. */
export function compile(source: string, filename: string, options: CompileOptions = {}): Compiled {
  const parsed = parse(source, filename, options);
  const reserved = parsed.nodes.find((node) => node.type === 'Identifier' && node.name.includes(PREFIX));
  if (reserved && source.includes(BUNDLED)) throw new Error(`${BUNDLED} (${filename})`);
  if (reserved) {
    throw new SyntaxError(
      `Names that contain ${PREFIX} are Heddle's own (${filename}:${parsed.locate(reserved.start)[0]})`,
    );
  }
  try {
    return compileParsed(parsed);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new SyntaxError(`${filename} nests too deeply for Heddle's compiler: split its longest expression`);
  }
}

function compileParsed(parsed: Parsed): Compiled {
  const analysis = new Analysis(parsed);
  const sites = new CallSites(analysis);
  const globals = new Set(Array.from(analysis.variables.globals, ({ name }) => name));
  const twins = new Map<Unit, Twin>();
  for (const unit of analysis.units)
    if (sites.hasTwin(unit)) twins.set(unit, compileTwin(unit, analysis, sites, globals));

  // First, because it adds a slot for each export.
  const info = describeModule(analysis, twins);
  const script = resolveMarks(assembleScript(analysis, sites, twins), parsed.locate);
  const { text, mappings } = resolveMarks(printPlainForm(analysis, sites), parsed.locate);
  const image: ModuleImage = {
    info: JSON.stringify(info),
    script: script.text,
    moduleMappings: mappings,
    scriptMappings: script.mappings,
  };
  return {
    text: `${text}\n${initialiser(analysis, image)}`,
    mappings,
    format: parsed.isCommonJs ? 'commonjs' : 'module',
  };
}

function printPlainForm(analysis: Analysis, sites: CallSites): string {
  const { program, text, isCommonJs, isSloppy } = analysis.parsed;
  const printer = new Printer(new References(analysis), sites);
  const settled = new Map<Node, Slot[]>();
  for (const slot of analysis.slots) {
    const lastWrite = slot.writes?.findLast(runsWithModule);
    if (!lastWrite || slot.mutable) continue;
    const statement = topLevelStatementOf(lastWrite);
    settled.set(statement, [...(settled.get(statement) ?? []), slot]);
  }
  const print = (statement: Node): string =>
    printer.print(statement) +
    (settled.get(statement) ?? []).map(({ index }) => `;${MODULE}.settle(${index});`).join('');
  const afterShebang = /^#!.*/.exec(text)?.[0].length ?? 0;
  const directive = isCommonJs && !isSloppy ? USE_STRICT : '';
  return `${directive}${MODULE}??${INITIALISE}();${printer.splice(program, afterShebang, text.length, print)}\n;${MODULE}.finish();`;
}

/** Registers the module, gives the runtime its variables, and stamps its hoisted functions. */
function initialiser(analysis: Analysis, image: ModuleImage): string {
  const value = `${PREFIX}value`;
  const accessors = analysis.slots.flatMap(({ key, source, global, writes, member }) => {
    if (global) return [];
    return [
      `get ${key}(){return ${source}}`,
      ...(writes?.length ? [`set ${key}(${value}){${source}=${value}}`] : []),
      ...(member ? [`get ${key}${HOLDER}(){return ${analysis.slots[member.holder].source}}`] : []),
    ];
  });
  const stamps = analysis.units.map(({ node, index }) => {
    if (!isTopLevelDeclaration(node)) return '';
    const code = `${MODULE}.codes[${index}]`;
    if (!node.id) return `${code}.stampDefaultExport(${DEFAULT_EXPORT});`;
    const variable = analysis.variableOf(node.id);
    return variable?.writes.length ? '' : `${code}.stamp(${node.id.name},void 0);`;
  });
  const kits = Array.from(analysis.kitsByHost.get(analysis.parsed.program) ?? [], kitName);
  const { isCommonJs, isSloppy } = analysis.parsed;
  // A class is strict code, in which some of a sloppy file's names are reserved.
  const slots = isSloppy ? `()=>({${accessors}})` : `()=>new(class{${accessors.join('')}})`;
  const origin = isCommonJs ? '{filename:__filename,module,require}' : 'import.meta.url';
  const define = `${DEFINE_MODULE}(${origin},${analysis.units.length},${slots},${JSON.stringify(image)})`;
  return `var ${[MODULE, ...kits]};function ${INITIALISE}(){${MODULE}=${define};${stamps.join('')}return ${MODULE}}`;
}
