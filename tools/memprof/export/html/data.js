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
 *            histogram: ?Histogram}} Blocks
 * @typedef {{call: number, blocks: ?Blocks, remarks: string[]}} Site
 * @typedef {{number: number, name: string, pattern: ?string, isOld: boolean, command: string, peak: ?number,
 *            allocations: ?number, end: string}} Process
 * @typedef {{count: number, bytes: string}} Encoded
 * @typedef {{time: number, parts: number[]}} RssSample
 * @typedef {{names: string[], marks: string[], pictures: RssSample[], highest: ?RssSample, mayBeHigher: boolean,
 *            atInspection: boolean}} Resident
 * @typedef {{part: string, rise: number, trend: string}} RssRise
 * @typedef {{key: string, pid: number, times: number[], resident: (?number[])[], idle: (?number)[],
 *            live: string, mapped: string}} Series
 * @typedef {{moments: Moment[], peakTime: number, peak: number, isJoint: boolean, isEstimate: boolean,
 *            othersAtMost: [site: ?number, bytes: number][]}} Timeline
 *
 * @typedef {object} Moment
 * @property {number} time
 * @property {number} heap
 * @property {number} rss
 * @property {?[rowOrProcess: number, bytes: number][]} shares Null at the peak, where the rows have their own figures.
 * @property {boolean} isPartial Whether the shares may leave out some stacks.
 *
 * @typedef {object} Part What the tool's analysis says about a whole heap, or about a selection from it.
 * @property {string[]} verdict
 * @property {string[]} summary Labels and their texts, alternating.
 * @property {string[]} notes
 * @property {string[]} importantNotes Those of `notes` that the short text report has.
 * @property {string[]} absent The names of the metrics that it lacks.
 * @property {{site: ?number, text: string}[]} findings
 * @property {{site: ?number, rate: number, trend: string, isMapped: boolean, series: string}[]} growing The fastest first.
 * @property {{pid: number, parts: RssRise[]}[]} rssGrowth
 * @property {?Timeline} timeline Only for whole processes, as is `resident`.
 * @property {?Resident} resident
 *
 * @typedef {object} HeapData The data of malloc's heap, or of one pool.
 * @property {?string} pool
 * @property {number} peak
 * @property {boolean} isInspected Whether some blocks are known by their type or size, and not by a stack.
 * @property {boolean} isFiltered Whether the export itself had a filter.
 * @property {Metric[]} metrics Every list of values is in this order. Empty for an unknown heap.
 * @property {Record<string, Part>} parts By "process,thread,scope,type", each -1 for all.
 * @property {string[]} notes On what the report has left out.
 * @property {string[]} texts
 * @property {string[]} threads
 * @property {string[]} processNames
 * @property {Process[]} processes The highest peak first.
 * @property {boolean} hasProcessesApart Whether each row belongs to one process.
 * @property {string[]} scopes
 * @property {number[][]} scopePaths The scopes that were open, for each number that a row may have.
 * @property {(?number[])[]} scopePeaks By scope: rows and their bytes at its own peak, alternating. Null if unknown.
 * @property {string[]} typeNames
 * @property {{name: string, own: number, covers: number[], layout: ?string}[]} types
 *   The choices, each with its place in `typeNames`, the `typeNames` that `--type` matches, and the text of `--layout`.
 * @property {[name: number, path: number, line: number, origin: number, module: number][]} calls
 * @property {Site[]} sites
 * @property {Encoded & {callCount: number, retainers: Encoded}} stacks Encoded by export/html_stacks.c.
 * @property {Series[]} series Encoded by export/html_series.c. The one with the fastest growth is first.
 * @property {?[old: number[], now: number[]]} rssChange The parts of the RSS in the baseline and in this profile.
 *
 * @typedef {{inputs: string[], baseline: ?string, firstMetric: string, heaps: HeapData[]}} Data
 *   `inputs` are the export's paths, and those of its flags that `memprof report` needs for the same figures.
 */

const Origin = {ALLOCATOR: 0, RUNTIME: 1, WRAPPER: 2, SYSTEM: 3, USER: 4};
const RowFlag = {OLD: 1, CUT: 2, PRUNED: 4, PATH: 8};
