// What the applications share. On a thread that serves, each has its own copy of this module.
import { isolate } from 'heddle';
import { marked } from 'marked';

/** With no text it goes on until it is cancelled. */
export const render = (text: string, timeout?: number) =>
  isolate(() => (text === '' ? /^(a+)+$/.test(`${'a'.repeat(50)}b`) : marked(text)), { timeout });
