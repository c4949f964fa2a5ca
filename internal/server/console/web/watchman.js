// @ts-check
/** @import {Point, Status} from './types.js' */
import { giveWay, open, path } from './api.js';
import { Feed } from './feed.js';
import { Money } from './money.js';

/** How far back the charts go, in milliseconds. */
const memory = 600_000;

// The node answers within four seconds, also without a quorum.
const timeout = 7000;
// A status that takes this long may be waiting for a connection.
const late = 2000;
// The newest points are asked for again, since a node's part of one may have come late.
const overlap = 10_000;

/** A Watchman follows what every page needs, for as long as one token is in use. */
export class Watchman {
  /** @type {Point[]} */
  points = [];
  /** When the node last answered, by this machine's clock. */
  heard = 0;
  #skew = 0;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.status = new Feed(() => this.#ask(signal), signal, { unseen: true });
    this.money = new Money(signal, this.status);
  }

  /** The time on the node's clock, which is the one that deadlines follow. */
  now() {
    return Date.now() + this.#skew;
  }

  /** @param {AbortSignal} signal */
  async #ask(signal) {
    const since = Math.max((this.points.at(-1)?.at ?? 0) - overlap, 0);
    const waiting = setInterval(giveWay, late);
    /** @type {Status} */
    const status = await open(path`console/status?since=${since}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]) })
      .then((response) => response.json()).finally(() => clearInterval(waiting));
    this.heard = Date.now();
    this.#skew = status.now - this.heard;
    const fresh = status.points ?? [];
    const first = fresh[0]?.at ?? Infinity;
    this.points = [...this.points.filter((point) => point.at < first), ...fresh].slice(-memory / 2000);
    return status;
  }
}
