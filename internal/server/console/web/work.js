// @ts-check
// The work list: the payments that need an operator, oldest first.
/** @import {Page, Status} from './types.js' */
/** @import {QRMark, Sum, Work} from './payment-types.js' */
/** @import {Desk} from './payment-actions.js' */
/** @import {Money} from './money.js' */
/** @import {Tone} from './widgets.js' */
import { get, path } from './api.js';
import { h } from './dom.js';
import { Feed } from './feed.js';
import { count, span } from './format.js';
import { isReversal } from './money.js';
import { qrButtons, settleButton } from './payment-actions.js';
import { markBadge, nextStep, qrSteps, spaced } from './payment-words.js';
import { badge, card, heading, href, literal, loaded, note, pager, row, table, unavailable } from './widgets.js';

// QR marks come in no order, so the page sorts them, and reads this many pages of 100 at most.
const mostQRPages = 10;

/** @param {string} label @param {[string, string]} total @param {Tone} tone @param {string} target */
const tile = (label, [figure, detail], tone, target) =>
  h('a', { class: `card tile ${tone}`, href: target }, h('span', {}, label), h('strong', {}, figure), h('small', {}, detail || 'none'));

/** The reversals that are owed, by the payments' own records. @param {Money} money */
export function owedTile(money) {
  const data = money.sums.cardpay;
  if (!data) return tile('Reversals owed', ['?', 'not just read'], 'plain', '#work');
  return tile('Reversals owed', money.total(data.reversals_owed, data.at_least), data.at_risk.length ? 'danger' : 'plain',
    data.at_risk.length ? '#work?at_risk=true' : '#payments?status=reversing');
}

/** @param {Desk} desk @param {Work} work @param {Status} status */
export function workActions(desk, work, { caller, lanes }) {
  const lane = `cardpay.pending.${work.payment.acquirer}/reverse`;
  const unsent = (work.at_risk || work.settle_ends) && lanes?.some((one) => one.lane === lane);
  return row(unsent && h('a', { href: href('lanes', { lane }) }, 'Listener'), caller.admin && settleButton(desk, work));
}

/** @param {AbortSignal} signal */
async function qrMarks(signal) {
  /** @type {{payments: QRMark[], next?: string}} */
  const all = { payments: [] };
  for (let i = 0; i < mostQRPages && (i === 0 || all.next); i++) {
    /** @type {typeof all} */
    const page = await get(path`v1/qr/payments/marked?cursor=${all.next ?? ''}`, signal);
    [all.payments, all.next] = [[...all.payments, ...page.payments], page.next];
  }
  all.payments.sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
  return all;
}

/** @type {Page} */
export function work({ params, signal, watchman }) {
  const { money } = watchman;
  const query = new URLSearchParams([...params].filter(([name]) => name !== 'back'));
  /** @type {Feed<{work: Work[], next?: string}> | undefined} */
  let cards;
  /** @type {Feed<{payments: QRMark[], next?: string}> | undefined} */
  let codes;
  const desk = { money, done: () => [cards, codes].forEach((feed) => feed?.refresh()) };
  /** @param {string} time */
  const age = (time) => span((watchman.now() - Date.parse(time)) / 1000);
  /** @param {string} label @param {Sum[]} sums @param {Tone} tone @param {string} target @param {boolean} [atLeast] */
  const sumTile = (label, sums, tone, target, atLeast) => tile(label, money.total(sums, atLeast), sums.length ? tone : 'plain', target);

  return (status) => {
    const { cardpay: byCard, qrpay: byQR } = money.sums;
    if (money.has('cardpay')) cards ??= new Feed(() => get(`v1/card/work?${query}`, signal), signal, { scan: true });
    if (money.has('qrpay')) codes ??= new Feed(() => qrMarks(signal), signal, { scan: true });
    return [
      heading('Work list'),
      !cards && !codes && (status.summaries ? note('This node takes no card or QR payments that this token reaches.') : unavailable()),
      h('div', { class: 'tiles' }, money.has('cardpay') && owedTile(money),
        byCard && sumTile('Not getting through', byCard.at_risk, 'danger', '#work?at_risk=true'),
        byCard && sumTile('Other card marks', byCard.marked, 'warning', '#work'),
        byQR && sumTile('QR marks', byQR.marked, 'warning', '#work', byQR.at_least)),
      cards && card('Card payments', params.has('at_risk') ? row('Only reversals that do not get through', h('a', { href: '#work' }, 'Show all')) : 'oldest first',
        ...loaded(cards, (page) => [
          table(page.work, ({ payment }) => payment.id, params.size ? 'None here.' : 'No card payment needs an operator.', [
            ['Payment', ({ payment }) => h('div', {}, h('a', { href: href('payments', { id: payment.id }) }, literal(payment.id)), h('small', {}, literal(payment.merchant), ` at ${payment.acquirer}`))],
            ['Age', ({ payment }) => age(payment.created_at), 'number'],
            ['At stake', (one) => h('strong', {}, money.format(one.at_stake, one.payment.currency)), 'number'],
            ['Next step', (one) => h('div', {}, badge(spaced(one.payment.attention ?? 'reversal_failing'), one.at_risk ? 'danger' : 'warning'), ' ', nextStep(one)), 'wide'],
            ['Action', (one) => workActions(desk, one, status), 'actions'],
          ]),
          pager('work', params, page.next),
        ])),
      codes && card('QR payments', 'oldest first', ...loaded(codes, (all) => [
        table(all.payments, (one) => `${one.id} ${one.mark}`, 'No QR payment needs an operator.', [
          ['Payment', (one) => h('div', {}, literal(one.id), h('small', {}, literal(one.merchant), `, ${one.status}`))],
          ['Age', (one) => age(one.since), 'number'],
          ['At stake', (one) => h('strong', {}, money.format(one.amount, one.currency)), 'number'],
          ['Next step', (one) => h('div', {}, markBadge(one.mark), ' ', qrSteps[one.mark], h('small', {}, literal(one.detail))), 'wide'],
          status.caller.admin && ['Action', (one) => row(...qrButtons(desk, one)), 'actions'],
        ]),
        all.next && note('There are more, and some may be older. For all, run paygrid qr payment marked.'),
      ])),
      acquirers(status),
    ];
  };
}

/** @param {Status} status */
function acquirers({ lanes, maps }) {
  const listeners = lanes?.filter(isReversal) ?? [];
  return listeners.length > 0 && card('Messages for each acquirer', 'reversals, captures and refunds', table(listeners, (one) => one.lane, '', [
    ['Acquirer', (one) => row(h('a', { href: href('lanes', { lane: one.lane }) }, one.map?.replace('cardpay.pending.', '')), one.paused && badge('paused', 'danger'))],
    ['Overdue', (one) => (maps ? count(maps.find((map) => map.name === one.map)?.overdue ?? 0) : '?'), 'number'],
    ['To send', (one) => count(one.pending), 'number'],
    ['Oldest', (one) => (one.pending ? span(one.oldest_seconds) : '–'), 'number'],
    ['Dead letters', (one) => (one.dead ? badge(count(one.dead), 'danger') : '0'), 'number'],
  ]));
}
