// A monitor's interrupt may come while a twin script is evaluated, and its rescue may need that module's twins.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Module } from '../src/code/module.ts';

test('a module that is linked in the middle of its own linking keeps the first twins', () => {
  const script = `(module, slots) => {
    const turn = slots.turns.push(0);
    if (turn === 1) module.link();
    return [[undefined, () => turn, undefined]];
  }`;
  const info = JSON.stringify({ slots: [], codes: [{}] });
  const turns = [];
  const module = new Module('file:///app.js', 1, () => ({ turns }), { script, info }, true);
  assert.deepEqual([module.codes[0].twin(), module.isLinked], [2, true]);
});
