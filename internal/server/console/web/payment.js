// @ts-check
// One card payment's page: all that its record, and the audit trail, say about it.
/** @import {Child, Page} from './types.js' */
/** @import {Payment, Work} from './payment-types.js' */
/** @import {Desk} from './payment-actions.js' */
import { get, path } from './api.js';
import { h } from './dom.js';
import { Feed } from './feed.js';
import { counted, duration, moment, sum } from './format.js';
import { addressOf, cancelButton, outcomeButtons, refundButton, workOn } from './payment-actions.js';
import { lastAnswer, markBadge, nextStep, spaced, statusBadge, withCode } from './payment-words.js';
import { badge, card, heading, literal, loaded, note, row, table } from './widgets.js';
import { workActions } from './work.js';

/** @typedef {{id: string, at: string, token: string, address: string, action: string, outcome: string, error?: string, amount?: number, currency?: string}} Act */
/** @typedef {{name: string, amount: number, at?: string, numbers: string, copies: string, answer: string, status?: string, buttons?: Child[]}} Message */

/** @param {Payment} payment */
const transfersOf = ({ captures = [], refunds = [] }) => [
  ...captures.map((one) => ({ kind: /** @type {const} */ ('capture'), one })), ...refunds.map((one) => ({ kind: /** @type {const} */ ('refund'), one })),
];

/** @type {Page} */
export function payment({ params, signal, watchman: { money } }) {
  const id = params.get('id') ?? '';
  /** @type {Feed<[Payment, Work | null]>} */
  const feed = new Feed(async () => [await get(addressOf(id), signal), await workOn(id, signal)], signal);
  /** @type {Feed<{records: Act[], next?: string}> | undefined} */
  let trail;
  const desk = { money, done: () => [feed, trail].forEach((one) => one?.refresh()) };

  return (status) => {
    const { admin, limited, role } = status.caller;
    if (admin && !limited && feed.data) trail ??= new Feed(() => get(path`v1/audit?target=${id}`, signal), signal, { every: 10_000 });
    return [
      heading(id, h('a', { href: '#payments' }, 'Payments')),
      ...loaded(feed, ([one, work]) => [
        h('div', { class: 'row sum' }, h('strong', {}, money.format(one.amount, one.currency)), statusBadge(one.status), markBadge(one.attention),
          role !== 'read' && row(cancelButton(desk, one), refundButton(desk, one))),
        work && card('Next step', workActions(desk, work, status), h('p', {}, h('strong', {}, `${money.format(work.at_stake, one.currency)} at stake. `), nextStep(work))),
        h('div', { class: 'split' }, card('History', null, history(desk, one)), card('Details', null, details(desk, one))),
        card('Messages to the acquirer', 'each with its last answer', table(messages(desk, one, admin), (message) => message.name, 'None is on record.', [
          ['Message', (message) => h('div', {}, literal(message.name), h('small', {}, message.numbers))],
          ['Time', (message) => (message.at ? moment(message.at) : '–')],
          ['Sent', (message) => message.copies],
          ['Answer', (message) => h('div', {}, message.status && statusBadge(message.status), ' ', message.answer, row(...message.buttons ?? []))],
          ['Amount', (message) => money.format(message.amount, one.currency), 'number'],
        ])),
      ]),
      trail && card('Audit trail', 'refused requests too', ...loaded(trail, ({ records, next }) => [
        table(records, (act) => act.id, 'No record names this payment.', [
          ['Time', (act) => moment(act.at)],
          ['Token', (act) => h('div', {}, literal(act.token || '–'), h('small', {}, act.address))],
          ['Action', (act) => act.action],
          ['Outcome', (act) => row(badge(act.outcome, act.outcome === 'ok' ? 'good' : 'warning'), act.error)],
          ['Amount', (act) => (act.amount ? money.format(act.amount, act.currency ?? feed.data?.[0].currency ?? '') : ''), 'number'],
        ]),
        next && note('These are the newest. For all, run paygrid audit list --target with this ID.'),
      ])),
    ];
  };
}

/** @param {Desk} desk @param {Payment} one */
function history({ money }, one) {
  /** @type {{at: string, by?: string, duration_ms?: number, says: Child[]}[]} */
  const events = [
    ...one.history.map((stage) => ({ ...stage, says: [statusBadge(stage.status), stage.reason] })),
    ...transfersOf(one).map(({ kind, one: { id, created_at: at, by, amount, final } }) =>
      ({ at, by, says: [badge(final ? 'final capture' : kind, 'plain'), literal(id), `of ${money.format(amount, one.currency)} asked for`] })),
    ...(one.settlements ?? []).map((settled) => ({ ...settled, says: [badge('settled', 'good'), settled.transfer ? literal(settled.transfer) : spaced(settled.attention ?? '')] })),
  ];
  return h('ol', { class: 'history' }, ...events.sort((a, b) => Date.parse(a.at) - Date.parse(b.at)).map(({ at, by, duration_ms: lasted, says }) =>
    h('li', {}, row(...says), h('small', {}, moment(at), by && ', by ', by && literal(by), lasted !== undefined && `, for ${duration(lasted / 1000)}`))));
}

/** @param {Desk} desk @param {Payment} one */
function details({ money }, one) {
  const refunded = sum(one.refunds ?? [], (refund) => (refund.status === 'refunded' ? refund.amount : 0));
  const facts = Object.entries({
    Merchant: one.merchant, System: one.system, Card: one.card, Acquirer: one.acquirer, Reference: one.reference,
    'Approval code': one.approval_code, ECI: one.eci, 'Started by': one.initiator,
    'Hold ends': one.status === 'held' && one.capture_before && moment(one.capture_before),
    Captured: one.captured_amount !== undefined && money.format(one.captured_amount, one.currency),
    Refunded: refunded > 0 && money.format(refunded, one.currency),
  });
  const metadata = Object.entries(one.metadata ?? {}).map(([key, value]) => [`metadata.${key}`, value]);
  return h('dl', { class: 'facts' }, ...[...facts, ...metadata].flatMap(([label, value]) => (value ? [h('dt', {}, label), h('dd', {}, literal(value))] : [])));
}

/** @param {Desk} desk @param {Payment} one @param {boolean} admin @returns {Message[]} */
function messages(desk, one, admin) {
  /** @param {{trace: number, reference: string}} message */
  const numbers = ({ trace, reference }) => `trace ${trace}, reference ${reference}`;
  if (!one.reference) return [];
  const { reversal, response_code: code } = one;
  const approved = one.history.some(({ status }) => status === 'authorized' || status === 'verified');
  return [
    {
      name: one.verify ? 'Verification' : one.capture === 'manual' ? 'Hold' : 'Authorization', amount: one.amount, at: one.created_at, numbers: numbers(one),
      copies: code ? 'once' : 'not known', answer: code ? withCode(approved ? 'Approved' : one.status === 'declined' ? 'Declined' : 'Answered', code) : 'None on record',
    },
    ...transfersOf(one).map(({ kind, one: transfer }) => ({
      name: `${kind === 'capture' ? 'Capture' : 'Refund'} ${transfer.id}`, amount: transfer.amount, at: transfer.created_at, numbers: numbers(transfer),
      copies: transfer.repeated ? 'more than once' : transfer.sent ? 'yes' : 'no', status: transfer.status,
      answer: [
        transfer.response_code ? `Code ${transfer.response_code}` : 'None on record', transfer.unanswered && 'a copy went unanswered',
        transfer.unverified && 'unverified', transfer.retained && 'its amount stays held',
      ].filter(Boolean).join(', '),
      buttons: admin ? outcomeButtons(desk, one, kind, transfer) : [],
    })),
    ...(reversal ? [{
      name: one.status === 'confirmed' ? 'Release of the rest' : 'Reversal', amount: reversal.amount, at: reversal.last_attempt_at, numbers: numbers(one),
      copies: ['no', 'once'][reversal.attempts] ?? counted(reversal.attempts, 'time'), status: reversal.status,
      answer: `${lastAnswer(reversal)}${reversal.settled_by ? `; settled by ${reversal.settled_by}` : ''}`,
    }] : []),
  ].sort((a, b) => Date.parse(a.at ?? '9999') - Date.parse(b.at ?? '9999'));
}
