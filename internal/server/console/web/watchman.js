// @ts-check
/** @import {Finding, Subscription, Payments, Point, Status} from './types.js' */
import { get, path, refusedWith } from './api.js';
import { Feed } from './feed.js';
import { counted } from './format.js';

/** How far back the charts go, in milliseconds. */
const memory = 600_000;
/** The most payments that one list asks for. */
export const mostPayments = 200;

// The node answers within four seconds, also without a quorum.
const patience = 7000;
// The newest points are asked for again, since a node's part of one may have come late.
const overlap = 10_000;
const worstFirst = ['danger', 'unknown', 'warning'];

/** @param {Subscription} subscription */
export const isReversal = (subscription) => /^cardpay\.pending\..+\/reverse$/.test(subscription.lane);

/** A Watchman follows what every page needs, for as long as one token is in use. */
export class Watchman {
  /** @type {Point[]} */
  points = [];
  /** When the node last answered, by this machine's clock. */
  heard = 0;
  /** @type {Feed<Payments> | undefined} The payments that need an operator, if cardpay runs. */
  attention;
  #skew = 0;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.status = new Feed(() => this.#ask(signal), signal, { unseen: true });
  }

  /** The time on the node's clock, which is the one that deadlines follow. */
  now() {
    return Date.now() + this.#skew;
  }

  /** @param {AbortSignal} signal */
  async #ask(signal) {
    const since = Math.max((this.points.at(-1)?.at ?? 0) - overlap, 0);
    /** @type {Status} */
    const status = await get(path`console/status?since=${since}`, AbortSignal.any([signal, AbortSignal.timeout(patience)]));
    this.heard = Date.now();
    this.#skew = status.now - this.heard;
    const fresh = status.points ?? [];
    const first = fresh[0]?.at ?? Infinity;
    this.points = [...this.points.filter((point) => point.at < first), ...fresh].slice(-memory / 2000);
    if (status.lanes?.some(isReversal)) {
      const address = path`v1/card/payments?attention=true&limit=${mostPayments}`;
      this.attention ??= new Feed(() => get(address, signal), signal, { scan: true });
    }
    return status;
  }

  /**
   * The node's findings with what cardpay knows, the worst first.
   * @param {Status} status @returns {Finding[]}
   */
  findings(status) {
    const { data, error } = this.attention ?? {};
    // Payments are beyond this token, or this node takes none.
    if (refusedWith(error, 403) || refusedWith(error, 404)) return status.findings;
    const href = '#payments';
    const marked = data?.payments ?? [];
    // These are owed even after their dead letters have been dropped.
    const owed = marked.filter((payment) => payment.attention === 'reversal_declined');
    const more = data?.next ? ' or more' : '';
    const found = [...status.findings];
    if (owed.length > 0) found.push({ level: 'danger', text: `An acquirer declined the reversal of ${counted(owed.length, 'payment')}${more}.`, href });
    if (error) found.push({ level: 'unknown', text: 'The payments that are marked for an operator could not be listed.', href });
    if (marked.length > owed.length) {
      found.push({ level: 'warning', text: `Marked for an operator: ${counted(marked.length, 'payment')}${more}.`, href });
    }
    return found.sort((a, b) => worstFirst.indexOf(a.level) - worstFirst.indexOf(b.level));
  }
}
