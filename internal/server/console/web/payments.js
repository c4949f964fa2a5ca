// @ts-check
// The search for card payments, and the lists of QR payments.
/** @import {Page} from './types.js' */
/** @import {Payment, QRPayment} from './payment-types.js' */
import { Refusal, get, path, refusedWith } from './api.js';
import { h } from './dom.js';
import { Feed } from './feed.js';
import { moment } from './format.js';
import { payment } from './payment.js';
import { markBadge, statusBadge } from './payment-words.js';
import { card, filters, heading, href, literal, loaded, note, pager, row, table } from './widgets.js';

const pageSize = 25;
const fields = [
  { name: 'id', label: 'Payment ID', example: 'order-00042' },
  { name: 'status', label: 'Status', choices: ['authorizing', 'authorized', 'verified', 'held', 'confirmed', 'declined', 'reversing', 'reversed'] },
  { name: 'attention', label: 'Marked', choices: ['true'] },
  { name: 'merchant', label: 'Merchant' },
  { name: 'system', label: 'System' },
  { name: 'acquirer', label: 'Acquirer' },
  { name: 'amount', label: 'Amount, minor units', example: '1250 for 12.50' },
  { name: 'last4', label: 'Card’s last 4 digits' },
  { name: 'approval_code', label: 'Approval code' },
  { name: 'reference', label: 'Reference' },
  { name: 'refund_prefix', label: 'Refund’s reference', example: 'its first digits' },
  { name: 'metadata', label: 'Metadata', example: 'order=A-17 & till=3' },
  { name: 'from', label: 'From, UTC', example: '2026-12-25' },
  { name: 'until', label: 'Before, UTC', example: '2026-12-25 18:00' },
];

/** The API's query for a page's address. What it does not know goes to the node, which says so. @param {URLSearchParams} params */
function queryOf(params) {
  const query = new URLSearchParams({ limit: String(pageSize) });
  for (const [name, value] of params) {
    const [, day, time = '00:00', seconds = ':00'] = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(?: UTC)?)?$/.exec(value) ?? [];
    if (name === 'metadata') {
      // An & parts two pairs only before a key, so that a value can have one.
      for (const pair of value.split(/\s*&\s*(?=[^&=\s]+=)/)) {
        const [, key, wanted] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
        if (!key) throw new Refusal(400, 'Give metadata as a key and its value, as in order=A-17.');
        query.append(`metadata.${key}`, wanted);
      }
    } else if (name !== 'back') query.set(name, day && (name === 'from' || name === 'until') ? `${day}T${time}${seconds}Z` : value);
  }
  return query;
}

/** @type {Page} */
export function payments(visit) {
  const { params, signal, watchman: { money } } = visit;
  if (params.has('id')) return payment(visit);
  if (params.has('qr')) return qrPayments(visit);
  /** @type {Feed<{payments: Payment[], next?: string}>} */
  const feed = new Feed(async () => get(`v1/card/payments?${queryOf(params)}`, signal), signal, { every: 5000, scan: true });
  return ({ caller }) => [
    h('div', { class: 'row sum' }, heading('Payments'), (money.has('qrpay') || caller.tenant) && h('a', { href: '#payments?qr' }, 'QR payments')),
    ...(refusedWith(feed.error, 404) ? [note('This node takes no card payments: its grid.yaml has no section plugins.cardpay.')] : [
      filters('payments', params, fields),
      card('Card payments', 'newest first', ...loaded(feed, (page) => [
        table(page.payments, (one) => one.id, page.next ? 'None so far. The next page searches on.' : 'No payment matches.', [
          ['Payment', (one) => h('a', { href: href('payments', { id: one.id }) }, literal(one.id))],
          ['Amount', (one) => money.format(one.amount, one.currency), 'number'],
          ['Status', (one) => row(statusBadge(one.status), markBadge(one.attention))],
          ['Merchant', (one) => literal(one.merchant)],
          ['Card', (one) => literal(one.card)],
          ['Acquirer', (one) => one.acquirer],
          ['Created', (one) => moment(one.created_at), 'number'],
        ]),
        pager('payments', params, page.next),
      ])),
    ]),
  ];
}

/** The API lists QR payments by merchant, so this lists the merchants until the address names one. @type {Page} */
function qrPayments({ params, signal, watchman: { money } }) {
  const [merchant, cursor] = [params.get('qr') ?? '', params.get('cursor') ?? ''];
  /** @type {Feed<{merchants?: {id: string, name: string}[], payments?: QRPayment[], next?: string}>} */
  const feed = new Feed(() => get(merchant ? path`v1/qr/merchants/${merchant}/payments?cursor=${cursor}` : path`v1/qr/merchants?cursor=${cursor}`, signal),
    signal, { every: 10_000, scan: true });
  return () => [
    merchant ? heading(merchant, h('a', { href: '#payments?qr' }, 'QR payments')) : heading('QR payments', h('a', { href: '#payments' }, 'Payments')),
    !merchant && refusedWith(feed.error, 404) ? note('This node takes no QR payments: its grid.yaml has no section plugins.qrpay.')
      : card(merchant ? 'QR payments' : 'Merchants', merchant && 'newest first', ...loaded(feed, ({ merchants, payments: list = [], next }) => [
        merchants ? table(merchants, (one) => one.id, 'No merchant here.', [
          ['Merchant', (one) => h('a', { href: href('payments', { qr: one.id }) }, literal(one.id))],
          ['Name', (one) => literal(one.name), 'wide'],
        ]) : table(list, (one) => one.id, 'No payment here.', [
          ['Payment', (one) => literal(one.id)],
          ['Amount', (one) => money.format(one.amount, one.currency), 'number'],
          ['Status', (one) => row(statusBadge(one.status), one.reason && literal(one.reason))],
          ['Reference', (one) => literal(one.reference ?? '–')],
          ['Created', (one) => (one.created_at ? moment(one.created_at) : '–'), 'number'],
        ]),
        pager('payments', params, next),
      ])),
  ];
}
