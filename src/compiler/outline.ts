// The parts of a source file that a coverage report counts: much the same functions and blocks as V8 would.
import { type Position, toPosition } from '../abi/image.ts';
import { childrenOf, inferredName, isFunction, isLoop, keyName, type Node, runnerOf } from './ast.ts';
import type { CompileOptions } from './options.ts';
import { LINE_BREAK, parse } from './parse.ts';

/** It has run as often as the first code from `entry` on. */
export interface Span {
  start: Position;
  entry: Position;
  end: Position;
  /** For the first branch of an `if`: where that starts. */
  statement?: Position;
}

export interface FunctionOutline {
  name: string;
  /** The function itself, and then its blocks, outer ones first. */
  spans: Span[];
}

/** What follows one of the others runs as often as that does. */
const MAY_NOT_COMPLETE = /^(?!Expression|Empty|Debugger)\w+Statement$/;

function branchesOf(node: Node): (Node | null | undefined)[] {
  if (node.type === 'IfStatement' || node.type === 'ConditionalExpression') return [node.consequent, node.alternate];
  if (node.type === 'LogicalExpression') return [node.right];
  if (node.type === 'TryStatement') return [node.handler];
  if (node.type === 'SwitchStatement') return node.cases.filter(({ consequent }) => consequent.length > 0);
  return isLoop(node) ? [(node as { body: Node }).body] : [];
}

/** The first entry is the file's top level, whose own span is left to the caller. */
export function outline(source: string, filename: string, options: CompileOptions = {}): FunctionOutline[] {
  const { program, nodes, locate, text } = parse(source, filename, options);
  const lines = source.split(LINE_BREAK);
  const at = (offset: number): Position => toPosition(...locate(offset));
  const span = (start: Position, entry: Node, last: Node): Span => ({
    start,
    entry: at(entry.start),
    end: at(last.end - 1) + 1,
  });
  /** Babel's helpers are not. */
  const isInSource = ({ start }: Node): boolean => {
    const [line, column] = locate(start);
    return lines[line - 1]?.[column] === text[start];
  };
  const outlines = new Map<Node, FunctionOutline>([[program, { name: '', spans: [] }]]);
  for (const node of nodes) {
    if (isFunction(node)) {
      const { parent } = node;
      const isMethod = parent.type === 'MethodDefinition' || (parent.type === 'Property' && parent.method);
      const head = isMethod ? parent : node;
      const name = (isMethod ? keyName(parent) : (node.id?.name ?? inferredName(node))) || '';
      if (isInSource(head)) outlines.set(node, { name, spans: [span(at(head.start), node.body, node)] });
    }
    const add = (start: Position, entry: Node, last: Node): void => {
      const statement = node.type === 'IfStatement' && entry === node.consequent ? at(node.start) : undefined;
      if (isInSource(entry)) outlines.get(runnerOf(entry))?.spans.push({ ...span(start, entry, last), statement });
    };
    for (const branch of branchesOf(node))
      if (branch) add(at(branch.start), branch.type === 'SwitchCase' ? branch.consequent[0] : branch, branch);
    if (node.type !== 'BlockStatement' && node.type !== 'SwitchCase') continue;
    const statements = childrenOf(node).filter(({ type }) => type !== 'FunctionDeclaration');
    for (const [index, next] of statements.slice(1).entries()) {
      // From the start of its line, if it has that to itself: a line counts only where a span holds all of it.
      const [line, column] = locate(next.start);
      const start = toPosition(line, lines[line - 1]?.slice(0, column).trim() ? column : 0);
      if (MAY_NOT_COMPLETE.test(statements[index].type)) add(start, next, node);
    }
  }
  const inOrder = (a: Span, b: Span): number => a.start - b.start || b.end - a.end;
  return Array.from(outlines.values(), ({ name, spans }) => ({
    name,
    spans: spans.filter(({ start, end }) => start < end).sort(inOrder),
  }));
}
