// @ts-check
// A map's changes as they happen. EventSource cannot send a token, so the stream is read with fetch.
/** @import {Change} from './types.js' */
/** @import {Tone} from './widgets.js' */
import { explain, open, path, refusedWith } from './api.js';
import { h, redraw } from './dom.js';
import { counted, timeOfDay } from './format.js';
import { badge, card, keyOf, literal, note, row, valueOf } from './widgets.js';

const kept = 30;
/** @type {Record<string, Tone>} */
const tones = { added: 'good', expired: 'warning', evicted: 'warning', missed: 'danger' };

/**
 * Follows a map until signal ends, and returns what draws the latest events.
 * @param {string} map @param {string} where @param {AbortSignal} signal
 */
export function liveEvents(map, where, signal) {
  /** @type {{id: number, at: number, change: Change}[]} The newest first. */
  let latest = [];
  let serial = 0;
  let paused = false;
  let state = '';
  let problem = '';
  let watch = new AbortController();

  /** @param {Change[]} changes */
  const add = (changes) => {
    latest = [...changes.map((change) => ({ id: serial++, at: Date.now(), change })).reverse(), ...latest].slice(0, kept);
    redraw();
  };

  /** @param {AbortSignal} stop */
  const follow = async (stop) => {
    while (!stop.aborted) {
      try {
        const response = await open(path`v1/maps/${map}/watch?base64=true&where=${where}`, { signal: stop });
        add(state && latest[0]?.change.type !== 'missed' ? [{ type: 'missed' }] : []);
        [state, problem] = ['live', ''];
        for await (const data of batches(response)) add(data.slice(-kept).map((text) => JSON.parse(text)));
      } catch (error) {
        if (stop.aborted) return;
        problem = explain(error);
        if (refusedWith(error, 403)) return; // each try would be a record in the audit trail
      }
      state &&= 'reconnecting';
      await new Promise((resume) => setTimeout(resume, 2000));
    }
  };

  // A browser opens six connections to a node for all of its tabs, so only the latest to ask keeps a stream.
  const tabs = new BroadcastChannel('events');
  signal.addEventListener('abort', () => tabs.close());
  tabs.onmessage = () => {
    if (paused || document.hidden) return;
    toggle();
    problem = 'Another tab follows events now. Resume takes them back.';
  };
  const restart = () => {
    watch.abort();
    watch = new AbortController();
    if (!paused && !document.hidden) {
      tabs.postMessage('mine');
      follow(AbortSignal.any([signal, watch.signal]));
    }
    redraw();
  };
  const toggle = () => {
    paused = !paused;
    restart();
  };
  document.addEventListener('visibilitychange', restart, { signal });
  restart();

  return () => card('Live events',
    row(paused ? badge('paused', 'plain') : badge(state || 'connecting', state === 'live' ? 'good' : 'plain'),
      h('button', { type: 'button', onclick: toggle }, paused ? 'Resume' : 'Pause')),
    problem && h('p', { class: 'problem' }, problem),
    latest.length === 0 && !problem && note('Changes appear here as they happen.'),
    h('ol', { class: 'events' }, ...latest.map(({ id, at, change }) => h('li', { 'data-key': id },
      row(badge(change.type, tones[change.type] ?? 'plain'), literal(keyOf(change)), h('small', {}, timeOfDay(at))),
      change.type === 'missed' ? `${change.missed ? counted(change.missed, 'event') : 'Any events'} here went unseen.` : valueOf(change)))));
}

/** Yields the data of the events in each chunk of a stream. @param {Response} response */
async function* batches(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk; (chunk = await reader?.read()) && !chunk.done;) {
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop() ?? '';
    yield lines.filter((line) => line.startsWith('data: ')).map((line) => line.slice('data: '.length));
  }
}
