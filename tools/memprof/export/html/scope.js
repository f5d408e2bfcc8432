// The scope: the part of a heap that the user's choices select. Each value in it is memoised.
/* exported scopeOf */
/* global CallTree, RowFlag, amountText, changeText, remembered */

/** @typedef {{metric: Metric, values: Float64Array, old: Float64Array}} Column */
/** @typedef {ReturnType<typeof scopeOf>} Scope */

/** @type {Metric} */
const LIVE = {name: 'live', title: 'Live', isBytes: true, isEstimate: false, addsUp: true};

/** By metric, and then by row. */
const columnsOf = remembered(
  /** @param {Heap} heap @param {number} thread @param {number} process @param {number} from @param {number} to @returns {Column[]} */
  (heap, thread, process, from, to) => {
    /** @param {Float64Array} values @param {number} side */
    const picked = (values, side) => values.map((value, row) => (heap.flags[row] & RowFlag.OLD) === side &&
      (thread < 0 || heap.threads[row] === thread) && (process < 0 || heap.processes[row] === process) ? value : 0);
    if (from >= 0) {
      return [{metric: {...LIVE, isEstimate: heap.data.metrics[0].isEstimate}, values: picked(heap.replay(to), 0), old: picked(heap.replay(from), 0)}];
    }
    return heap.data.metrics.map((metric, index) => ({metric, values: picked(heap.values[index], 0), old: picked(heap.values[index], RowFlag.OLD)}))
      .filter(({metric}) => metric.addsUp || (thread < 0 && process < 0));
  });

const treeOf = remembered(
  /** @param {Heap} heap @param {boolean} callersFirst @param {boolean} hasLibraries */
  (heap, callersFirst, hasLibraries) => new CallTree(heap, callersFirst, hasLibraries));

/** By metric, and then by site. A site's retained bytes are not the sum of its rows. */
const siteColumnsOf = remembered(
  /** @param {Heap} heap @param {Column[]} columns @param {Column} chosen @param {CallNode} node @returns {Column[]} */
  (heap, columns, chosen, node) => columns.map(({metric, values, old}, index) => {
    const sums = {metric, values: new Float64Array(heap.data.sites.length), old: new Float64Array(heap.data.sites.length)};
    for (const row of node.rows) {
      sums.values[heap.sites[row]] += values[row];
      sums.old[heap.sites[row]] += old[row];
    }
    if (metric.addsUp && chosen.metric.addsUp) return sums;
    // Stacks and retention paths are separate rows. A site that is under the node by one kind of row
    // shows its whole figure for the other kind.
    const isUnder = new Set([...node.rows].filter((row) => chosen.values[row]).map((row) => heap.sites[row]));
    return {...sums, values: sums.values.map((_, site) => isUnder.has(site) || !node.parent ? heap.data.sites[site].values[index] : 0)};
  }));

const hasPrunedRows = remembered(
  /** @param {Heap} heap @param {Column} column */
  (heap, {values, old}) => heap.flags.some((flags, row) => flags & RowFlag.PRUNED && values[row] + old[row]));

/** @param {Data} data @param {Heap} heap @param {State} state */
function scopeOf(data, heap, state) {
  const {series, threads, processNames, hasProcessesApart} = heap.data;
  const hasMoments = series !== null && Math.min(state.from, state.to) >= 0 && Math.max(state.from, state.to) < series.times.length;
  const thread = state.thread < threads.length ? state.thread : -1;
  const process = hasProcessesApart && state.process < processNames.length ? state.process : -1;
  const columns = columnsOf(heap, thread, process, hasMoments ? state.from : -1, hasMoments ? state.to : -1);
  const index = Math.max(0, columns.findIndex(({metric}) => metric.name === (state.metric || data.firstMetric)));
  const column = columns[index], tree = treeOf(heap, state.direction !== 'callees', Boolean(state.libraries));
  const isComparison = data.baseline !== null || hasMoments;
  let zoomed = tree.nodeAt(state.zoom);
  while (zoomed.parent && !zoomed.weigh(column).weight) zoomed = zoomed.parent;
  return {
    heap, state, thread, process, hasMoments, isComparison, columns, index, column, tree,
    zoomed: zoomed.weigh(column),
    siteColumns: siteColumnsOf(heap, columns, column, zoomed),
    /** The mark before a figure that may be too low, because stacks were pruned. */
    doubt: !hasPrunedRows(heap, column) ? '' : isComparison ? '\u2248' : '\u2265',
    /**
     * A figure as text; in a comparison, its change.
     * @param {Metric} metric @param {number} value @param {number} old
     */
    figure: (metric, value, old) => (metric.isEstimate && (value || old) ? '~' : '') +
      (isComparison ? changeText(metric, value - old) : amountText(metric, value)),
  };
}
