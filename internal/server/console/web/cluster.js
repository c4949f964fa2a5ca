// @ts-check
// What the cluster runs on: releases, plugins, disks, splits, the archive, and every check of the doctor.
/** @import {Check, Child, Cluster, Member, Page, Standby} from './types.js' */
/** @import {Tone} from './widgets.js' */
import { get } from './api.js';
import { h } from './dom.js';
import { Feed } from './feed.js';
import { bytes, count, duration, moment, span } from './format.js';
import { isUp } from './placement.js';
import { badge, card, facts, heading, literal, loaded, note, row, table, unavailable } from './widgets.js';

/**
 * @typedef {{shard: number, state: string, lag_seconds: number, snapshot?: string, gaps: number, error?: string}} ArchiveShard
 * @typedef {{url: string, earliest?: string, latest?: string, short?: string, error?: string, shards: ArchiveShard[]}} Archive
 */

/** @type {Record<string, Tone>} */
const tones = { ok: 'good', alive: 'good', writing: 'good', problem: 'danger', dead: 'danger', failing: 'danger', refused: 'danger', fenced: 'danger' };
/** @param {string} text */
const state = (text) => badge(text, tones[text] ?? 'warning');
/** @param {string | undefined} text */
const error = (text) => text && h('bdi', { class: 'error' }, text);

/** @type {Page} */
export function cluster({ signal, watchman }) {
  if (watchman.status.data?.caller.limited) return () => [heading('Cluster'), note('This page needs a token that reaches the whole cluster.')];
  /** @type {Feed<Archive>} Each answer lists the bucket. */
  const archived = new Feed(() => get('v1/archive', signal), signal, { every: 10_000, scan: true });
  return (status) => [
    heading('Cluster'),
    ...(status.cluster ? [standby(status.cluster.standby), nodes(status.cluster), shards(status.cluster)] : [card('Nodes', null, unavailable())]),
    card('Archive', null, ...loaded(archived, archive)),
    card('Checks', 'as paygrid doctor makes them', status.checks ? checks(status.checks) : unavailable()),
  ];
}

/** What a node that is down last said of itself is not shown. @param {(node: Member) => Child} cell @returns {(node: Member) => Child} */
const ifUp = (cell) => (node) => (isUp(node) ? cell(node) : '–');

/** @param {Cluster} cluster */
const nodes = ({ nodes: all, format }) => card('Nodes', `cluster format ${format}`, table(all, (node) => node.name, '', [
  ['Node', (node) => row(node.name, state(node.state))],
  ['Release', (node) => h('div', {}, node.version || 'the first', h('small', {}, `format\u00a0${node.format}`))],
  ['Plugins', (node) => Object.entries(node.plugins ?? {}).map(([name, version]) => (version ? `${name} v${version}` : name)).join(', ')],
  ['Drift', ifUp((node) => (node.drift ? h('span', { class: 'warning' }, literal(node.drift.join(', '))) : 'none'))],
  ['Memory', ifUp((node) => bytes(node.memory_used) + (node.memory_budget ? ` of ${bytes(node.memory_budget)}` : '')), 'number'],
  ['Maps on disk', ifUp((node) => bytes(node.disk_used)), 'number'],
  ['Disk free', ifUp((node) => (node.disk_free ? bytes(node.disk_free) : '–')), 'number'],
  ['Clock', ifUp((node) => `${count(node.skew_ms)} ms`), 'number'],
]));

/** @param {Cluster} cluster */
const shards = ({ shards: all, growth }) => card('Shards', growth && row(badge(`splitting into ${growth.shards}`, 'warning'), growth.reason),
  table(all, (shard) => String(shard.id), '', [
    ['Shard', (shard) => row(String(shard.id), shard.moving && badge('moving', 'plain'))],
    ['Leader', (shard) => shard.leader || badge('none', 'danger')],
    ['Replicas', (shard) => shard.replicas.join(', ')],
    ['Why it was split off', (shard) => shard.reason],
    ['Slots', (shard) => count(shard.slots), 'number'],
    ['Entries', (shard) => (shard.leader ? count(shard.entries) : '–'), 'number'],
  ]));

/** @param {Standby | undefined} following */
const standby = (following) => following && card('Standby', following.loading && badge('loading snapshots', 'warning'), facts({
  Follows: literal(following.from),
  'On node': following.node,
  Behind: following.behind_seconds === undefined ? 'not known' : span(following.behind_seconds),
  'Last write': following.last_write && moment(following.last_write),
  Error: error(following.error),
}));

/** @param {Archive} status */
function archive({ url, earliest, latest, short, error: why, shards: all }) {
  if (!url && all.every((shard) => shard.state === 'off')) return [note('None is set: grid.yaml has no archive.url.')];
  return [
    facts({ Place: literal(url), 'Can restore': earliest && latest ? `${moment(earliest)} to ${moment(latest)}` : why ? 'not known' : 'nothing yet', 'Ends early': short, Error: error(why) }),
    table(all, (shard) => String(shard.shard), '', [
      ['Shard', (shard) => String(shard.shard)],
      ['State', (shard) => h('div', {}, state(shard.state), error(shard.error))],
      ['Last snapshot', (shard) => (shard.snapshot ? moment(shard.snapshot) : '–')],
      ['Lag', (shard) => (['off', 'unknown'].includes(shard.state) ? '–' : duration(shard.lag_seconds)), 'number'],
      ['Gaps', (shard) => count(shard.gaps), 'number'],
    ]),
  ];
}

/** The doctor judges only the nodes and shards that answer. @param {Check[]} all */
const partly = (all) => all.some(({ check, level }) => level === 'problem' && (check === 'quorum' || check === 'nodes'));

/** @param {Check[]} all */
const checks = (all) => table(all, (found) => found.check, '', [
  ['Check', (found) => found.check],
  ['Result', (found) => (found.level === 'ok' && partly(all) ? badge('ok in what answers', 'plain') : state(found.level))],
  ['Finding', (found) => h('div', {}, found.detail, found.advice && h('small', {}, found.advice)), 'wide'],
]);
