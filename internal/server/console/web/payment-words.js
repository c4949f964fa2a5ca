// @ts-check
// A payment's statuses, marks and answers in an operator's words.
/** @import {Reversal, Work} from './payment-types.js' */
/** @import {Tone} from './widgets.js' */
import { badge } from './widgets.js';

/** @type {Record<string, Tone>} */
const tones = {
  confirmed: 'good', reversed: 'good', verified: 'good', captured: 'good', refunded: 'good', paid: 'good',
  reversing: 'warning', capturing: 'warning', refunding: 'warning', pending: 'warning',
};

/** @param {string} name */
export const spaced = (name) => name.replaceAll('_', ' ');
/** @param {string} status */
export const statusBadge = (status) => badge(status, tones[status] ?? 'plain');
/** @param {string | undefined} mark */
export const markBadge = (mark) => mark && badge(spaced(mark), 'danger');

/** @type {Record<string, string>} */
const answers = {
  unsent: 'Not sent: the acquirer could not be reached', none: 'No answer', mismatch: 'An answer that contradicts it',
  approved: 'Approved', declined: 'Declined', not_found: 'No such payment', duplicate: 'Refused as a duplicate', undecided: 'Try again later',
};

/** @param {string} answer @param {string | undefined} code */
export const withCode = (answer, code) => (code ? `${answer}, code ${code}` : answer);
/** @param {Reversal} reversal */
export const lastAnswer = ({ last_answer: last, response_code: code }) => withCode(last ? answers[last] ?? last : 'None on record', code);

/** @type {Record<string, string>} The next step by mark. KIND stands for a capture or a refund. */
const steps = {
  approval_mismatch: 'The approval contradicted the request, so the payment is reversed. Check that the statement has no charge, then settle.',
  reversal_declined: 'The acquirer refused the reversal, so the cardholder is still charged. Ask it to take a retry, or to give the money back and then settle.',
  reversal_mismatch: 'The answer contradicted the reversal. Ask the acquirer what has moved, and settle once all is back with the cardholder.',
  reversal_stuck: 'The reversal keeps failing, and is still repeated. Mend the cause that its listener shows, or have the acquirer give the money back and then settle.',
  reversal_unmatched: 'The acquirer has no record of this payment. Check that the statement has no charge, then settle.',
  capture_declined: 'The acquirer refused a capture, whose amount stays held. Ask it why. Settle to give the capture up, or record on the payment’s page that it was paid.',
  refund_declined: 'The acquirer refused a refund. Check in the statement that it was not paid, refund again if it is still due, then settle.',
  KIND_stuck: 'A KIND keeps failing, and is still repeated. Mend the cause that its listener shows, or ask the acquirer and record the outcome on the payment’s page.',
  KIND_mismatch: 'The answer contradicted a KIND. Ask the acquirer what has moved, and record the outcome on the payment’s page.',
  KIND_unverified: 'A KIND ended on an answer that proves nothing. Settle if the statement agrees with its status, or else correct that on the payment’s page.',
  KIND_paid_late: 'A KIND was paid after it had ended as declined. Check in the statement that its amount did not move twice, then settle.',
  KIND_held: 'A restore may have lost a KIND, so new ones are refused. Replay what the statement has and the payment lacks, then settle.',
  approval_lost: 'A restore lost the approval. Take the approval code from the statement, then settle.',
  confirm_unverified: 'It was confirmed after a restore, and may have been reversed before. Check that the statement has the charge, then settle.',
  payment_lost: 'A restore lost this payment, so no reversal can be sent. Reverse it at the acquirer, then settle.',
  late_approval: 'It was approved after the old system had reversed it. Have the acquirer reverse it again, then settle.',
  row_absent: 'The old system’s table has no row for it. Check that the statement has no charge, then settle.',
  row_stuck: 'Its row in the old system’s table is unreadable or undecided. Mend the database or start the old system’s sweep, and the mark goes.',
};

/** @param {Work} work */
export function nextStep({ payment: { attention, reversal, refunds = [] }, at_risk: atRisk, settle_ends: ends }) {
  const failing = atRisk && ends !== 'reversal' && reversal
    ? `The reversal does not get through. ${lastAnswer(reversal)}. Check the connection to the acquirer, and its listener.` : '';
  if (!attention) return failing;
  if (attention === 'refund_declined' && refunds.every((one) => one.status !== 'declined')) return 'The refused refund is now on record as paid. Settle to take the mark away.';
  const [kind] = attention.split('_');
  const step = steps[attention] ?? steps[attention.replace(kind, 'KIND')]?.replaceAll('KIND', kind) ?? 'Look this mark up in the manual.';
  return `${step} ${failing}`.trim();
}

/** @type {Record<string, string>} */
export const qrSteps = {
  contradicted: 'The payment service approved something other than was asked. Check in its ledger that all was given back, then close.',
  stuck: 'The payment service does not say what became of the debit, or does not cancel it. Mend the service, or give the money back by hand and then close.',
  restored: 'It was under way in a restored state, and its debit stands. Keep it if the shop was told that it was paid, or else give it back.',
};
