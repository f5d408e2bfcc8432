// The shape of what page_data.c writes. The scripts of this folder are joined into one, this first.
'use strict';
/* exported Origin, callOf, stackOf */

/**
 * @typedef {{name: string, title: string, isBytes: boolean, isEstimate: boolean}} Metric
 * @typedef {[least: ?number, mean: number, most: ?number]} Spread
 * @typedef {{cellBytes: number, cells: number[]}} Histogram
 * @typedef {{size: Spread, lifetime: ?Spread, density: ?number, lifetimeDensity: ?number,
 *            stacks: number, histogram: ?Histogram}} Blocks
 * @typedef {{call: number, old: number[], values: number[], blocks: ?Blocks}} Site
 * @typedef {[site: number, isOld: number, isCut: number, values: number[], calls: number[]]} Row
 * @typedef {{time: number, heap: number, rss: number, shares: [site: number, bytes: number][]}} Moment
 *
 * @typedef {object} Data
 * @property {boolean} isComparison
 * @property {string} firstMetric
 * @property {Metric[]} metrics Every list of values is in this order.
 * @property {string[]} summary Labels and their texts, alternating.
 * @property {string[]} notes
 * @property {{site: number, text: string}[]} findings
 * @property {{moments: Moment[], peakTime: number, peak: number}} timeline
 * @property {{names: string[], pictures: {time: number, parts: number[]}[]}} resident
 * @property {string[]} texts
 * @property {[name: number, path: number, line: number, origin: number][]} calls
 * @property {Site[]} sites
 * @property {Row[]} stacks
 */

const Origin = {RUNTIME: 1, SYSTEM: 2, USER: 3};

/** @param {Data} data @param {number} number */
function callOf(data, number) {
  const [name, pathNumber, line, origin] = data.calls[number];
  const path = data.texts[pathNumber] + (line ? `:${line}` : '');
  return {name: data.texts[name], path, place: path.slice(path.lastIndexOf('/') + 1), origin};
}

/**
 * Its calls are innermost first.
 * @param {Row} row
 */
function stackOf([site, isOld, isCut, values, calls]) {
  return {site, isOld, isCut, values, calls};
}
