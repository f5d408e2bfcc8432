// The shape of the JSON that export/html_data.c writes. The scripts of this folder are joined into
// one, with this file first.
'use strict';
/* exported Origin, RowFlag */

/**
 * @typedef {{name: string, title: string, isBytes: boolean, isEstimate: boolean, addsUp: boolean}} Metric
 * @typedef {[least: ?number, mean: number, most: ?number]} Spread
 * @typedef {{cellBytes: number, cells: number[]}} Histogram
 * @typedef {{min_size: number, max_size: number, allocations: number}} SizeRange
 * @typedef {{size: Spread, sizes: ?SizeRange[], lifetime: ?Spread, density: ?number, lifetimeDensity: ?number,
 *            stacks: number, histogram: ?Histogram}} Blocks
 * @typedef {{call: number, old: number[], values: number[], blocks: ?Blocks, remarks: string[], types: number[]}} Site
 * @typedef {{time: number, heap: number, rss: number, shares: [siteOrProcess: number, bytes: number][]}} Moment
 * @typedef {{time: number, parts: number[]}} RssSample
 * @typedef {{number: number, command: string, peak: ?number, allocations: ?number, end: string}} Process
 *
 * @typedef {object} HeapData The data of malloc's heap, or of one pool.
 * @property {?string} pool
 * @property {boolean} isInspected Whether some blocks are known by their type or size, and not by a stack.
 * @property {Metric[]} metrics Every list of values is in this order. Empty for an unknown heap.
 * @property {string[]} summary Labels and their texts, alternating.
 * @property {string[]} notes
 * @property {{site: number, text: string}[]} findings
 * @property {{site: number, rate: number, trend: string}[]} growing
 * @property {{moments: Moment[], peakTime: number, peak: number, isJoint: boolean, isEstimate: boolean}} timeline
 * @property {{names: string[], pictures: RssSample[], highest: ?RssSample, mayBeHigher: boolean,
 *   atInspection: boolean}} resident
 * @property {string[]} texts
 * @property {string[]} threads
 * @property {string[]} processNames
 * @property {Process[]} processes The highest peak first.
 * @property {boolean} hasProcessesApart Whether each row belongs to one process.
 * @property {[name: number, path: number, line: number, origin: number, module: number][]} calls
 * @property {Site[]} sites Their types are numbers in `texts`.
 * @property {{name: string, values: number[]}[]} types The largest first.
 * @property {{count: number, callCount: number, bytes: string}} stacks Encoded by export/html_stacks.c.
 * @property {?{pid: number, times: number[], bytes: string}} series Encoded by export/html_stacks.c.
 *
 * @typedef {{name: string, baseline: ?string, firstMetric: string, heaps: HeapData[]}} Data
 */

const Origin = {RUNTIME: 1, WRAPPER: 2, SYSTEM: 3, USER: 4};
const RowFlag = {OLD: 1, CUT: 2, PRUNED: 4, WAY: 8};
