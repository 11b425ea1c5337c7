// What the compiler tells the runtime about a module.
//
// A *code* is a function or class that can be rebuilt on any thread from its *environment*, the record of the local
// variables that it captures. Module-level variables are not in environments: they are the module's *slots*.

/** Starts every name that the compiler invents. */
export const PREFIX = '$h_';
/** The global function through which a compiled module registers itself. */
export const DEFINE_MODULE = `${PREFIX}define`;
/** The one property of a cell. */
export const CELL_VALUE = `${PREFIX}v`;
/** The private fields that tie a function to its code and environment. Twins read them at each call site. */
export const CODE_FIELD = `#${PREFIX}code`;
export const ENV_FIELD = `#${PREFIX}captured`;
/** Followed by a code's index, these name its twin and the function that resumes the twin's frames. */
export const TWIN_NAME = `${PREFIX}t`;
export const RESUME_NAME = `${PREFIX}r`;

/** The keys of the slots that stand for `import()` and `import.meta.resolve`. */
export const IMPORT_SLOT = `${PREFIX}import`;
export const RESOLVE_SLOT = `${PREFIX}resolve`;
/** The key of the slot for a CommonJS file's `require`. */
export const REQUIRE_SLOT = `${PREFIX}require`;
/** Each thread has its own. */
export const isLoaderSlot = (key: string): boolean => key === IMPORT_SLOT || key === REQUIRE_SLOT;
/** After the key of a member's slot, it names the object that has the member. Twins read the member through that. */
export const HOLDER = `${PREFIX}holder`;
/** Ends the key of a slot that is a namespace's member, bound to the namespace. Without it, the key is the member's. */
export const BOUND_MEMBER = `${PREFIX}call`;

/** A line (from 1) and a column (from 0) of the file that the user wrote, as one number. */
export type Position = number;
const COLUMNS = 2 ** 24;
export const toPosition = (line: number, column: number): Position => line * COLUMNS + column;
export const lineOf = (position: Position): number => Math.floor(position / COLUMNS);
export const columnOf = (position: Position): number => position % COLUMNS;

/** Strings, so that a module that never meets a task pays for scanning them and no more. */
export interface ModuleImage {
  /** A `ModuleInfo`, as JSON. */
  info: string;
  /** An expression for a `TwinScript`. It runs none of the module's statements. */
  script: string;
  /** Source-map `mappings` of the module's text and of the script. */
  moduleMappings: string;
  scriptMappings: string;
  /** For a module that another machine ran: its URL there. */
  ranAt?: string;
}

/** The image in a compiled module's text, whose end has it as JSON. No string there has a bare quote. */
export function imageIn(text: string): ModuleImage {
  const start = text.lastIndexOf('{"info":"');
  return JSON.parse(text.slice(start, text.indexOf('"}', text.indexOf('"scriptMappings":', start)) + 2));
}

/** A slot, and the properties that lead on from its value. */
export type SlotPath = [slot: number, ...path: string[]];

/** What running a top level or a function may do to packages. */
export interface SetUp {
  /** The imports that it assigns to, or calls only for the effect. */
  configures?: SlotPath[];
  /** The functions that it calls through its module's variables. */
  calls?: SlotPath[];
}

export interface ModuleInfo extends SetUp {
  codes: CodeInfo[];
  slots: SlotInfo[];
  uses: UseInfo[];
  /** Each exported name with its slot, or -1 for a constant that has no variable. */
  exports: [name: string, slot: number][];
  /** Names that the module exports again under another name. */
  renames: [imported: string, exported: string][];
  /** Properties that may be assigned on a function or class: by the module's functions, and by its top level. */
  assignedInFunctions: string[];
  assignedAtTopLevel: string[];
  awaitsAtTopLevel: boolean;
  /** The changes that any code of the module is seen to make through its slots. */
  writes: [slot: number, write: Write][];
  /** The specifiers of the packages and Node's modules that it imports or exports from, and of those that it only runs. */
  packages: string[];
  packagesRun: string[];
  /** Those that it configures with no variable, as in `require('x').use(…)`. */
  packagesConfigured: string[];
  /** The members that its functions assign on what may be a CommonJS module's exports. No name stands for any. */
  assignedMembers: [slot: number, name?: string][];
  commonJs?: CommonJsInfo;
}

export interface CommonJsInfo {
  /** Its top level is not strict code, so neither is its script. */
  isSloppy: boolean;
  /** Another module made the object that it exports, and may change it. */
  borrowsExports: boolean;
  /** The properties that its functions assign on `this` or a local variable, which may be its exports. */
  assignedIndirectly: string[];
  /** The properties that sloppy code assigns through a local variable. On frozen data that fails in silence. */
  sloppyWrites: string[];
}

export interface CodeInfo extends SetUp {
  name: string;
  at: Position;
  captures: CaptureInfo[];
  /** Indices into `ModuleInfo.uses`. */
  uses: number[];
  /** The codes written inside this one. */
  nested: number[];
  /** Where the twin waits at each program counter, from 1. */
  points: Position[];
  /** The twin has a handler, so an error cannot skip its frames. */
  guarded?: boolean;
  /** The environment's key for the closure itself, or for a class's kit. */
  selfKey?: string;
  /** For a method: the code of its class, whose environment it shares. */
  owner?: number;
  layout?: ClassLayout;
  usesThis?: boolean;
  /** For a method: it changes its `this`. For a class: a method changes its instance. */
  changesThis?: boolean;
  /** For a class: a static method changes its `this`. */
  changesStatics?: boolean;
  /** It may make an object that is not ordinary: see `heap/ordinary.ts`. */
  makesOddities?: boolean;
}

export interface CaptureInfo {
  name: string;
  key: string;
  /** `once`: captured before its initialisation. `mutable`: assigned after the capture. */
  cell?: 'once' | 'mutable';
  /** This code assigns the variable. */
  assigns?: boolean;
  /** This code assigns a property of the value. */
  written?: boolean;
  /** If this code never reads the value: the changes that it makes. */
  onlyWrites?: Write[];
  /** If it only reads parts of the value: the properties that lead to each. */
  paths?: string[][];
  /** How many levels of the value belong to a literal that its file only reads. */
  depth?: number;
}

export interface SlotInfo {
  name: string;
  /** The property through which twins reach it. */
  key: string;
  global?: boolean;
  from?: string;
  imported?: string;
  /** The import is by `require`, so it is no live binding. With `interop`, a helper has wrapped the exports. */
  required?: 'plain' | 'interop';
  /** It is no variable, but a member of another slot's value. */
  member?: { name: string; holder: number };
  /** It is a property, which may change unseen. */
  live?: boolean;
  /** A function assigns it. */
  mutable?: boolean;
  /** The top level assigns it, and calls `settle` after the last time. */
  late?: boolean;
  depth?: number;
}

/** A change to a value, at or below the path. With `method` it is a call, and a change only if that method makes one. */
export interface Write {
  path: string[];
  method?: string;
}

/** On a built-in collection these change it. */
export const MUTATORS =
  /^(push|unshift|pop|shift|splice|sort|reverse|fill|copyWithin|set|add|delete|clear|(set|write)[A-Z]\w+|write)$/;

export interface UseInfo {
  slot: number;
  /** The properties read from a global or an import: `['hrtime', 'bigint']`. */
  path: string[];
  /** The properties that lead to the part of the value that it uses whole. */
  reads: string[];
  /** It assigns the variable. */
  assigns?: boolean;
  write?: Write;
  written?: boolean;
  /** The same use, as one of a member's slot. It counts instead if the value is a module's exports. */
  narrow?: number;
  /** The member is called, with its holder as `this`. */
  passesThis?: boolean;
}

export interface ClassLayout {
  derived: boolean;
  /** Its constructor and field initialisers do nothing while the module's `blank` flag is set. */
  hasBlankPath: boolean;
  privateFields: string[];
  staticPrivateFields: string[];
  /** Public methods and accessors. A numeric key is an index into the kit's computed keys. */
  members: { key: string | number; isStatic: boolean; code?: number }[];
}
