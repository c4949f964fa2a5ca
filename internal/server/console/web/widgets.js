// @ts-check
// The parts that pages share.
/** @import {Child, Stored} from './types.js' */
/** @import {Feed} from './feed.js' */
import { explain } from './api.js';
import { h } from './dom.js';
import { span } from './format.js';

/** @typedef {'good' | 'warning' | 'danger' | 'plain'} Tone */

/** @param {string} page @param {Record<string, string>} params */
export const href = (page, params) => `#${page}?${new URLSearchParams(Object.entries(params).filter(([, value]) => value))}`;

/** @param {string} text @param {Child} [parent] A link to the page above. */
export const heading = (text, parent) => h('h1', { tabindex: -1 }, parent, parent && h('span', { class: 'muted' }, ' / '), text);

/** @param {string} title @param {Child} aside @param {Child[]} children */
export const card = (title, aside, ...children) =>
  h('section', { class: 'card', 'data-key': title, 'aria-label': title },
    h('header', {}, h('h2', {}, title), h('div', { class: 'aside' }, aside)), ...children);

/** @param {string} text @param {Tone} tone */
export const badge = (text, tone) => h('span', { class: `badge ${tone}` }, text);

/** @param {Child[]} children */
export const note = (...children) => h('p', { class: 'note' }, ...children);

/** @param {string} text @param {() => void} onclick @param {string} [label] For when the text alone does not say of what. */
export const button = (text, onclick, label) => h('button', { type: 'button', 'data-key': text, 'aria-label': label, onclick }, text);

/** @param {Child[]} children */
export const row = (...children) => h('div', { class: 'row' }, ...children);

/** @param {Record<string, Child>} all Those without a value are left out. */
export const facts = (all) =>
  h('dl', { class: 'facts' }, ...Object.entries(all).flatMap(([label, value]) => (value ? [h('dt', {}, label), h('dd', {}, value)] : [])));

/** Stands for a part of the status that the node could not gather. */
export const unavailable = () => h('p', { class: 'problem' }, 'This cannot be shown until every shard answers.');

/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => Child, kind?: 'number' | 'wide' | 'actions']} Column
 */

/**
 * @template T
 * @param {T[]} items @param {(item: T) => string} key @param {string} whenEmpty @param {(Column<T> | false)[]} columns
 */
export function table(items, key, whenEmpty, columns) {
  if (items.length === 0) return note(whenEmpty);
  const shown = columns.filter((column) => column !== false);
  return h('div', { class: 'scroll' }, h('table', { class: 'list' },
    h('thead', {}, h('tr', {}, ...shown.map(([title, , kind]) => h('th', { scope: 'col', class: kind }, title)))),
    h('tbody', {}, ...items.map((item) =>
      h('tr', { 'data-key': key(item) }, ...shown.map(([title, cell, kind]) => h('td', { class: kind, 'data-label': title }, cell(item))))))));
}

/**
 * Shows a feed's answer under its age, or why there is none. An old answer is not shown beside a failure.
 * @template T
 * @param {Feed<T>} feed @param {(data: T) => Child[]} show @returns {Child[]}
 */
export function loaded(feed, show) {
  if (feed.error) return [h('p', { class: 'problem', role: 'alert', 'data-key': 'problem' }, explain(feed.error))];
  return feed.data === undefined ? [note('Loading…')] : [age(feed), ...show(feed.data)];
}

/** Says when a feed was read. Once it is stale, all that follows in the same parent turns grey. @param {Feed<unknown>} feed */
export const age = ({ at, stale }) =>
  h('small', { class: stale ? 'age late warning' : 'age', 'data-key': 'age' }, `${stale ? 'Stale: last read' : 'Read'} ${span((Date.now() - at) / 1000)} ago`);

/**
 * Links to the pages before and after. The node's cursors only lead on, so the address keeps those that led here.
 * @param {string} page @param {URLSearchParams} params The visit's, whose `cursor` the page sends. @param {string | undefined} next
 */
export function pager(page, params, next) {
  const trail = [...params.getAll('back'), params.get('cursor') ?? ''].filter(Boolean);
  /** @param {string} text @param {string[]} cursors */
  const link = (text, cursors) => {
    const query = new URLSearchParams([...params].filter(([name]) => name !== 'back' && name !== 'cursor'));
    cursors.forEach((cursor, i) => query.append(i < cursors.length - 1 ? 'back' : 'cursor', cursor));
    return h('a', { href: `#${page}?${query}`, 'data-key': text }, text);
  };
  return (trail.length > 0 || !!next) && h('footer', { class: 'row pager' },
    trail.length > 1 && link('First page', []), trail.length > 0 && link('Previous page', trail.slice(0, -1)),
    h('span', { class: 'muted' }, `Page ${trail.length + 1}`), !!next && link('Next page', [...trail, next]));
}

/**
 * A form of several fields, which puts those that are filled into the page's address. The key / reaches the first.
 * @param {string} page @param {URLSearchParams} params
 * @param {{name: string, label: string, example?: string, choices?: string[]}[]} fields
 */
export function filters(page, params, fields) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const filled = [...new FormData(/** @type {HTMLFormElement} */ (event.target))].map(([name, value]) => [name, String(value).trim()]);
    location.hash = href(page, Object.fromEntries(filled));
  };
  return h('form', { class: 'filters', role: 'search', onsubmit },
    ...fields.map(({ name, label, example, choices }, i) => h('label', {}, label, choices
      ? h('select', { name }, ...['', ...choices].map((value) => h('option', { value, selected: value === params.get(name) }, value || 'any')))
      : h('input', { id: i === 0 && 'search', name, value: params.get(name) ?? '', placeholder: example, autocomplete: 'off', spellcheck: 'false' }))),
    h('button', { class: 'primary' }, 'Search'));
}

/**
 * A form of one field, which the key / reaches.
 * @param {{label: string, value: string, example: string, action: string}} field @param {(text: string) => void} submit
 */
export function search({ label, value, example, action }, submit) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get('text')).trim());
  };
  return h('form', { class: 'search', role: 'search', onsubmit },
    h('label', { for: 'search' }, label),
    h('input', { id: 'search', name: 'text', value, placeholder: example, autocomplete: 'off', spellcheck: 'false', 'aria-keyshortcuts': '/' }),
    h('button', { class: 'primary' }, action));
}

/** Stored text, kept from reordering the text around it. @param {string} text */
export const literal = (text) => h('bdi', { class: 'literal' }, text);

/** @param {Stored} stored */
export const keyOf = (stored) => (stored.key_base64 ? `base64:${stored.key_base64}` : stored.key ?? '');

const shortValue = 120;
const longValue = 20_000;

/** A stored value as it was written, on one line, which opens if there is more of it. @param {Stored} stored Read with base64=true. */
export function valueOf({ value_base64: encoded = '' }) {
  let text;
  try {
    // As a stream, since the cut may fall inside a character.
    text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })
      .decode(Uint8Array.from(atob(encoded.slice(0, 8 * longValue)), (c) => c.charCodeAt(0)), { stream: encoded.length > 8 * longValue });
  } catch { /* not text */ }
  if (text === undefined || /[\0-\x08\x0b\x0c\x0e-\x1f]/.test(text)) text = `base64:${encoded}`;
  if (text.length <= shortValue && !text.includes('\n')) return literal(text);
  return h('details', {}, h('summary', {}, literal(clip(text.replace(/\s+/g, ' '), shortValue))), h('pre', {}, clip(text, longValue)));
}

/** @param {string} text @param {number} most */
const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
