// @ts-check
// Listeners and queues. A subscription is either one.
/** @import {Finding, Subscription, Letter, Page, Timing} from './types.js' */
/** @import {Column} from './widgets.js' */
import { Refusal, explain, get, path, refusedWith, send } from './api.js';
import { confirmChange } from './dialog.js';
import { h } from './dom.js';
import { Feed } from './feed.js';
import { count, counted, duration, moment, span } from './format.js';
import { isReversal } from './money.js';
import { stakeOf } from './payment-actions.js';
import { badge, button, card, heading, href, keyOf, literal, loaded, note, pager, row, table, unavailable, valueOf } from './widgets.js';

const title = 'Listeners and queues';
const pageSize = 100;
const mostLetters = 10_000;

/** @type {Page} */
export const subscriptions = (visit) => (visit.params.has('lane') ? oneSubscription(visit) : allSubscriptions(visit));

/** A task may have no key. @param {Letter} letter */
const nameOf = (letter) => keyOf(letter) || `ID ${letter.id}`;

/** The key of a capture's or refund's dead letter is not its payment's ID. @param {Letter} letter Of an acquirer's listener. */
const paymentOf = (letter) => /"payment":"([^"\\]+)"/.exec(atob(letter.value_base64 ?? ''))?.[1] ?? '';

/** @param {Subscription} subscription */
const failure = ({ failing }) => failing && h('div', { class: 'failure' }, h('bdi', { class: 'error' }, failing.error),
  h('small', {}, `${counted(failing.attempts, 'attempt')} failed; waiting since ${moment(failing.since)}`));

/** @param {Timing} timing */
const mean = ({ calls, seconds }) => seconds / calls;

/** @param {Subscription} subscription */
const slowestFirst = (subscription) => Object.entries(subscription.work?.stages ?? {}).sort(([, a], [, b]) => mean(b) - mean(a));

/** @param {Finding[]} findings @returns {Column<Subscription>[]} */
function columns(findings) {
  /** @param {Subscription} subscription */
  const tone = (subscription) => (findings.some((finding) => finding.lane === subscription.lane && finding.level === 'danger') ? 'danger' : 'warning');
  /** @param {Subscription} subscription */
  const troubled = (subscription) => findings.some((finding) => finding.lane === subscription.lane);
  return [
    ['Name', (subscription) => h('div', {},
      row(h('a', { href: href('lanes', { lane: subscription.lane }) }, subscription.lane), subscription.on_expiry && badge('on expiry', 'plain'), subscription.paused && badge('paused', tone(subscription))),
      h('small', {}, subscription.target), failure(subscription))],
    ['Backlog', (subscription) => count(subscription.pending), 'number'],
    ['Oldest', (subscription) => (subscription.pending ? h('span', { class: troubled(subscription) && tone(subscription) }, span(subscription.oldest_seconds)) : '–'), 'number'],
    ['Dead letters', (subscription) => (subscription.dead ? badge(count(subscription.dead), tone(subscription)) : '0'), 'number'],
    ['Done *', ({ work }) => (work ? count(work.done) : '–'), 'number'],
    ['Failed *', ({ work }) => (work ? count(work.failed) : '–'), 'number'],
    ['Mean call *', ({ work }) => (work?.handler.calls ? duration(mean(work.handler)) : '–'), 'number'],
    ['Slowest stage *', (subscription) => slowestFirst(subscription).map(([name, timing]) => `${name}, ${duration(mean(timing))}`)[0] ?? '–', 'number'],
  ];
}

const footnote = () => h('small', { 'data-key': 'footnote' }, '* In the last 10 minutes.');

/** @type {Page} */
const allSubscriptions = () => ({ lanes: all, findings, caller }) => {
  if (!all) return [heading(title), card('Listeners', null, unavailable())];
  const sorted = all.toSorted((a, b) => Number(b.on_expiry) - Number(a.on_expiry));
  const reach = caller.limited ? ' within this token’s reach' : '';
  return [
    heading(title),
    card('Listeners', null, table(sorted.filter((subscription) => subscription.map), (subscription) => subscription.lane, `There is no listener${reach}.`, columns(findings))),
    card('Queues', null, table(sorted.filter((subscription) => !subscription.map), (subscription) => subscription.lane, `There is no queue${reach}.`, columns(findings))),
    footnote(),
  ];
};

/** @type {Page} */
function oneSubscription({ params, signal, watchman }) {
  const name = params.get('lane') ?? '';
  const [first, listener] = name.split('/');
  const address = listener ? path`v1/listeners/${first}/${listener}` : path`v1/queues/${first}`;
  // The node lists from the oldest on, so a cursor is the number to skip.
  const skip = Math.max(Math.trunc(Number(params.get('cursor'))) || 0, 0);
  /** @type {Feed<{dead_letters: Letter[]}>} */
  const dead = new Feed(() => get(`${address}/dead?base64=true&limit=${Math.min(skip + pageSize + 1, mostLetters)}`, signal), signal, { scan: true });

  /** Goes by ID, so that none is touched that arrived since. @param {string} verb @param {Letter[]} letters @param {AbortSignal} stop */
  const each = async (verb, letters, stop) => {
    let gone = 0;
    for (const [i, { id }] of letters.entries()) {
      await send('POST', `${address}/${verb}?${path`id=${id}`}`, undefined, stop).catch((error) => {
        if (refusedWith(error, 404)) gone++;
        else throw i === 0 ? error : new Refusal(409, `It stopped after ${i} of ${letters.length}. ${explain(error)}`);
      });
    }
    if (gone > 0) throw new Refusal(404, `Somebody had already retried or dropped ${gone} of ${letters.length}. Nothing is left to do.`);
  };

  /** @param {'Retry' | 'Drop'} action @param {Subscription} subscription @param {Letter[]} [letters] Without them, all. */
  const settle = (action, subscription, letters) => {
    const destructive = action === 'Drop';
    const which = !letters ? 'all dead letters' : letters.length === 1 ? 'this dead letter' : `these ${letters.length} dead letters`;
    const body = [
      letters ? note(literal(letters.slice(0, 5).map(nameOf).join(', ')), letters.length > 5 && ` and ${letters.length - 5} more`, ` of ${name}. Any others stay.`)
        : note(`Every one that ${name} has, also any that arrive meanwhile.`),
      note(destructive ? 'What is dropped is never delivered, and cannot be brought back.' : isReversal(subscription) ? 'What is still owed to a payment is sent to the acquirer again.' : 'The handler runs again.'),
      isReversal(subscription) && stakeOf(watchman.money, letters?.length === 1 ? paymentOf(letters[0]) : '', signal),
      destructive && subscription.on_expiry && h('p', { class: 'problem' }, isReversal(subscription)
        ? 'A payment that is still “reversing” would stay so. Retry instead, or first settle it on the work list.'
        : 'This is an expiry listener. If it reverses payments, settle them with the acquirer first.'),
    ];
    confirmChange({ title: `${action} ${which}?`, action, destructive }, body, (_, stop) =>
      (letters ? each(action.toLowerCase(), letters, stop) : send('POST', `${address}/retry?all=true`, undefined, stop)).finally(() => {
        dead.refresh();
        watchman.status.refresh();
      }));
  };

  return ({ lanes: all, findings, caller }) => {
    const top = heading(name, h('a', { href: '#lanes' }, title));
    const subscription = all?.find((candidate) => candidate.lane === name);
    if (!subscription) return [top, card('Work', null, all ? note('There is no such listener or queue within this token’s reach.') : unavailable())];
    const stages = slowestFirst(subscription);
    const shown = dead.error ? [] : dead.data?.dead_letters.slice(skip, skip + pageSize) ?? [];
    return [
      top,
      card('Work', footnote(), table([subscription], () => name, '', columns(findings))),
      stages.length > 0 && card('Stages', 'the slowest first, in the last 10 minutes', table(stages, ([stage]) => stage, '', [
        ['Stage', ([stage]) => literal(stage)],
        ['Beside the slowest', ([stage, timing]) => h('progress', { class: 'main', value: mean(timing), max: mean(stages[0][1]), 'aria-label': stage }), 'wide'],
        ['Mean', ([, timing]) => duration(mean(timing)), 'number'],
        ['Calls', ([, timing]) => count(timing.calls), 'number'],
      ])),
      card('Dead letters',
        row(subscription.dead > shown.length && `${count(shown.length)} of ${count(subscription.dead)}`,
          ...(caller.admin && shown.length > 0 ? [
            button('Retry all', () => settle('Retry', subscription)),
            button(subscription.dead > shown.length ? 'Drop these' : 'Drop all', () => settle('Drop', subscription, shown)),
          ] : [])),
        ...loaded(dead, (data) => [table(shown, (letter) => letter.id, skip ? 'There are no more.' : 'Nothing was given up.', [
          ['Key', (letter) => h('div', {}, literal(nameOf(letter)), h('small', {}, `${letter.type} ${moment(letter.created)}`))],
          ['Error and value', (letter) => h('div', {}, h('bdi', { class: 'error' }, letter.error), valueOf(letter)), 'wide'],
          ['Attempts', (letter) => count(letter.attempts), 'number'],
          caller.admin && ['Settle', (letter) => row(
            button('Retry', () => settle('Retry', subscription, [letter]), `Retry ${nameOf(letter)}`),
            button('Drop', () => settle('Drop', subscription, [letter]), `Drop ${nameOf(letter)}`)), 'actions'],
        ]), pager('lanes', params, data.dead_letters.length > skip + pageSize ? String(skip + pageSize) : undefined)])),
    ];
  };
}
