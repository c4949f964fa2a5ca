// @ts-check
// The picture of the cluster: a row for each node, a column for each shard.
/** @import {Cluster, Member, Shard} from './types.js' */
import { h } from './dom.js';
import { bytes, counted } from './format.js';
import { badge, card, row } from './widgets.js';

/** @param {Member} node */
export const isUp = (node) => node.state === 'alive' || node.state === 'draining';

/** @param {Cluster} cluster @param {string} self */
export function placement({ nodes, shards, moving }, self) {
  return card('Nodes and shards', row(moving && nodes.every(isUp) && badge('rebalancing', 'plain'), `as ${self} sees them`),
    h('div', { class: 'scroll' }, h('table', { class: 'placement' },
      h('thead', {}, h('tr', {}, h('th', { scope: 'col' }, 'Node'), ...shards.map((shard) =>
        h('th', { scope: 'col' }, `Shard ${shard.id}`,
          shard.leader ? h('small', {}, counted(shard.entries, 'entry', 'entries')) : h('small', { class: 'danger' }, 'no leader'))))),
      h('tbody', {}, ...nodes.map((node) =>
        h('tr', { 'data-key': node.name }, member(node), ...shards.map((shard) => h('td', { 'data-label': `Shard ${shard.id}` }, replica(node, shard)))))))));
}

/** @param {Member} node */
function member(node) {
  const memory = bytes(node.memory_used) + (node.memory_budget ? ` of ${bytes(node.memory_budget)}` : '');
  return h('th', { scope: 'row' },
    row(node.name, badge(node.state, node.state === 'alive' ? 'good' : node.state === 'dead' ? 'danger' : 'warning')),
    h('small', {}, [node.addr, node.zone, isUp(node) && memory].filter(Boolean).join(' · ')));
}

/** @param {Member} node @param {Shard} shard */
function replica(node, shard) {
  if (!shard.replicas.includes(node.name)) return null;
  const role = shard.leader === node.name ? 'leader' : isUp(node) ? 'replica' : 'down';
  return h('span', { class: `seat ${role}` }, role);
}
