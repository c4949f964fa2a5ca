// @ts-check
/** @import {Limit, Page, Use} from './types.js' */
import { Refusal, get, path, send } from './api.js';
import { confirmChange } from './dialog.js';
import { h, redraw } from './dom.js';
import { Feed } from './feed.js';
import { count } from './format.js';
import { badge, button, card, heading, literal, loaded, note, row, table } from './widgets.js';

const fewest = 8;

/** A maximum of 0 is always full. @param {Use} use */
const share = ({ used, max }) => (max > 0 ? used / max : used + 1);
/** @param {Use} use */
const tone = (use) => (share(use) >= 1 ? 'danger' : share(use) >= 0.8 ? 'warning' : 'main');
/** @param {Use} a @param {Use} b */
const busierFirst = (a, b) => share(b) - share(a) || b.used - a.used;
/** @param {Limit} limit */
const nameOf = (limit) => `${limit.map} / ${limit.name}`;

/** What each maximum holds for, unless for all entries together. @param {Limit} limit */
const groupOf = (limit) => (limit.per_tag ? 'hash tag' : limit.by);

/** @type {Page} */
export function limits({ signal }) {
  /** @type {Feed<{limits: Limit[]}>} */
  const feed = new Feed(() => get('v1/limits', signal), signal);
  /** @type {Map<string, number>} Each limit's refusals when the page first saw it. */
  const refusedBefore = new Map();
  /** @type {Set<string>} */
  const expanded = new Set();
  /** @type {Map<string, Set<string>>} The limits, and the values of each, in the order in which they were first shown. */
  const places = new Map();

  /** @param {Limit} limit @param {Use} [use] The value to change it for, if not for all. */
  const change = (limit, use) => {
    const address = path`v1/limits/${limit.map}/${limit.name}`;
    const body = [
      h('label', {}, 'Maximum', h('input', { name: 'max', type: 'number', min: 0, step: 1, required: true, value: (use ?? limit).max })),
      groupOf(limit) && h('label', {}, `Only for this ${groupOf(limit)}`, h('input', { name: 'value', value: use?.value, placeholder: 'every one without an override', autocomplete: 'off' })),
      note('It applies at once, on every node. Entries that are already in stay.'),
    ];
    confirmChange({ title: `Change ${nameOf(limit)}`, action: 'Save' }, body, async (fields, stop) => {
      const typed = String(fields.get('value') ?? '');
      // A listed value may really have a space at its end.
      const value = typed === use?.value ? typed : typed.trim();
      if (typed && !value) throw new Refusal(400, `Give a ${groupOf(limit)}, or empty the field to change the maximum for every one.`);
      await send('PUT', address + (value && path`?value=${value}`), { max: Number(fields.get('max')) }, stop);
      feed.refresh();
    });
  };

  /** @param {Limit} limit @param {Use} use */
  const reset = (limit, { value }) =>
    confirmChange({ title: `Remove an override of ${nameOf(limit)}`, action: 'Remove' }, [note(literal(value), ` goes back to the maximum of ${count(limit.max)}.`)], async (_, stop) => {
      await send('DELETE', path`v1/limits/${limit.map}/${limit.name}?value=${value}`, undefined, stop);
      feed.refresh();
    });

  /** @param {Limit} limit @param {boolean} admin */
  const show = (limit, admin) => {
    const name = nameOf(limit);
    const group = groupOf(limit);
    if (!refusedBefore.has(name)) refusedBefore.set(name, limit.refused);
    const lately = limit.refused - (refusedBefore.get(name) ?? 0);
    const changeable = admin && limit.name !== 'max_entries'; // that one is a part of the map's definition
    /** @param {Use} use */
    const overridden = (use) => Object.hasOwn(limit.overrides ?? {}, use.value);
    const uses = new Map(limit.use.map((use) => [use.value, use]));
    const values = new Set([...places.get(name) ?? []].filter((value) => uses.has(value)));
    limit.use.forEach((use, i) => (i < fewest || expanded.has(name) || overridden(use)) && values.add(use.value));
    const shown = [...values].flatMap((value) => uses.get(value) ?? []);
    places.set(name, values);
    return card(name,
      row(lately > 0 && badge(`${count(lately)} since you opened this page`, 'danger'), badge(`${count(limit.refused)} refused`, limit.refused ? 'warning' : 'plain'),
        `${limit.sum ? `sum of ${limit.sum} ` : ''}at most ${count(limit.max)}${group ? ` per ${group}` : ''}`, changeable && button('Change', () => change(limit), `Change ${name}`)),
      limit.where && note('Counts entries where ', literal(limit.where)),
      table(shown, (use) => use.value, 'Nothing counts against it now.', [
        [group ?? 'Entries', (use) => (group ? row(literal(use.value), overridden(use) && badge('override', 'plain')) : 'all')],
        ['Use', (use) => h('progress', { value: share(use), class: tone(use), 'aria-label': `${use.used} of ${use.max}` }), 'wide'],
        ['In use', (use) => row(share(use) >= 1 && badge('full', 'danger'), `${count(use.used)} of ${count(use.max)}`), 'number'],
        changeable && !!group && ['Override', (use) => row(
          overridden(use) && button('Remove', () => reset(limit, use), `Remove the override for ${use.value}`),
          use.value && button('Set', () => change(limit, use), `Set the maximum for ${use.value}`)), 'actions'],
      ]),
      shown.length < limit.use.length && h('footer', {}, button(`Show ${limit.use.length - shown.length} more`, () => {
        expanded.add(name);
        redraw();
      })));
  };

  /** @param {Limit} limit */
  const place = (limit) => (places.has(nameOf(limit)) ? [...places.keys()].indexOf(nameOf(limit)) : places.size);
  const idle = { value: '', used: 0, max: 1 };
  return ({ caller }) => [
    heading('Limits'),
    ...loaded(feed, (data) => (data.limits.length === 0 ? [note(caller.limited ? 'No map within this token’s reach has a limit.' : 'No map has a limit.')] : data.limits
      .map((limit) => ({ ...limit, use: limit.use.toSorted(busierFirst) }))
      .sort((a, b) => place(a) - place(b) || busierFirst(a.use[0] ?? idle, b.use[0] ?? idle) || b.refused - a.refused)
      .map((limit) => show(limit, caller.admin)))),
  ];
}
