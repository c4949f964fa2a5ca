// @ts-check
/** @import {Child, Page, Payment, Payments, Status} from './types.js' */
/** @import {Column, Tone} from './widgets.js' */
import { Refusal, get, path, refusedWith } from './api.js';
import { h } from './dom.js';
import { Feed } from './feed.js';
import { count, duration, moment, money, span, sum } from './format.js';
import { isReversal, mostPayments } from './watchman.js';
import { badge, card, heading, href, literal, loaded, note, row, search, table, unavailable } from './widgets.js';

/** @typedef {Record<string, number>} Digits */

/** @type {Record<string, Tone>} */
const tones = { confirmed: 'good', reversed: 'good', verified: 'good', captured: 'good', refunded: 'good', reversing: 'warning', capturing: 'warning', refunding: 'warning' };
/** @param {string} status */
const statusBadge = (status) => badge(status, tones[status] ?? 'plain');
/** @param {Payment} payment */
const attentionBadge = ({ attention }) => attention && badge(attention.replaceAll('_', ' '), 'danger');
/** When the payment took its present status. @param {Payment} payment */
const since = (payment) => Date.parse(payment.history.at(-1)?.at ?? payment.created_at);

/** @type {Page} */
export function payments(visit) {
  const id = visit.params.get('id') ?? '';
  /** @type {Feed<Digits>} */
  const digits = new Feed(() => get('console/currencies.json', visit.signal), visit.signal, { every: 3_600_000 });
  const body = (id ? onePayment : owed)(visit, () => digits.data ?? {});
  return (status) => [
    id ? heading(id, h('a', { href: '#payments' }, 'Payments')) : heading('Payments'),
    search({ label: 'Payment ID', value: id, example: 'order-00042', action: 'Look up' }, (text) => {
      location.hash = href('payments', { id: text });
    }),
    ...body(status),
  ];
}

/** @typedef {(visit: import('./types.js').Visit, digits: () => Digits) => (status: Status) => Child[]} Part */

/** @type {Part} */
function owed({ signal, watchman }, digits) {
  /** @type {Feed<Payments>} */
  const reversing = new Feed(() => get(path`v1/card/payments?status=reversing&limit=${mostPayments}`, signal), signal, { scan: true });

  /** @param {Payments} list @param {string} whenEmpty @param {Column<Payment>} state */
  const show = (list, whenEmpty, state) => [
    table(list.payments.toSorted((a, b) => since(a) - since(b)), (payment) => payment.id, whenEmpty, [
      ['Payment', (payment) => h('a', { href: href('payments', { id: payment.id }) }, literal(payment.id))],
      ['Merchant', (payment) => literal(payment.merchant)],
      ['Acquirer', (payment) => payment.acquirer],
      state,
      ['Amount', (payment) => money(payment.amount, payment.currency, digits()), 'number'],
      ['For', (payment) => span((watchman.now() - since(payment)) / 1000), 'number'],
    ]),
    list.next && note(`These are ${mostPayments} of more. For all, run paygrid payment list.`),
  ];

  /** @param {Payments} list */
  const totals = (list) => [...Map.groupBy(list.payments.filter((payment) => payment.currency), (payment) => payment.currency)]
    .map(([currency, some]) => `${list.next ? 'over ' : ''}${money(sum(some, (payment) => payment.amount), currency, digits())}`).join(' + ');

  return ({ lanes, maps }) => {
    if (refusedWith(reversing.error, 404)) return [note('This node takes no card payments: its grid.yaml has no section plugins.cardpay.')];
    // A record says "reversing" only once its listener has run. The listener's backlog holds the rest too.
    const reversals = lanes?.filter(isReversal);
    return [
      reversals?.length !== 0 && card('Owed to each acquirer', 'reversals, captures and refunds', !reversals ? unavailable() : table(reversals, (subscription) => subscription.lane, '', [
        ['Acquirer', (subscription) => row(h('a', { href: href('lanes', { lane: subscription.lane }) }, subscription.map?.replace('cardpay.pending.', '')), subscription.paused && badge('paused', 'danger'))],
        ['Overdue', (subscription) => count(maps?.find((map) => map.name === subscription.map)?.overdue ?? 0), 'number'],
        ['To send', (subscription) => count(subscription.pending), 'number'],
        ['Oldest', (subscription) => (subscription.pending ? span(subscription.oldest_seconds) : '–'), 'number'],
        ['Given up', (subscription) => (subscription.dead ? badge(count(subscription.dead), 'danger') : '0'), 'number'],
      ])),
      card('Reversals under way', !reversing.error && reversing.data && totals(reversing.data), ...loaded(reversing, (list) =>
        show(list, reversals?.some((subscription) => subscription.pending) ? 'None has begun; the table above counts what waits.' : 'No payment is being reversed.',
          ['Why', (payment) => row(payment.history.at(-1)?.reason, attentionBadge(payment))]))),
      watchman.attention && card('Marked for an operator', null, ...loaded(watchman.attention, (list) =>
        show(list, 'No payment is marked.', ['Status', (payment) => row(statusBadge(payment.status), attentionBadge(payment))]))),
    ];
  };
}

/** @type {Part} */
function onePayment({ params, signal }, digits) {
  const id = params.get('id') ?? '';
  /** @type {Feed<Payment>} */
  const feed = new Feed(async () => {
    // A browser resolves these even when they are percent-encoded.
    if (id === '.' || id === '..') throw new Refusal(400, 'A browser cannot ask for this ID.');
    return get(path`v1/card/payments/${id}`, signal);
  }, signal);

  return () => loaded(feed, (payment) => {
    const facts = {
      Amount: money(payment.amount, payment.currency, digits()), Merchant: payment.merchant, System: payment.system, Card: payment.card,
      Acquirer: payment.acquirer, Reference: payment.reference, 'Response code': payment.response_code, 'Approval code': payment.approval_code,
      Captured: payment.captured_amount !== undefined && money(payment.captured_amount, payment.currency, digits()),
    };
    return [
      h('div', { class: 'split' },
        card('History', null, h('ol', { class: 'history' }, ...payment.history.map((stage) => h('li', {},
          row(statusBadge(stage.status), stage.reason),
          h('small', {}, moment(stage.at), stage.duration_ms !== undefined && `, for ${duration(stage.duration_ms / 1000)}`))))),
        card('Payment', row(attentionBadge(payment), statusBadge(payment.status)), h('dl', { class: 'facts' },
          ...Object.entries(facts).flatMap(([label, value]) => (value ? [h('dt', {}, label), h('dd', {}, literal(value))] : []))))),
      ...Object.entries({ Capture: payment.captures, Refund: payment.refunds }).map(([kind, list]) => !!list?.length && card(`${kind}s`, null, table(list, (one) => one.id, '', [
        [kind, (one) => literal(one.id)],
        ['Status', (one) => row(statusBadge(one.status), one.response_code)],
        ['Asked for', (one) => moment(one.created_at)],
        ['Amount', (one) => money(one.amount, payment.currency, digits()), 'number'],
      ]))),
    ];
  });
}
