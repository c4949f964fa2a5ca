// @ts-check
// Who did what, the newest first.
/** @import {Page} from './types.js' */
/** @import {Tone} from './widgets.js' */
import { get } from './api.js';
import { h } from './dom.js';
import { Feed } from './feed.js';
import { counted, moment } from './format.js';
import { badge, card, filters, heading, literal, loaded, note, pager, table } from './widgets.js';

/**
 * @typedef {{id: string, at: string, token: string, address: string, node: string, action: string, target: string, outcome: string,
 *   error?: string, amount?: number, currency?: string, details?: Record<string, string>,
 *   changes?: {key: string, old: string, new: string}[], changes_omitted?: number}} Deed
 */

const pageSize = 25;
/** @type {Record<string, Tone>} */
const tones = { ok: 'good', failed: 'danger', refused: 'danger', unknown: 'warning' };
const fields = [
  { name: 'target', label: 'Target', example: 'order-00042' },
  { name: 'token', label: 'Token’s name' },
  { name: 'action', label: 'Action', example: 'card.refund' },
  { name: 'outcome', label: 'Outcome', choices: Object.keys(tones) },
  { name: 'from', label: 'From', example: '2026-12-25' },
  { name: 'until', label: 'Before', example: '2026-12-25 14:30' },
];

/** Completes a day, or a day and a time, to an instant in UTC. The node judges anything else. @param {string} text */
const instant = (text) =>
  text.replace(/^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:[\d.]+)?)?(?: UTC)?$/, (_, day, time = '00:00', seconds = ':00') => `${day}T${time}${seconds}Z`);

/** @type {Page} */
export function audit({ params, signal, watchman }) {
  const caller = watchman.status.data?.caller;
  // Each refusal would be a record in the trail.
  if (!caller?.admin || caller.limited) return () => [heading('Audit'), note('The audit trail needs an admin’s token that reaches the whole cluster.')];
  const query = new URLSearchParams({ limit: String(pageSize) });
  for (const name of [...fields.map((field) => field.name), 'cursor']) {
    const value = params.get(name);
    if (value) query.set(name, name === 'from' || name === 'until' ? instant(value) : value);
  }
  /** @type {Feed<{records: Deed[], next?: string, waiting?: number, unasked?: string[]}>} */
  const found = new Feed(() => get(`v1/audit?${query}`, signal), signal, { scan: true });

  /** @param {Deed} deed */
  const details = ({ amount, currency, details: more, changes = [], changes_omitted: omitted }) => [
    currency && watchman.money.format(amount ?? 0, currency),
    ...Object.entries(more ?? {}).map(([name, value]) => `${name}: ${value}`),
    ...changes.map((change) => `${change.key}: ${change.old || 'unset'} → ${change.new || 'unset'}`),
    omitted && `and ${counted(omitted, 'more change')}`,
  ].filter(Boolean).join('\n');

  return () => [
    heading('Audit'),
    filters('audit', params, fields),
    card('Records', 'the newest first', ...loaded(found, ({ records, next, waiting, unasked }) => [
      !!waiting && h('p', { class: 'problem' }, `No search finds ${counted(waiting, 'record')} yet, which the nodes keep in their own files.`),
      !!unasked?.length && h('p', { class: 'problem' }, `Records may be missing: ${unasked.join(', ')} did not answer.`),
      table(records, (deed) => deed.id, next ? 'None matches on this page. There may be more on the next.' : 'No record matches.', [
        ['When', (deed) => moment(deed.at)],
        ['Who', (deed) => h('div', {}, literal(deed.token || 'no valid token'), h('small', {}, `${deed.address} on ${deed.node}`))],
        ['Action', (deed) => deed.action],
        ['Target', (deed) => literal(deed.target)],
        ['Outcome', (deed) => h('div', {}, badge(deed.outcome, tones[deed.outcome] ?? 'plain'), h('small', {}, deed.error))],
        ['Details', (deed) => details(deed) && literal(details(deed))],
      ]),
      pager('audit', params, next),
    ])),
  ];
}
