// @ts-check
// Builds elements and brings the page up to date with them. Strings only ever become text nodes.
/** @import {Child} from './types.js' */

/**
 * @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes
 * An attribute that is false or undefined is left out. `data-key` ties an element to the thing that it shows.
 */

const handlers = ['onclick', 'onsubmit'];
const mostGone = 100;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Reflect.set(element, name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
  }
  element.append(...children.filter((child) => child !== false && child !== null && child !== undefined));
  return element;
}

/**
 * Makes parent hold children. It keeps the nodes that it can, so that focus, selection and typing outlive a redraw.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, h('div', {}, ...children));
  // Moving a row takes the focus from it.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;

/** @param {Element} parent @param {Element} model */
function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const before = [...parent.childNodes];
  let wanted = [...model.childNodes].map((child) => {
    const kept = spare.get(identity(child))?.shift();
    if (kept) patchNode(kept, child);
    return kept ?? child;
  });
  const gone = [...spare.values()].flat();
  // Rows keep their places under the pointer, so that a click meets the one that it was aimed at.
  if (parent.matches('.scroll:hover tbody') && gone.length <= mostGone) {
    for (const node of gone) if (node instanceof HTMLElement) node.inert = true;
    wanted = [...new Set([...before, ...wanted])];
  } else for (const node of gone) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node @param {Node} model */
function patchNode(node, model) {
  if (!(node instanceof Element && model instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (!model.hasAttribute(name) && name !== 'open') node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of handlers) Reflect.set(node, name, Reflect.get(model, name));
  patchChildren(node, model);
}

let drawing = false;

/** Asks for the page to be drawn soon, by a timer: a hidden tab gets no animation frames, and its title must stay true. */
export function redraw() {
  if (drawing) return;
  drawing = true;
  setTimeout(() => {
    drawing = false;
    dispatchEvent(new Event('draw'));
  }, 50);
}
