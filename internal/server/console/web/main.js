// @ts-check
// Follows the address to a page, and draws it whenever something has changed.
/** @import {Child, Status} from './types.js' */
import { refusedWith, token } from './api.js';
import { audit } from './audit.js';
import { cluster } from './cluster.js';
import { h, patch, redraw } from './dom.js';
import { bar, signInForm } from './frame.js';
import { subscriptions } from './subscriptions.js';
import { limits } from './limits.js';
import { maps } from './maps.js';
import { overview } from './overview.js';
import { payments } from './payments.js';
import { banner, judge } from './verdict.js';
import { Watchman } from './watchman.js';
import { age } from './widgets.js';
import { work } from './work.js';

const allPages = [
  { name: 'overview', title: 'Overview', start: overview },
  { name: 'maps', title: 'Maps', start: maps },
  { name: 'limits', title: 'Limits', start: limits },
  { name: 'lanes', title: 'Listeners and queues', start: subscriptions },
  { name: 'payments', title: 'Payments', start: payments, tenants: true },
  { name: 'work', title: 'Work list', start: work, tenants: true },
  { name: 'cluster', title: 'Cluster', start: cluster },
  { name: 'audit', title: 'Audit', start: audit },
];
let pages = allPages;

const app = document.body.appendChild(h('div'));
let session = new AbortController();
let watchman = new Watchman(session.signal);
/** @type {{hash: string, end: AbortController, view: (status: Status) => Child[]} | undefined} */
let visit;

function leave() {
  visit?.end.abort();
  visit = undefined;
  document.querySelector('dialog')?.close();
}

/** @param {string} secret */
function useToken(secret) {
  token.set(secret);
  leave();
  session.abort();
  session = new AbortController();
  watchman = new Watchman(session.signal);
  draw();
}

function draw() {
  const { data: status, error } = watchman.status;
  if (refusedWith(error, 401)) return drawSignIn();

  pages = allPages.filter((candidate) => candidate.tenants || !status?.caller.tenant);
  const [, name, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const page = pages.find((candidate) => candidate.name === name) ?? pages[0];
  const arrived = status && visit?.hash !== location.hash;
  if (arrived) {
    leave();
    const end = new AbortController();
    visit = { hash: location.hash, end, view: page.start({ params: new URLSearchParams(query), signal: end.signal, watchman }) };
  }
  const verdict = judge(watchman);
  document.title = `${verdict.level === 'good' ? page.title : verdict.headline} · paygrid`;
  const searching = document.activeElement?.id === 'search';
  patch(app, [
    bar(pages, page.name, status, () => useToken('')),
    h('main', {}, banner(verdict, status && age(watchman.status)), status && visit && h('div', { class: watchman.status.stale ? 'page stale' : 'page', 'data-key': visit.hash }, ...visit.view(status))),
  ]);
  if (arrived) {
    scrollTo(0, 0);
    const field = searching && document.querySelector('input');
    (field || document.querySelector('h1'))?.focus({ preventScroll: true });
    if (field) field.selectionStart = field.value.length;
  }
}

function drawSignIn() {
  const shown = document.querySelector('.sign-in');
  leave();
  session.abort();
  document.title = 'Sign in · paygrid';
  patch(app, [bar([], '', undefined, () => {}), h('main', {}, signInForm(useToken, watchman.status.error))]);
  if (!shown) document.querySelector('input')?.focus();
}

addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog')) return;
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.key === 'Escape') document.querySelector('h1')?.focus();
    return;
  }
  const page = pages[Number(event.key) - 1];
  const field = document.getElementById('search');
  if (page) location.hash = page.name;
  else if (event.key === '/' && field instanceof HTMLInputElement) {
    event.preventDefault();
    field.focus();
    field.select();
  }
});
addEventListener('draw', draw);
addEventListener('popstate', draw); // hashchange comes later, when keys that were typed ahead have gone to the old page
setInterval(redraw, 1000); // for countdowns and ages
draw();
