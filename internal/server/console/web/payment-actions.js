// @ts-check
// What an operator can do to a payment. Each action says how much it is about, and asks first.
/** @import {Money} from './money.js' */
/** @import {Payment, QRMark, Transfer, Work} from './payment-types.js' */
import { Refusal, get, path, send } from './api.js';
import { confirmChange } from './dialog.js';
import { h } from './dom.js';
import { sum } from './format.js';
import { nextStep } from './payment-words.js';
import { button, note } from './widgets.js';

/** @typedef {{money: Money, done: () => void}} Desk What the actions of one page share. */

/** The address of a card payment. @param {string} id */
export function addressOf(id) {
  // A browser resolves these even when they are percent-encoded.
  if (id === '.' || id === '..') throw new Refusal(400, 'A browser cannot ask for this ID. Use paygrid payment.');
  return path`v1/card/payments/${id}`;
}

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Work | null>} */
export const workOn = async (id, signal) => /** @type {{work: Work[]}} */ (await get(path`v1/card/work?id=${id}`, signal)).work[0] ?? null;

/**
 * Says how much the dead letters of an acquirer's listener are about.
 * @param {Money} money @param {string} id Of one payment, or empty for several. @param {AbortSignal} signal
 */
export function stakeOf(money, id, signal) {
  const unread = 'The amount could not be read. The work list has it.';
  const sums = money.sums.cardpay?.at_risk;
  if (!id) return h('p', {}, sums ? `Reversals that do not get through, at all acquirers: ${money.total(sums)[1] || 'none'}. The work list has each, and any capture or refund.` : unread);
  const line = h('p', { role: 'status' }, 'Reading the amount…');
  workOn(id, signal).then((work) => (work ? `${money.format(work.at_stake, work.payment.currency)} is at stake.` : 'The work list does not have this payment.'), () => unread)
    .then((text) => { line.textContent = text; });
  return line;
}

/** @param {Desk} desk @param {Parameters<typeof confirmChange>} question */
function ask({ money, done }, ...[titles, body, change]) {
  confirmChange(titles, body, (fields, signal) => change(fields, signal).finally(() => {
    money.refresh();
    done();
  }));
}

/** @param {Desk} desk @param {Work} work */
export function settleButton(desk, work) {
  const { id, attention, currency } = work.payment;
  const amount = desk.money.format(work.at_stake, currency);
  const effect = attention === 'capture_declined' ? `The capture of ${amount} is given up, and that amount is released to the cardholder.`
    : work.settle_ends ? `The ${work.settle_ends} of ${amount} is recorded as done, and nothing more is sent. Settle only if that money has moved, and then drop any dead letter of it.`
      : `This takes the mark away, and moves no money. It is about ${amount}.`;
  return attention && button('Settle', () => ask(desk, { title: `Settle ${id}?`, action: work.settle_ends ? `Settle ${amount}` : 'Settle', destructive: !!work.settle_ends },
    [h('p', {}, effect), note(nextStep(work))], async (_, signal) => {
      // The node settles whichever mark the payment has by then, and a dialog can stay open for long.
      const now = await workOn(id, signal);
      if (now?.payment.attention !== attention || now.at_stake !== work.at_stake || now.settle_ends !== work.settle_ends) {
        throw new Refusal(409, 'The payment has changed since this was asked, so nothing was done. Look at it again.');
      }
      return send('POST', `${addressOf(id)}/settle`, undefined, signal);
    }), `Settle ${id}`);
}

/**
 * Buttons that record how a capture or refund has ended, if its payment's mark leaves that open.
 * @param {Desk} desk @param {Payment} payment @param {'capture' | 'refund'} kind @param {Transfer} transfer
 */
export function outcomeButtons(desk, { id, currency, attention }, kind, transfer) {
  const paid = kind === 'capture' ? 'captured' : 'refunded';
  if (!attention?.startsWith(kind) || transfer.status === paid && !transfer.unverified) return [];
  const what = `${kind} ${transfer.id} of ${desk.money.format(transfer.amount, currency)}`;
  const unpaid = kind === 'capture' ? 'Its amount can be captured again while the hold lasts, and is then released.' : 'Its amount can be refunded again.';
  const open = transfer.status !== 'declined' || transfer.unverified || transfer.retained;
  return [['paid', paid, 'It counts as paid, and is not sent again.'], ...(open ? [['not paid', 'declined', unpaid]] : [])].map(([word, status, effect]) =>
    button(`It was ${word}`, () => ask(desk, { title: `Record ${what} as ${word}?`, action: `Record as ${word}`, destructive: true },
      [h('p', {}, `${effect} Go by the acquirer’s statement.`)],
      (_, signal) => send('POST', `${addressOf(id)}/settle-${kind}`, { [kind]: transfer.id, status }, signal)), `The ${kind} ${transfer.id} was ${word}`));
}

/** @param {Desk} desk @param {Payment} payment */
export function cancelButton(desk, { id, status, amount, captured_amount: captured = 0, currency }) {
  const rest = desk.money.format(amount - captured, currency);
  return ['authorized', 'held'].includes(status) && button('Reverse', () => ask(desk, { title: `Reverse ${id}?`, action: `Reverse ${rest}`, destructive: true },
    [h('p', {}, `${rest} is released to the cardholder, and can no longer be confirmed or captured.`)],
    (_, signal) => send('POST', `${addressOf(id)}/cancel`, undefined, signal)));
}

/** @param {Desk} desk @param {Payment} payment */
export function refundButton(desk, { id, status, amount, captured_amount: captured, refunds = [], currency }) {
  const charged = captured ?? (status === 'confirmed' ? amount : 0);
  const room = charged - sum(refunds, (one) => (one.status !== 'declined' || one.unverified ? one.amount : 0));
  return room > 0 && button('Refund', () => {
    const places = desk.money.places(currency);
    const most = desk.money.format(room, currency);
    // One ID for the dialog, so that a second try after a lost answer is the same refund. Digits could pass for a card number.
    const refund = `console-${String.fromCharCode(...crypto.getRandomValues(new Uint8Array(12)).map((byte) => 97 + byte % 26))}`;
    const field = h('input', { name: 'amount', required: true, inputmode: 'decimal', autocomplete: 'off' });
    const effect = h('p', { role: 'status' }, `At most ${most} can be refunded.`);
    const typed = () => {
      const [, whole, part = ''] = /^(\d+)(?:\.(\d+))?$/.exec(field.value.trim()) ?? [];
      const minor = whole && part.length <= places ? Number(whole + part.padEnd(places, '0')) : 0;
      return minor <= room ? minor : 0;
    };
    const wrong = `Give an amount up to ${most}, without commas.`;
    field.oninput = () => { effect.textContent = typed() ? `${desk.money.format(typed(), currency)} goes back to the card. This cannot be undone.` : wrong; };
    ask(desk, { title: `Refund ${id}?`, action: 'Refund', destructive: true }, [h('label', {}, `Amount in ${desk.money.format(0, currency).replace(/^\S+ /, '')}`, field), effect],
      async (_, signal) => {
        if (!typed()) throw new Refusal(400, wrong);
        return send('POST', `${addressOf(id)}/refunds`, { id: refund, amount: typed() }, signal);
      });
  });
}

/** @param {Desk} desk @param {QRMark} payment */
export function qrButtons(desk, { id, mark, amount, currency }) {
  const total = desk.money.format(amount, currency);
  const decisions = mark === 'restored'
    ? [['keep', 'Keep', `The debit of ${total} stands, and the shop is told that it is paid.`], ['cancel', 'Give back', `The payment service gives ${total} back to the customer.`]]
    : [['close', 'Close', `This moves no money, and nothing more is sent. Close it only if ${total} is back with the customer, or was never taken.`]];
  return decisions.map(([decision, verb, effect]) => button(verb, () => ask(desk, { title: `${verb} ${id}?`, action: `${verb} ${total}`, destructive: true },
    [h('p', {}, effect)], (_, signal) => send('POST', path`v1/qr/payments/${id}/settle`, { decision }, signal)), `${verb} ${id}`));
}
