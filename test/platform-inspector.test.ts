// What guard/termination.ts takes from Node that its docs do not promise.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { folderWith, node } from './support/run.ts';

test('process._fatalException clears the stack of async scopes', async () => {
  const source = `import { AsyncResource, executionAsyncId } from 'node:async_hooks';
    process.setUncaughtExceptionCaptureCallback(() => {});
    new AsyncResource('outer').runInAsyncScope(() => {
      process._fatalException(new Error('reset'));
      console.log(executionAsyncId());
    });`;
  const { code, stdout } = await node(['app.js'], { cwd: folderWith({ 'app.js': source }) });
  assert.deepEqual({ code, stdout }, { code: 0, stdout: '0\n' });
});
