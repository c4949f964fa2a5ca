// @ts-check
/** @import {Entry, Page} from './types.js' */
import { Refusal, get, path } from './api.js';
import { h } from './dom.js';
import { liveEvents } from './events.js';
import { Feed } from './feed.js';
import { bytes, count, counted, moment, span } from './format.js';
import { badge, card, heading, href, keyOf, literal, loaded, pager, search, table, unavailable, valueOf } from './widgets.js';

const pageSize = 25;

/** @type {Page} */
export const maps = (visit) => (visit.params.has('map') ? oneMap(visit) : allMaps(visit));

/** @type {Page} */
const allMaps = () => (status) => [
  heading('Maps'),
  card('All maps', null, !status.maps ? unavailable() : table(status.maps, (map) => map.name,
    status.caller.limited ? 'This token reaches no map that exists.' : 'There is no map yet. One exists from its first write.', [
    ['Map', (map) => h('a', { href: href('maps', { map: map.name }) }, map.name)],
    ['Plugin', (map) => map.plugin],
    ['Kept in', (map) => map.storage],
    ['Indexes', (map) => map.indexes?.join(', ')],
    ['Entries', (map) => count(map.entries), 'number'],
    ['With a deadline', (map) => count(map.expiring), 'number'],
    ['Overdue', (map) => (map.overdue ? badge(count(map.overdue), 'warning') : '0'), 'number'],
    ['Size', (map) => bytes(map.bytes), 'number'],
  ])),
];

/** @type {Page} */
function oneMap({ params, signal, watchman }) {
  const [map, where, cursor] = ['map', 'where', 'cursor'].map((name) => params.get(name) ?? '');
  const curly = /[‘’“”]/.test(where.replace(/'[^']*'/g, ''));
  const found = new Feed(async () => {
    if (curly) throw new Refusal(400, "The predicate has curly quotes, as a word processor makes them. Type straight ones: merchant = 'M1'.");
    /** @type {{entries: Entry[], next: string}} */
    const page = await get(path`v1/maps/${map}/entries?base64=true&where=${where}&cursor=${cursor}&limit=${pageSize}`, signal);
    /** @type {{count: number}} */
    const total = await get(path`v1/maps/${map}/count?where=${where}`, signal);
    return { ...page, ...total };
  }, signal, { scan: true });
  const events = curly ? () => null : liveEvents(map, where, signal);

  /** @param {Entry} entry */
  const countdown = ({ expires_at: deadline }) => {
    if (!deadline) return h('span', { class: 'muted' }, 'never');
    const left = (Date.parse(deadline) - watchman.now()) / 1000;
    return h('time', { datetime: deadline, title: moment(deadline), class: left < 10 && 'warning' }, left > 0 ? span(Math.ceil(left)) : 'due');
  };
  return (status) => [
    heading(map, h('a', { href: '#maps' }, 'Maps')),
    search({ label: 'WHERE', value: where, example: "merchant = 'M1' AND amount > 5000", action: 'Search' }, (text) => {
      location.hash = href('maps', { map, where: text });
      if (text === where) found.refresh();
    }),
    found.data?.count === 0 && status.maps?.every(({ name }) => name !== map)
      ? h('p', { class: 'problem', role: 'alert' }, 'There is no map of this name. Maps lists those that exist.')
      : h('div', { class: 'split' },
        card('Entries', !found.error && found.data && counted(found.data.count, 'entry', 'entries'), ...loaded(found, ({ entries, next }) => [
          table(entries, keyOf, where ? 'No entry matches.' : 'There is no entry.', [
            ['Key', (entry) => literal(keyOf(entry))],
            ['Value', valueOf, 'wide'],
            ['Expires in', countdown, 'number'],
          ]),
          pager('maps', params, next),
        ])),
        events()),
  ];
}
