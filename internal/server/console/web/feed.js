// @ts-check
import { putOff, refusedWith } from './api.js';
import { redraw } from './dom.js';

// How long an answer may be overdue before the one that is shown counts as stale.
const grace = 4000;

/**
 * A Feed holds the latest answer to a question that it keeps asking.
 * @template T
 */
export class Feed {
  /** @type {T | undefined} The last good answer, kept through later failures. */
  data;
  /** @type {unknown} Why the last try failed, if it did. */
  error;
  /** When data arrived, by this machine's clock. */
  at = 0;
  #due = 0;
  #ask;
  #signal;
  #pace;
  #timer = 0;
  #turn = 0;

  /**
   * @param {() => Promise<T>} ask
   * @param {AbortSignal} signal
   * @param {{every?: number, scan?: boolean, unseen?: boolean}} [pace] A scan reads a whole map, so the longer it takes
   * the rarer it runs. Only an unseen feed goes on in a hidden tab, since all tabs share six connections to a node.
   */
  constructor(ask, signal, pace = {}) {
    this.#ask = ask;
    this.#signal = signal;
    this.#pace = pace;
    document.addEventListener('visibilitychange', () => document.hidden || this.refresh(), { signal });
    this.refresh();
  }

  /** Whether data can no longer be taken for the present. */
  get stale() {
    return this.error !== undefined || Date.now() > this.#due + grace;
  }

  /** Asks now, and ignores any answer that is still on its way. */
  async refresh() {
    clearTimeout(this.#timer);
    if (this.#signal.aborted) return;
    const turn = ++this.#turn;
    const began = performance.now();
    const [result] = await Promise.allSettled([this.#ask()]);
    if (turn !== this.#turn || this.#signal.aborted) return;
    let pause = this.#pace.every ?? 2000;
    if (result.status === 'fulfilled') {
      [this.data, this.error, this.at] = [result.value, undefined, Date.now()];
      if (this.#pace.scan) pause = Math.max(pause, 10 * (performance.now() - began));
      this.#due = this.at + pause;
    } else if (result.reason === putOff) {
      // An earlier answer stays, and turns stale.
      if (this.data === undefined) this.error = putOff;
      pause = 10_000;
    } else {
      this.error = result.reason;
      // Each refusal of a token is a record in the audit trail.
      pause = refusedWith(this.error, 403) ? 300_000 : Math.min(pause, 10_000);
    }
    this.#timer = setTimeout(() => (this.#pace.unseen || !document.hidden) && this.refresh(), pause);
    redraw();
  }
}
