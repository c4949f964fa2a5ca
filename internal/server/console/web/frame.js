// @ts-check
// What stands around the pages: the bar at the top, the theme, and the form that asks for a token.
/** @import {Status} from './types.js' */
import { explain, hasControl, token } from './api.js';
import { h, redraw } from './dom.js';
import { badge, button, heading, note, row } from './widgets.js';

const root = document.documentElement;
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
const systemTheme = () => (systemIsDark.matches ? 'dark' : 'light');
const otherTheme = () => ((root.dataset.theme || systemTheme()) === 'dark' ? 'light' : 'dark');
root.dataset.theme = localStorage.getItem('theme') ?? '';

/** Choosing the system's own theme goes back to following it. */
function switchTheme() {
  root.dataset.theme = otherTheme() === systemTheme() ? '' : otherTheme();
  localStorage.setItem('theme', root.dataset.theme);
  redraw();
}

/**
 * @param {{name: string, title: string}[]} pages @param {string} current
 * @param {Status | undefined} status @param {() => void} signOut
 */
export const bar = (pages, current, status, signOut) =>
  h('header', { class: 'bar' },
    h('button', { class: 'skip', type: 'button', onclick: () => document.querySelector('h1')?.focus() }, 'Skip to the page'),
    h('span', { class: 'brand' }, h('img', { src: 'console/icon.svg', alt: '' }), 'paygrid'),
    h('nav', { 'aria-label': 'Pages' }, ...pages.map(({ name, title }, i) =>
      h('a', { href: `#${name}`, 'aria-current': name === current && 'page', 'aria-keyshortcuts': i + 1, title: `Key ${i + 1}` }, title))),
    row(status && h('span', { class: 'muted' }, `on ${status.node}`),
      status && !status.caller.anonymous && badge(`${status.caller.name}: ${status.caller.role}`, 'plain'),
      status && !status.caller.anonymous && button('Sign out', signOut),
      h('button', { type: 'button', id: 'theme', onclick: switchTheme, 'aria-label': `Switch to the ${otherTheme()} theme` }, otherTheme() === 'dark' ? 'Dark' : 'Light')));

/** @param {(secret: string) => void} submit @param {unknown} refusal */
export function signInForm(submit, refusal) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get('token')).trim());
  };
  return h('form', { class: 'card sign-in', onsubmit },
    heading('Sign in'),
    h('label', {}, 'Token', h('input', { name: 'token', type: 'password', required: true, autocomplete: 'current-password' })),
    token.get() && h('p', { class: 'problem', role: 'alert', 'data-key': 'problem' },
      hasControl(token.get()) ? explain(refusal) : 'This node does not know that token.'),
    note('Give the secret of one of security.tokens in grid.yaml. It is kept until this tab closes.'),
    h('button', { class: 'primary' }, 'Sign in'));
}
