// @ts-check
// What the payment plugins say of the money, for the banner and for every page.
/** @import {Finding, Status, Subscription} from './types.js' */
/** @import {CardSummary, Sum, Summary} from './payment-types.js' */
import { get, refusedWith } from './api.js';
import { Feed } from './feed.js';
import { count, money, sum } from './format.js';

// A plugin that the token does not reach is asked this rarely, since each refusal is audited.
const refusedFor = 300_000;

/**
 * Its data is null if there is no such plugin for this token.
 * @template {Summary} T
 * @param {string} address @param {AbortSignal} signal @param {Promise<boolean>} wanted @returns {Feed<T | null>}
 */
function summaryFeed(address, signal, wanted) {
  let refusedUntil = 0;
  return new Feed(async () => {
    try {
      return await wanted && Date.now() > refusedUntil ? await /** @type {Promise<T>} */ (get(address, signal)) : null;
    } catch (error) {
      if (refusedWith(error, 403)) refusedUntil = Date.now() + refusedFor;
      else if (!refusedWith(error, 404)) throw error;
      return null;
    }
  }, signal, { unseen: true });
}

/** @param {Subscription} subscription */
export const isReversal = (subscription) => /^cardpay\.pending\..+\/reverse$/.test(subscription.lane);

/** Money lasts for as long as one token is in use. */
export class Money {
  #digits;

  /** @param {AbortSignal} signal @param {Promise<Status>} first */
  constructor(signal, first) {
    /** @type {Feed<CardSummary | null>} */
    this.card = summaryFeed('v1/card/summary', signal, first.then(() => true));
    /** @type {Feed<Summary | null>} */
    this.qr = summaryFeed('v1/qr/summary', signal, first.then(({ caller }) => !caller.tenant));
    /** @type {Feed<Record<string, number>>} */
    this.#digits = new Feed(() => get('console/currencies.json', signal), signal, { every: 3_600_000 });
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

  /** The plugins' findings, and one for each that has not just answered. @param {Status} status @returns {Finding[]} */
  findings({ caller, lanes }) {
    // The cluster has card payments, and this node is starting or lacks the plugin.
    const missing = !this.card.data && !caller.limited && lanes?.some(isReversal);
    return Object.entries({ card: this.card, QR: this.qr }).flatMap(([kind, feed]) => [
      ...(feed.data?.findings ?? []).map((found) => ({ ...found, href: feed === this.card && found.level === 'danger' ? '#work?at_risk=true' : '#work' })),
      ...(feed.stale || feed === this.card && missing
        ? [/** @type {Finding} */ ({ level: 'unknown', text: `What is owed on ${kind} payments has not just been read.`, href: '#work' })] : []),
    ]);
  }

  /** Asks again after a change. */
  refresh() {
    this.card.refresh();
    this.qr.refresh();
  }
}
