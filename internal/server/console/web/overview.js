// @ts-check
/** @import {Page, Point, Status} from './types.js' */
/** @import {Tone} from './widgets.js' */
import { chart } from './chart.js';
import { h } from './dom.js';
import { count, counted, duration, roughly, span, sum } from './format.js';
import { isReversal } from './money.js';
import { isUp, placement } from './placement.js';
import { heading, note } from './widgets.js';
import { owedTile } from './work.js';

/** @type {Page} */
export const overview = ({ watchman }) => (status) => [
  h('div', { class: 'unseen' }, heading('Overview')),
  h('div', { class: 'tiles' }, ...moneyTiles(status, watchman.money), nodesTile(status)),
  status.caller.limited
    ? note('Nodes, shards and charts need a token that reaches the whole cluster.')
    : h('div', { class: 'charts', 'data-key': 'charts' }, ...charts(watchman.points, !!status.lanes && !watchman.status.stale)),
  !!status.silent?.length && note(`The charts leave out ${status.silent.join(', ')}, which gave no figures.`),
  status.cluster && placement(status.cluster, status.node),
];

/** @param {string} label @param {string} figure @param {string} detail @param {Tone} tone @param {string} [href] */
const tile = (label, figure, detail, tone, href) =>
  h(href ? 'a' : 'div', { class: `card tile ${tone}`, href }, h('span', {}, label), h('strong', {}, figure), h('small', {}, detail));

/** @param {Status} status @param {import('./money.js').Money} money */
function moneyTiles({ lanes, maps, findings }, money) {
  if (!lanes || !maps) return ['Reversals owed', 'Deadlines running', 'Dead letters'].map((label) => tile(label, '?', 'not every shard answers', 'plain'));
  const cards = lanes.some(isReversal);
  const guards = lanes.filter((subscription) => (cards ? isReversal(subscription) : subscription.on_expiry));
  const guarded = maps.filter((map) => guards.some((subscription) => subscription.map === map.name));
  // An overdue entry has not reached its listener yet, but can no longer be confirmed.
  const overdue = sum(guarded, (map) => map.overdue);
  const owed = overdue + sum(guards, (subscription) => subscription.pending + subscription.dead);
  const oldest = Math.max(0, ...guards.map((subscription) => subscription.oldest_seconds));
  const stuck = findings.some(({ level, lane: name }) => level === 'danger' && (!name || guards.some((guard) => guard.lane === name)));
  const given = sum(guards, (subscription) => subscription.dead);
  const dead = lanes.filter((subscription) => subscription.dead > 0);
  const detail = [oldest > 0 && `oldest ${span(oldest)}`, overdue > 0 && `${count(overdue)} overdue`, given > 0 && `${count(given)} given up`];
  return [
    cards ? owedTile(money) : tile('Expiries to handle', count(owed), detail.filter(Boolean).join(', ') || 'none waiting',
      owed > 0 && stuck ? 'danger' : 'plain', '#lanes'),
    tile(cards ? 'Awaiting a confirm' : 'Deadlines running', count(sum(guarded, (map) => map.expiring) - overdue),
      cards ? 'reversed unless it comes in time' : 'in maps with an expiry listener', 'plain', '#maps'),
    tile('Dead letters', count(sum(dead, (subscription) => subscription.dead)), dead.length ? `in ${counted(dead.length, 'listener or queue', 'listeners and queues')}` : 'nothing was given up',
      dead.some((subscription) => subscription.on_expiry) ? 'danger' : dead.length ? 'warning' : 'plain', '#lanes'),
  ];
}

/** @param {Status} status */
function nodesTile({ cluster }) {
  if (!cluster) return null;
  const up = cluster.nodes.filter(isUp).length;
  const led = cluster.shards.filter((shard) => shard.leader).length;
  return tile('Nodes up', `${up} of ${cluster.nodes.length}`, `${led} of ${counted(cluster.shards.length, 'shard')} led`,
    led < cluster.shards.length ? 'danger' : up < cluster.nodes.length ? 'warning' : 'plain');
}

/** @param {Point[]} points @param {boolean} current */
function charts(points, current) {
  const time = { format: duration, least: 0.01 };
  return [
    chart('Traffic', points, current, { format: (value) => `${roughly(value)}/s`, least: 10 }, [
      { name: 'requests', tone: 'main', of: (point) => point.requests },
      { name: 'over a limit', tone: 'warning', of: (point) => point.refusals },
      { name: 'failed', tone: 'danger', of: (point) => point.failures },
    ]),
    chart('Latency', points, current, time, [
      { name: 'median', tone: 'main', of: (point) => point.latency?.p50 },
      { name: 'p99', tone: 'second', of: (point) => point.latency?.p99 },
    ]),
    chart('Expiry lateness', points, current, time, [
      { name: 'median', tone: 'main', of: (point) => point.lateness?.p50 },
      { name: 'p99', tone: 'second', of: (point) => point.lateness?.p99 },
      { name: 'behind', tone: 'warning', of: (point) => point.behind },
    ]),
    chart('Backlog', points, current, { format: roughly, least: 10 }, [{ name: 'events and tasks waiting', tone: 'main', of: (point) => point.backlog }]),
  ];
}
