// @ts-check
// The shapes of the payment plugins' answers. Only the type checker reads this file.

/**
 * @typedef {{currency: string, payments: number, amount: number}} Sum
 * @typedef {{marked: Sum[], at_least?: boolean}} Summary
 * @typedef {Summary & {reversals_owed: Sum[], at_risk: Sum[]}} CardSummary
 *
 * @typedef {{status: string, at: string, reason?: string, by?: string, duration_ms?: number}} Stage
 * @typedef {{id: string, status: string, amount: number, trace: number, reference: string, created_at: string, by?: string,
 *   response_code?: string, final?: boolean, sent?: boolean, repeated?: boolean, unverified?: boolean, unanswered?: boolean,
 *   retained?: boolean}} Transfer
 * @typedef {{status: string, amount: number, attempts: number, last_attempt_at?: string, last_answer?: string,
 *   response_code?: string, settled_by?: string}} Reversal
 * @typedef {{attention?: string, transfer?: string, at: string, by?: string}} Settlement
 * @typedef {{id: string, status: string, system: string, merchant: string, amount: number, currency: string, card: string,
 *   acquirer: string, trace: number, reference: string, response_code?: string, approval_code?: string, eci?: string,
 *   attention?: string, created_at: string, history: Stage[], capture?: string, capture_before?: string, verify?: boolean,
 *   initiator?: string, metadata?: Record<string, string>, captured_amount?: number, captures?: Transfer[],
 *   refunds?: Transfer[], reversal?: Reversal, settlements?: Settlement[]}} Payment
 * @typedef {{payment: Payment, at_risk: boolean, at_stake: number, settle_ends?: 'reversal' | 'capture' | 'refund'}} Work
 *
 * @typedef {{id: string, status: string, merchant: string, amount: number, currency: string, reference?: string,
 *   reason?: string, created_at?: string}} QRPayment
 * @typedef {QRPayment & {mark: string, detail: string, since: string}} QRMark
 */

export {};
