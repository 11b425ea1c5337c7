// A debugger that does what an editor's does: it stops at each script with a source map, and binds its breakpoints there.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { decodedMappings, originalPositionFor, TraceMap } from '@jridgewell/trace-mapping';
import { WebSocket } from 'ws';

/** One thread's side of the protocol. */
class Target {
  #lastId = 0;
  #answers = new Map();
  #maps = new Map();
  #workers = new Map();
  #bindings = [];

  constructor(send, plan, isWorker) {
    Object.assign(this, { send, plan, isWorker });
  }

  post(method, params = {}) {
    this.send(JSON.stringify({ id: ++this.#lastId, method, params }));
    return new Promise((resolve) => this.#answers.set(this.#lastId, resolve));
  }

  async attach() {
    await this.post('Debugger.enable');
    await this.post('Debugger.setInstrumentationBreakpoint', { instrumentation: 'beforeScriptWithSourceMapExecution' });
    if (!this.isWorker) {
      await this.post('NodeWorker.enable', { waitForDebuggerOnStart: true });
      await this.post('NodeRuntime.notifyWhenWaitingForDisconnect', { enabled: true });
    }
    await this.post('Runtime.runIfWaitingForDebugger');
  }

  receive(text) {
    const { id, result, method, params } = JSON.parse(text);
    if (id) this.#answers.get(id)(result);
    else if (method === 'Debugger.scriptParsed') this.#bind(params);
    else if (method === 'Debugger.paused') this.#onPause(params);
    else if (method === 'NodeRuntime.waitingForDisconnect') this.plan.disconnect();
    else if (method === 'NodeWorker.receivedMessageFromWorker')
      this.#workers.get(params.sessionId).receive(params.message);
    else if (method === 'NodeWorker.attachedToWorker') {
      const { sessionId } = params;
      const send = (message) => this.post('NodeWorker.sendMessageToWorker', { sessionId, message });
      this.#workers.set(sessionId, new Target(send, this.plan, true));
      this.#workers.get(sessionId).attach();
    }
  }

  #bind({ scriptId, sourceMapURL }) {
    if (!sourceMapURL?.startsWith('data:')) return;
    const map = new TraceMap(Buffer.from(sourceMapURL.split(',')[1], 'base64').toString());
    if (!map.sources[0]?.endsWith(this.plan.file)) return;
    this.#maps.set(scriptId, map);
    const segments = decodedMappings(map).flatMap((each, lineNumber) =>
      each.map((segment) => [lineNumber, ...segment]),
    );
    for (const line of this.plan.lines) {
      // Every copy of the first thing on the line.
      const onLine = segments.filter((segment) => segment[3] === line - 1);
      const first = Math.min(...onLine.map((segment) => segment[4]));
      for (const [lineNumber, columnNumber] of onLine.filter((segment) => segment[4] === first))
        this.#bindings.push(this.post('Debugger.setBreakpoint', { location: { scriptId, lineNumber, columnNumber } }));
    }
  }

  async #onPause({ hitBreakpoints, reason, callFrames: [frame] }) {
    await Promise.all(this.#bindings);
    const { scriptId, lineNumber, columnNumber } = frame?.location ?? {};
    if (reason !== 'instrumentation' && hitBreakpoints?.length) {
      const { line } = originalPositionFor(this.#maps.get(scriptId), { line: lineNumber + 1, column: columnNumber });
      const { callFrameId } = frame;
      const { result } = await this.post('Debugger.evaluateOnCallFrame', { callFrameId, expression: this.plan.watch });
      this.plan.stops.push({ line, value: result.value ?? result.description, onWorker: this.isWorker });
      await this.plan.whilePaused?.();
    }
    this.post('Debugger.resume');
  }
}

/** Runs Node with breakpoints on the `lines` of the `file`. Gives each stop, with the value of the expression `watch`. */
export async function debug(args, cwd, breakpoints) {
  const { NODE_TEST_CONTEXT, ...env } = process.env;
  const options = { cwd, env, timeout: 60_000, killSignal: 'SIGKILL' };
  const child = spawn(process.execPath, ['--inspect-brk=127.0.0.1:0', ...args], options);
  const output = { stdout: '', stderr: '', stops: [] };
  let socket: WebSocket;
  child.stdout.on('data', (text) => {
    output.stdout += text;
  });
  child.stderr.on('data', (text) => {
    output.stderr += text;
    const url = /(ws:\S+)\r?\n/.exec(output.stderr)?.[1];
    if (!url || socket) return;
    socket = new WebSocket(url);
    const plan = { ...breakpoints, stops: output.stops, disconnect: () => socket.close() };
    const target = new Target((message) => socket.send(message), plan, false);
    socket.on('open', () => target.attach()).on('message', (message) => target.receive(message));
  });
  const [code] = await once(child, 'close');
  return { code, ...output };
}
