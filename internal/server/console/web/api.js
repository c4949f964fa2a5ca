// @ts-check
// Calls the node that served the page, with the tab's token.

// Longer than the node waits for a leader, so that it can say what is wrong.
const timeout = 12_000;

/** A Refusal is an answer other than success. */
export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export const refusedWith = (error, status) => error instanceof Refusal && error.status === status;

/** @type {Record<number, string>} What to do next, where the node's own words do not say. */
const advice = {
  403: 'Sign in with a token that may do this.',
  500: 'The node’s log has the cause.',
  502: 'A proxy may not reach the node. Try another node.',
  503: 'The banner above names any node or shard that is down.',
  504: 'The banner above names any node or shard that is down.',
};

/** Says what went wrong with a call, and what to do about it. @param {unknown} error */
export function explain(error) {
  if (error instanceof Refusal) return error.status in advice ? `${error.message.replace(/\.$/, '')}. ${advice[error.status]}` : error.message;
  if (error instanceof DOMException && error.name === 'TimeoutError') return 'The node did not answer in time. If that lasts, open the console of another node.';
  if (error instanceof SyntaxError) return 'The answer was not JSON. Check any proxy between this browser and the node.';
  return 'The node could not be reached. Check that it runs, or open the console of another node.';
}

/** The token lasts as long as the tab, and never goes into an address or a cookie. */
export const token = {
  get: () => sessionStorage.getItem('token') ?? '',
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem('token', secret),
};

/** No header can hold a control character, so no node knows such a token. @param {string} secret */
export const hasControl = (secret) => /[\0-\x1f\x7f]/.test(secret);

/**
 * A tag for template literals that percent-encodes each value.
 * @param {TemplateStringsArray} parts @param {(string | number)[]} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {string} address @param {RequestInit} options */
export async function open(address, options) {
  if (hasControl(token.get())) throw new Refusal(401, 'The token has a control character. Paste it again without one.');
  // A header is bytes, which fetch takes as one character each.
  const secret = String.fromCharCode(...new TextEncoder().encode(token.get()));
  const headers = new Headers(secret ? { Authorization: `Bearer ${secret}` } : {});
  const response = await fetch(address, { ...options, headers, cache: 'no-store' });
  if (response.ok) return response;
  const ours = response.headers.get('Content-Type') === 'application/problem+json';
  throw new Refusal(response.status, ours ? (await response.json()).detail : `The answer was HTTP ${response.status}.`);
}

/** @type {Map<AbortController, number>} The reads that are under way, and since when. */
const reads = new Map();

export const putOff = new Refusal(503, 'The answer did not come while the node was slow, so it is asked for again soon.');

/** Ends the reads that hang. All tabs share six connections to a node, and calls that wait for a leader would take them all. */
export const giveWay = () => reads.forEach((since, read) => Date.now() - since > 1000 && read.abort(putOff));

/**
 * @template T
 * @param {string} address @param {AbortSignal} signal @returns {Promise<T>}
 */
export async function get(address, signal) {
  const read = new AbortController();
  reads.set(read, Date.now());
  try {
    return await (await open(address, { signal: AbortSignal.any([signal, read.signal, AbortSignal.timeout(timeout)]) })).json();
  } catch (error) {
    throw read.signal.reason ?? error;
  } finally {
    reads.delete(read);
  }
}

/** @param {string} method @param {string} address @param {object} [body] @param {AbortSignal} [signal] */
export const send = (method, address, body, signal) =>
  open(address, { method, body: JSON.stringify(body), signal: AbortSignal.any([AbortSignal.timeout(timeout), ...(signal ? [signal] : [])]) });
