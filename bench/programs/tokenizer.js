// String scanning, a character at a time, through many tiny functions.
import { readPackageFile } from './support/package-file.js';

const source = readPackageFile('acorn/dist/acorn.mjs');

const isSpace = (code) => code <= 32;
const isDigit = (code) => code >= 48 && code <= 57;
const isLetter = (code) => (code >= 97 && code <= 122) || (code >= 65 && code <= 90) || code === 95;
const isNamePart = (code) => isLetter(code) || isDigit(code);
const isInLine = (code) => code !== 10;

function skipWhile(text, start, matches) {
  let end = start;
  while (end < text.length && matches(text.charCodeAt(end))) end++;
  return end;
}

function skipString(text, start) {
  let end = start + 1;
  while (end < text.length && text[end] !== text[start] && text[end] !== '\n') end += text[end] === '\\' ? 2 : 1;
  return end + 1;
}

function readToken(text, start) {
  const code = text.charCodeAt(start);
  if (isLetter(code)) return { kind: 'name', end: skipWhile(text, start, isNamePart) };
  if (isDigit(code)) return { kind: 'number', end: skipWhile(text, start, isDigit) };
  if (code === 34 || code === 39) return { kind: 'string', end: skipString(text, start) };
  if (code === 47 && text[start + 1] === '/') return { kind: 'comment', end: skipWhile(text, start, isInLine) };
  return { kind: 'punctuation', end: start + 1 };
}

function tokenize(text) {
  const tokens = [];
  for (let start = skipWhile(text, 0, isSpace); start < text.length; ) {
    const { kind, end } = readToken(text, start);
    if (kind !== 'comment') tokens.push(text.slice(start, end));
    start = skipWhile(text, end, isSpace);
  }
  return tokens;
}

export function run() {
  let count = 0;
  for (let pass = 0; pass < 10; pass++) count += tokenize(source).length;
  return count;
}
