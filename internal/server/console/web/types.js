// @ts-check
// The shapes of the node's answers, and of a page. Only the type checker reads this file.
/** @import {CardSummary, Summary} from './payment-types.js' */

/**
 * @typedef {object} Status What console.Status marshals to. A part is null if it could not be had.
 * @property {string} node
 * @property {number} now The node's clock, in Unix milliseconds.
 * @property {{name: string, admin: boolean, role: string, anonymous: boolean, limited: boolean, tenant: boolean}} caller
 * @property {Finding[]} findings The worst first.
 * @property {Check[] | null} checks
 * @property {Cluster | null} cluster
 * @property {MapStats[] | null} maps
 * @property {Subscription[] | null} lanes
 * @property {Point[] | null} points
 * @property {string[] | null} silent The nodes that the points leave out.
 * @property {{cardpay?: CardSummary | null, qrpay?: Summary | null} | null} summaries Of the payment plugins that the token reaches.
 */

/**
 * @typedef {'danger' | 'unknown' | 'warning'} Level
 * @typedef {{level: Level, text: string, advice?: string, lane?: string, href?: string}} Finding
 * @typedef {{check: string, level: 'ok' | 'warning' | 'problem', detail: string, advice?: string}} Check
 * @typedef {{from: string, node?: string, behind_seconds?: number, last_write?: string, loading: boolean, error?: string}} Standby
 * @typedef {{format: number, held: boolean, moving: boolean, growth?: {shards: number, reason: string}, standby?: Standby,
 *   nodes: Member[], shards: Shard[]}} Cluster
 * @typedef {{id: number, leader: string, replicas: string[], entries: number, slots: number, moving?: boolean, reason?: string}} Shard
 * @typedef {{name: string, state: string, zone?: string, addr: string, ports?: Record<string, string>,
 *   memory_used: number, memory_budget?: number, disk_used: number, disk_free: number, skew_ms: number,
 *   version: string, format: number, plugins?: Record<string, number>, drift?: string[]}} Member
 * @typedef {{name: string, plugin?: string, entries: number, bytes: number, expiring: number, overdue: number,
 *   storage: string, indexes?: string[]}} MapStats
 * @typedef {{calls: number, seconds: number}} Timing
 * @typedef {{done: number, failed: number, handler: Timing, stages: Record<string, Timing>}} Work
 * @typedef {{lane: string, map?: string, name: string, target: string, paused: boolean, pending: number, dead: number,
 *   oldest_seconds: number, on_expiry: boolean, work: Work | null, failing?: {error: string, attempts: number, since: string}}} Subscription
 * @typedef {{p50: number, p99: number}} Quantiles
 * @typedef {{at: number, requests: number, failures: number, refusals: number, latency: Quantiles | null,
 *   lateness: Quantiles | null, backlog: number, behind: number, partial?: boolean}} Point
 */

/**
 * @typedef {{key?: string, key_base64?: string, value_base64?: string}} Stored
 * @typedef {Stored & {expires_at?: string | null}} Entry
 * @typedef {Stored & {type: string, missed?: number}} Change
 * @typedef {Stored & {id: string, type: string, attempts: number, error: string, created: string}} Letter
 * @typedef {{value: string, used: number, max: number}} Use
 * @typedef {{map: string, name: string, by?: string, per_tag?: boolean, sum?: string, where?: string, max: number, refused: number,
 *   use: Use[], overrides?: Record<string, number>}} Limit
 */

/**
 * @typedef {Node | string | false | null | undefined} Child
 *
 * @typedef {object} Visit One stay on a page.
 * @property {URLSearchParams} params
 * @property {AbortSignal} signal Ends when the page is left.
 * @property {import('./watchman.js').Watchman} watchman
 *
 * @typedef {(visit: Visit) => (status: Status) => Child[]} Page Starts a page's feeds, and returns what draws it.
 */

export {};
