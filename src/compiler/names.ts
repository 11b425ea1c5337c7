// The names in generated code.
import type { Intrinsic } from '../abi/calls.ts';
import { CELL_VALUE, PREFIX, RESUME_NAME, TWIN_NAME } from '../abi/image.ts';
import type { Unit } from './units.ts';

/** The runtime's record of the module. */
export const MODULE = `${PREFIX}module`;
/** Makes that record. Hoisted, because an import cycle may call a function before its module runs. */
export const INITIALISE = `${PREFIX}initialise`;
/** The module's variables, as lifted code sees them. */
export const SLOTS = `${PREFIX}slots`;
export const ENV = `${PREFIX}env`;
export const SELF = `${PREFIX}self`;
export const PARENT_CLASS = `${PREFIX}parent`;
export const COMPUTED_KEYS = `${PREFIX}keys`;
/** For the moment between the receiver of an array method and the call. */
export const RECEIVER = `${PREFIX}receiver`;
export const CALLBACK = `${PREFIX}callback`;
/** The process, if any, in whose callback a plain async function has begun. */
export const OWNER = `${PREFIX}owner`;
export const DEFAULT_EXPORT = `${PREFIX}default`;

export const USE_STRICT = '"use strict";';

export const intrinsic = (name: Intrinsic): string => `${PREFIX}_${name}`;
export const codeName = (unit: Unit): string => `${PREFIX}c${unit.index}`;
export const twinName = (unit: Unit): string => TWIN_NAME + unit.index;
export const resumeName = (unit: Unit): string => RESUME_NAME + unit.index;
export const factoryName = (unit: Unit): string => `${PREFIX}f${unit.index}`;
export const cellName = (variable: string): string => `${variable}${PREFIX}cell`;

export const newCell = (value: string): string => `{${CELL_VALUE}:${value}}`;
export const quote = (text: string): string => JSON.stringify(text);

/** Every name in a piece of generated text. It may also find words in strings, which does no harm. */
export const namesIn = (text: string): string[] =>
  text.match(/(?<![^.]\.|[\p{ID_Continue}$])[\p{ID_Start}$_][\p{ID_Continue}$\u200c\u200d]*/gu) ?? [];
