// @ts-check
/** @import {Child} from './types.js' */
import { Refusal, explain } from './api.js';
import { h } from './dom.js';

/**
 * Asks before a change, makes it, and stays open with the reason if it fails.
 * @param {{title: string, action: string, destructive?: boolean}} question
 * @param {Child[]} body
 * @param {(fields: FormData, signal: AbortSignal) => Promise<unknown>} change Passes signal on to send, so that Cancel ends the call.
 */
export function confirmChange({ title, action, destructive }, body, change) {
  const problem = h('p', { class: 'problem', role: 'alert', hidden: true });
  const submit = h('button', { class: destructive ? 'destructive' : 'primary' }, action);
  /** @type {AbortController | undefined} */
  let sending;
  /** @param {AbortController | undefined} call @param {string} [why] */
  const show = (call, why = '') => {
    sending = call;
    form.ariaBusy = submit.ariaDisabled = String(!!call);
    submit.textContent = call ? 'Working…' : action;
    [problem.textContent, problem.hidden] = [why, !why];
  };
  const doubt = 'The change may or may not have been made: look before you try again.';
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (sending) return;
    const call = new AbortController();
    show(call);
    try {
      await change(new FormData(form), call.signal);
      if (!call.signal.aborted) dialog.close();
    } catch (error) {
      if (!call.signal.aborted) show(undefined, error instanceof Refusal && error.status < 500 ? explain(error) : `${explain(error)} ${doubt}`);
    }
  };
  /** A call that has left cannot be taken back, so the dialog stays to say so. @type {(event: Event) => void} */
  const cancel = (event) => {
    if (!sending) return dialog.close();
    event.preventDefault();
    sending.abort();
    show(undefined, `Cancelled. ${doubt}`);
  };
  const form = h('form', { onsubmit }, h('h2', { id: 'question' }, title), ...body, problem,
    h('div', { class: 'row' }, h('button', { type: 'button', onclick: cancel }, 'Cancel'), submit));
  const dialog = h('dialog', { 'aria-labelledby': 'question', oncancel: cancel, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  form.querySelector('input')?.select();
}
