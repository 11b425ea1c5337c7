// Runs code inside another thread, however stuck it is in JavaScript, through Node's inspector.
// Messages for workers pass through the main thread, so they wait while that one is in native code.
import type { Session } from 'node:inspector';
import { threadId } from 'node:worker_threads';
import { load, notify, store } from '../platform/atomics.ts';
import { workerStart } from '../platform/settings.ts';
import { INTERRUPT_KEY, IS_CONNECTED, IS_DENIED, MONITOR, MONITOR_DISMISSED, workerName } from '../threads/layout.ts';

export class Interrupter {
  readonly isDenied = load(IS_DENIED) !== 0;
  #session: Session | undefined;
  /** For it, and for those that are closing: the workers' titles, by the inspector's ids for its links to them. */
  readonly #titles = new Map<Session, Map<string, string>>();
  /** The orders to terminate that are not in their threads' queues yet. */
  #ordersUnderWay = 0;

  /** The session is open only while it is needed: Node mentions one that is open when a signal ends the program. */
  connect(): void {
    if (this.#session !== undefined || this.isDenied) return;
    // Pairs with `dismissMonitor`.
    store(IS_CONNECTED, 1);
    if (load(MONITOR) === MONITOR_DISMISSED) return this.closeAll();
    const session = new (process.getBuiltinModule('node:inspector').Session)();
    const titles = new Map<string, string>();
    session.connectToMainThread();
    session.on('NodeWorker.attachedToWorker', ({ params }) => titles.set(params.sessionId, params.workerInfo.title));
    session.on('NodeWorker.detachedFromWorker', ({ params }) => titles.delete(params.sessionId));
    session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
    this.#titles.set(session, titles);
    this.#session = session;
  }

  /** Node keeps a link that is not detached, some 10 kB, for as long as its worker lives. So all must first be known. */
  disconnect(): void {
    const session = this.#session;
    this.#session = undefined;
    session?.post('NodeWorker.disable', () => this.#close(session));
  }

  /** For the end of the program, which cannot wait for an answer. */
  closeAll(): void {
    this.#session = undefined;
    for (const session of this.#titles.keys()) this.#close(session);
    this.#sayIfClosed();
  }

  #close(session: Session): void {
    const titles = this.#titles.get(session);
    if (titles === undefined) return;
    this.#titles.delete(session);
    for (const sessionId of titles.keys()) session.post('NodeWorker.detach', { sessionId });
    session.disconnect();
    this.#sayIfClosed();
  }

  #sayIfClosed(): void {
    if (this.#titles.size > 0) return;
    store(IS_CONNECTED, 0);
    notify(IS_CONNECTED);
  }

  /** What the old session had not delivered may be lost, so it stays while an order is under way. */
  reconnect(): void {
    if (this.#session === undefined || this.#ordersUnderWay > 0) return;
    this.disconnect();
    this.connect();
  }

  /** False if there is no way to the thread yet. */
  interrupt(thread: number, beat: number, isStalled: boolean): boolean {
    const expression = `globalThis[Symbol.for('${INTERRUPT_KEY}')]?.(${beat}, ${isStalled})`;
    return this.#post(thread, 'Runtime.evaluate', { expression, silent: true, disableBreaks: true });
  }

  /** Calls back when the order is in the thread's queue. False if there is no way to the thread yet. */
  terminate(thread: number, onQueued: () => void): boolean {
    const isSent = this.#post(thread, 'Runtime.terminateExecution', {}, () => {
      this.#ordersUnderWay--;
      onQueued();
    });
    if (isSent) this.#ordersUnderWay++;
    return isSent;
  }

  #post(thread: number, method: string, params: object, onSent?: () => void): boolean {
    const session = this.#session;
    if (thread === 0) {
      session?.post(method, params);
      return session !== undefined;
    }
    const name = workerName(workerStart?.program as string, thread);
    const sessionId = [...(this.#titles.get(session as Session) ?? [])].findLast(([, title]) =>
      title.endsWith(name),
    )?.[0];
    if (sessionId === undefined) return false;
    const message = JSON.stringify({ id: threadId, method, params });
    session?.post('NodeWorker.sendMessageToWorker', { sessionId, message }, onSent);
    return true;
  }
}
