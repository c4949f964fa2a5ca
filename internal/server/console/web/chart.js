// @ts-check
/** @import {Point} from './types.js' */
import { h, svg } from './dom.js';
import { timeOfDay } from './format.js';
import { card } from './widgets.js';

/** @typedef {{name: string, tone: 'main' | 'second' | 'warning' | 'danger', of: (point: Point) => number | undefined}} Series */

const [width, height] = [600, 100];
// A line breaks where it has had no figure for this long.
const gap = 5000;

/** A sum that lacks a shard would pass for a quiet cluster. @param {Point} point @param {Series} series */
const valueAt = (point, series) => (point.partial ? undefined : series.of(point));

/**
 * A chart of lines over time, with each one's latest figure above it.
 * @param {string} title @param {Point[]} points @param {boolean} current Whether the last point is of the whole cluster, now.
 * @param {{format: (value: number) => string, least: number}} scale The top is never below least, so that noise stays small.
 * @param {Series[]} all
 */
export function chart(title, points, current, { format, least }, all) {
  const last = points.at(-1);
  const end = last?.at ?? 0;
  const minutes = Math.max(Math.ceil((end - (points[0]?.at ?? 0)) / 60_000), 1);
  const peak = Math.max(0, ...all.flatMap((series) => points.map((point) => valueAt(point, series) ?? 0)));
  const top = roundUp(Math.max(peak, least));

  const lines = all.toReversed().flatMap((series) => {
    const runs = runsOf(points, series).map((run) =>
      run.map(([at, value]) => [(width * (1 - (end - at) / (minutes * 60_000))).toFixed(1), (height * (1 - value / top)).toFixed(1)]));
    const area = runs.map((run) => `M${run[0][0]},${height}L${run.join('L')}V${height}Z`).join('');
    return [
      series.tone === 'main' && svg('path', { class: 'area', d: area }),
      svg('path', { class: `line ${series.tone}`, d: runs.map((run) => `M${run.join('L')}`).join('') }),
      svg('path', { class: `line lone ${series.tone}`, d: runs.filter((run) => run.length === 1).map(([only]) => `M${only}h0`).join('') }),
    ];
  });
  const legend = all.map((series) => {
    const value = current && last ? valueAt(last, series) : undefined;
    return h('div', { class: series.tone }, h('dt', {}, series.name), h('dd', {}, value === undefined ? '–' : format(value)));
  });
  return card(title, null,
    h('dl', { class: 'legend' }, ...legend),
    h('div', { class: 'axis' }, format(top)),
    svg('svg', { class: 'chart', viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}: the peak was ${format(peak)}` },
      svg('path', { class: 'rule', d: `M0,0H${width}M0,${height / 2}H${width}M0,${height}H${width}` }), ...lines),
    h('div', { class: 'axis' }, ...(last ? [end - minutes * 60_000, end] : []).map((at) => h('span', {}, timeOfDay(at)))));
}

/** @param {Point[]} points @param {Series} series */
function runsOf(points, series) {
  /** @type {[at: number, value: number][][]} */
  const runs = [];
  let previous = -Infinity;
  for (const point of points) {
    const value = valueAt(point, series);
    if (point.partial) previous = -Infinity;
    if (value === undefined) continue;
    if (point.at - previous > gap) runs.push([]);
    runs.at(-1)?.push([point.at, value]);
    previous = point.at;
  }
  return runs;
}

/** @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= value) ?? 10);
}
