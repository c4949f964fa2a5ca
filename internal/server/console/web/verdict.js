// @ts-check
// The banner above every page, which says whether money is at risk.
/** @import {Child, Finding, Member} from './types.js' */
/** @import {Watchman} from './watchman.js' */
import { Refusal } from './api.js';
import { h } from './dom.js';
import { span, timeOfDay } from './format.js';
import { href } from './widgets.js';

/** @typedef {{level: 'good' | 'warning' | 'danger' | 'unknown', headline: string, details: Child[][]}} Verdict */

const headlines = {
  danger: 'Money is at risk',
  unknown: 'Cannot tell whether money is at risk',
  warning: 'No reversal is held up, but something needs a look',
};
const marks = { good: '✓', warning: '!', danger: '!', unknown: '?' };
const mostDetails = 6;

/** @param {Watchman} watchman @returns {Verdict} */
export function judge(watchman) {
  const { data: status, error } = watchman.status;
  if (error) return unreachable(watchman, error);
  if (!status) return { level: 'unknown', headline: 'Connecting', details: [] };
  const { findings } = status;
  if (watchman.status.stale) {
    // An alarm stands until an answer takes it back.
    const alarms = findings.filter((finding) => finding.level === 'danger');
    const level = alarms.length > 0 ? 'danger' : 'unknown';
    const slow = `Node ${status.node} is slow: it last answered ${span((Date.now() - watchman.status.at) / 1000)} ago, and what is below is that old.`;
    return { level, headline: headlines[level], details: [[slow], ...alarms.map(detail)] };
  }
  if (findings.length > 0) {
    const { level } = findings[0];
    const headline = level === 'warning' && status.caller.limited ? 'Something needs a look' : headlines[level];
    return { level, headline, details: findings.map(detail) };
  }
  if (status.caller.tenant && status.summaries?.cardpay) return { level: 'unknown', headline: 'None of your card payments needs an operator', details: [['This token sees only its own payments.']] };
  if (status.caller.limited) {
    return { level: 'unknown', headline: 'Nothing is wrong within this token’s reach', details: [['It does not reach the whole cluster.']] };
  }
  return { level: 'good', headline: 'No money is at risk', details: [['Every shard has a leader, and no expiry listener is stuck, paused or has given up.']] };
}

/** @param {Finding} finding @returns {Child[]} */
function detail(finding) {
  const target = finding.lane ? href('lanes', { lane: finding.lane }) : finding.href;
  return [target ? h('a', { href: target }, finding.text) : finding.text, finding.advice && h('small', {}, finding.advice)];
}

/** @param {Watchman} watchman @param {unknown} error @returns {Verdict} */
function unreachable({ heard, status: { data: status } }, error) {
  const others = status?.cluster?.nodes.filter((node) => node.name !== status.node && node.ports?.http) ?? [];
  /** @type {Child[][]} */
  const details = [[
    heard > 0 && `It last answered at ${timeOfDay(heard)}, ${span((Date.now() - heard) / 1000)} ago, and what is below is that old. `,
    error instanceof Refusal && `${error.message} `, 'The console keeps trying.',
  ]];
  if (others.length > 0) details.push(['Other nodes:', ...others.flatMap((node) => [' ', h('a', { href: consoleOf(node) }, node.name)])]);
  return { level: 'danger', headline: `${status ? `Node ${status.node}` : 'The node'} is unreachable`, details };
}

/** A port that is bound to every interface is reached at the node's cluster address. @param {Member} node */
function consoleOf(node) {
  const address = (node.ports?.http ?? '').replace(/^(0\.0\.0\.0|\[::\])(?=:)/, node.addr.replace(/:\d+$/, ''));
  return `${location.protocol}//${address}/${location.hash}`;
}

/** @param {Verdict} verdict @param {Child} age */
export const banner = ({ level, headline, details }, age) =>
  h('section', { class: `verdict ${level}`, 'aria-label': 'Verdict' },
    h('span', { class: 'mark', 'aria-hidden': 'true' }, marks[level]),
    h('div', {}, h('strong', { role: 'status' }, headline),
      h('ul', {}, ...details.slice(0, mostDetails).map((parts) => h('li', {}, ...parts)),
        details.length > mostDetails && h('li', {}, h('a', { href: '#cluster' }, `And ${details.length - mostDetails} more.`)))),
    age);
