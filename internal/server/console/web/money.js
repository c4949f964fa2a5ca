// @ts-check
// What the payment plugins say of the money, and how it is written.
/** @import {Status, Subscription} from './types.js' */
/** @import {Sum} from './payment-types.js' */
import { get } from './api.js';
import { Feed } from './feed.js';
import { count, money, sum } from './format.js';

/** @param {Subscription} subscription */
export const isReversal = (subscription) => /^cardpay\.pending\..+\/reverse$/.test(subscription.lane);

/** Money lasts for as long as one token is in use. */
export class Money {
  #digits;
  #status;

  /** @param {AbortSignal} signal @param {Feed<Status>} status */
  constructor(signal, status) {
    this.#status = status;
    /** @type {Feed<Record<string, number>>} */
    this.#digits = new Feed(() => get('console/currencies.json', signal), signal, { every: 3_600_000 });
  }

  /** Whether the cluster has a plugin's payments, and this token reaches them. @param {'cardpay' | 'qrpay'} plugin */
  has(plugin) {
    return this.#status.data?.summaries?.[plugin] !== undefined;
  }

  /** The summaries, if they have just been read. */
  get sums() {
    return !this.#status.stale && this.#status.data?.summaries || {};
  }

  /** @param {number} minor @param {string} currency */
  format(minor, currency) {
    return money(minor, currency, this.#digits.data ?? {}) || 'an unknown amount';
  }

  /** The digits after the point, which are none for as long as amounts are shown in minor units. @param {string} currency */
  places(currency) {
    return this.#digits.data?.[currency] ?? 0;
  }

  /** @param {Sum[]} sums @param {boolean} [atLeast] @returns {[payments: string, amounts: string]} */
  total(sums, atLeast) {
    return [`${count(sum(sums, (one) => one.payments))}${atLeast ? '+' : ''}`, sums.map((one) => this.format(one.amount, one.currency)).join(' + ')];
  }

  /** Asks again after a change. */
  refresh() {
    this.#status.refresh();
  }
}
