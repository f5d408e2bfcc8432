// The view: all that the reader has chosen, and the figures that follow from it. Every panel draws from the view
// alone. Each value in it is memoised, so a panel can tell by identity what has changed.
/* exported commandFor, ownPeaks, siteOrder, viewOf */
/* global CallTree, RowFlag, amountText, briefName, changeText, functionMatcher, remembered, retainedByPath */
/* global retainedBySite, shellWord, timeText */

/**
 * One metric's figures, by row or by site. `old` is all zeros outside a comparison.
 * @typedef {{metric: Metric, values: Float64Array, old: Float64Array, dropped?: Float64Array}} Column
 */
/** @typedef {{process: number, thread: number, scope: number, type: number, through: string}} Choices -1 or '' for all. */
/** @typedef {ReturnType<typeof viewOf>} View */

const choicesOf = remembered(
  /** @param {Heap} heap @param {number} process @param {number} thread @param {number} scope @param {number} type @param {string} through */
  ({data}, process, thread, scope, type, through) => ({
    process: data.hasProcessesApart && process in data.processNames ? process : -1,
    thread: data.threads.length > 1 && thread in data.threads ? thread : -1,
    scope: scope in data.scopes ? scope : -1,
    type: type in data.types ? type : -1,
    through,
  }));

/** By row: whether it is a stack that passes the filters. */
const selectedRows = remembered(
  /** @param {Heap} heap @param {Choices} choices */
  (heap, {process, thread, scope, type, through}) => {
    const {scopePaths, types} = heap.data, isInScope = scopePaths.map((path) => scope < 0 || path.includes(scope));
    const covered = type < 0 ? null : new Set(types[type].covers), passing = through ? heap.search(functionMatcher(through)).rows : null;
    return Uint8Array.from(heap.flags, (flags, row) => Number(
      !(flags & RowFlag.PATH) && (process < 0 || heap.processes[row] === process) && (thread < 0 || heap.threads[row] === thread) &&
      isInScope[heap.scopePaths[row]] && (!covered || covered.has(heap.types[row])) && (!passing || passing[row] > 0)));
  });

/**
 * The rows that make up a scope's own peak, and their bytes. Null if that is unknown. It is known only for the process
 * where it was highest.
 * @param {Heap} heap @param {number} scope @param {number} process
 */
function ownPeaks(heap, scope, process) {
  const list = heap.data.scopePeaks[scope];
  if (!list) return null;
  const shares = Array.from({length: list.length / 2}, (_, index) => ({row: list[2 * index], bytes: list[2 * index + 1]}));
  return shares.every(({row}) => process < 0 || heap.processes[row] === process) ? shares : null;
}

/**
 * Why the selection has no figure for a metric, or ''.
 * @param {Heap} heap @param {Choices} choices @param {string} name
 */
function whyAbsent(heap, {process, thread, scope}, name) {
  const own = heap.data.parts[`${process},-1,-1,-1`];
  if (own && own.absent.includes(name)) return 'it was not measured in this process';
  if (name === 'mapped' && scope >= 0) return 'resident memory is not measured for a scope';
  if (name === 'peak' && scope >= 0 && !ownPeaks(heap, scope, process)) return 'this report lacks the peak of this scope here';
  return name === 'cold' && Math.max(process, thread, scope) >= 0 ? 'this report judges each stack only as a whole' : '';
}

/** By metric, and then by row. */
const columnsOf = remembered(
  /** @param {Heap} heap @param {Choices} choices @param {?Series} series @param {number} from @param {number} to @returns {Column[]} */
  (heap, choices, series, from, to) => {
    const selected = selectedRows(heap, choices), {metrics} = heap.data;
    /** @param {Float64Array} values @param {number} side */
    const picked = (values, side) => values.map((value, row) => selected[row] && (heap.flags[row] & RowFlag.OLD) === side ? value : 0);
    if (series) {
      /** @param {Metric} metric @param {string} encoded */
      const compared = (metric, encoded) => ({metric, values: picked(heap.replay(encoded, to), 0), old: picked(heap.replay(encoded, from), 0)});
      const common = {isBytes: true, addsUp: true};
      return [compared({...common, name: 'leaked', title: 'Live', isEstimate: metrics[0].isEstimate}, series.live),
        compared({...common, name: 'mapped', title: 'Resident in mappings', isEstimate: false}, series.mapped)]
        .filter(({values, old}, index) => !index || values.some(Boolean) || old.some(Boolean));
    }
    return metrics.flatMap((metric, index) => {
      if (whyAbsent(heap, choices, metric.name)) return [];
      if (!metric.addsUp) return [{metric, values: retainedByPath(heap, selected), old: new Float64Array(heap.count)}];
      let values = heap.values[index];
      if (metric.name === 'peak' && choices.scope >= 0) {
        values = new Float64Array(heap.count);
        for (const {row, bytes} of ownPeaks(heap, choices.scope, choices.process) || []) values[row] += bytes;
      }
      const old = picked(values, RowFlag.OLD), ranksByCause = metric.name === 'lost' && !old.some(Boolean);
      return [{metric, values: picked(values, 0), old, dropped: ranksByCause ? picked(heap.dropped, 0) : undefined}];
    });
  });

const treeOf = remembered(
  /** @param {Heap} heap @param {boolean} callersFirst @param {boolean} hasLibraries */
  (heap, callersFirst, hasLibraries) => new CallTree(heap, callersFirst, hasLibraries));

/**
 * By metric, and then by site, counting what is under a node. Stacks and retention paths are separate rows, so a node
 * of one kind has no figures of the other kind. Under a node of stacks, the sites retain what those stacks retain.
 * @param {Heap} heap @param {Uint8Array} selected @param {Column[]} columns @param {Column} chosen @param {CallNode} node
 * @returns {Column[]}
 */
function sumBySite(heap, selected, columns, chosen, node) {
  /** @param {Float64Array} byRow */
  const sum = (byRow) => {
    const sums = new Float64Array(heap.data.sites.length);
    for (const row of node.rows) sums[heap.sites[row]] += byRow[row];
    return sums;
  };
  const selectedHere = new Uint8Array(heap.count);
  for (const row of node.rows) selectedHere[row] = selected[row];
  return columns.map(({metric, values, old, dropped}) => ({
    metric, old: sum(old), dropped: dropped && sum(dropped),
    values: metric.addsUp ? sum(values) :
      chosen.metric.addsUp ? retainedBySite(heap, selectedHere, node.tree.root) : retainedBySite(heap, selected, node),
  }));
}

const allSitesOf = remembered(sumBySite), zoomedSitesOf = remembered(sumBySite);

/** Under a node of retention paths, only the retained bytes are known. */
const knownColumns = remembered(
  /** @param {Column[]} columns @param {Column} chosen @param {boolean} isZoomed */
  (columns, chosen, isZoomed) => isZoomed && !chosen.metric.addsUp ? [chosen] : columns);

/**
 * Orders sites as the command line does: by the size of their figure or change, but lost blocks by who dropped them.
 * @param {Column} column By site. @returns {(left: number, right: number) => number}
 */
function siteOrder({values, old, dropped}) {
  return (left, right) => (dropped ? dropped[right] - dropped[left] : 0) || Math.abs(values[right] - old[right]) - Math.abs(values[left] - old[left]);
}

const hasPrunedRows = remembered(/** @param {Heap} heap */ (heap) => heap.flags.some((flags) => flags & RowFlag.PRUNED));

/** The series of snapshots of the chosen process, or of all. */
const seriesOf = remembered(
  /** @param {Heap} heap @param {number} process */
  ({data: {series, processes}}, process) => series.filter(({pid}) =>
    process < 0 || processes.some(({number, pattern}) => number === process && pattern === String(pid))));

/**
 * The flags that make the same selection on the command line.
 * @param {Heap} heap @param {Choices} choices
 */
function flagsOf({data}, {process, thread, scope, type, through}) {
  const {pattern = null} = data.processes.find(({number}) => number === process) || {};
  const flags = {pool: data.pool, process: pattern, thread: data.threads[thread], scope: data.scopes[scope],
    type: type < 0 ? null : data.types[type].name, function: through};
  return Object.entries(flags).flatMap(([flag, value]) => value ? [`--${flag} ${shellWord(value)}`] : []);
}

/**
 * The command that prints the selection. A flag of the selection replaces the same flag of the export, to which it would add.
 * @param {Data} data @param {string[]} flags
 */
function commandFor({baseline, inputs}, flags) {
  const isReplaced = (word = '') => flags.some((flag) => flag.startsWith(`${word} `));
  const kept = inputs.filter((word, at) => !isReplaced(word.split('=')[0]) && !isReplaced(inputs[at - 1]));
  const words = (baseline === null ? ['report', ...kept] : ['diff', baseline, ...kept]).map(shellWord);
  words.splice(words.includes('--') ? words.indexOf('--') : words.length, 0, ...flags);
  return `memprof ${words.join(' ')}`;
}

/** @param {Data} data @param {Heap} heap @param {State} state */
function viewOf(data, heap, state) {
  const choices = choicesOf(heap, state.process, state.thread, state.scope, state.type, state.through.trim());
  const {process, thread, scope, type, through} = choices, {parts} = heap.data, flags = flagsOf(heap, choices);
  const allSeries = seriesOf(heap, process), series = allSeries.find((each) => each === heap.data.series[state.series]) || allSeries[0] || null;
  const pair = series && state.from in series.times && state.to in series.times ? [state.from, state.to] : null;
  const [from, to] = pair || [-1, -1], isComparison = data.baseline !== null || pair !== null;
  const selected = selectedRows(heap, choices), allColumns = columnsOf(heap, choices, pair && series, from, to);
  const column = allColumns.find(({metric}) => metric.name === (state.metric || data.firstMetric)) || allColumns[0];
  const tree = treeOf(heap, state.direction !== 'callees', Boolean(state.libraries));
  let zoomed = tree.nodeAt(state.zoom);
  while (zoomed.parent && !zoomed.weigh(column).weight) zoomed = zoomed.parent;
  const columns = knownColumns(allColumns, column, zoomed.parent !== null);
  const allSites = allSitesOf(heap, selected, allColumns, allColumns[0], tree.root);
  const doubt = !hasPrunedRows(heap) ? '' : isComparison ? '\u2248' : '\u2265';
  return {
    heap, state, choices, flags, selected, allSeries, series, pair, isComparison, column, tree, doubt,
    /** Whether some of a process's stacks are left out, so that figures of whole processes do not apply. */
    isFiltered: Math.max(thread, scope, type) >= 0 || through !== '',
    /** The tool's analysis of the selection, if the report has it. @type {?Part} */
    part: (!through && parts[[process, thread, scope, type].join()]) || null,
    /** The same for the chosen process as a whole. @type {?Part} */
    processPart: parts[`${process},-1,-1,-1`] || null,
    /** The figures of the selection, by row and by site. */
    allColumns, allSites,
    zoomed: zoomed.weigh(column),
    /** The figures that are known under the zoomed frame, by row and by site, and the place of the chosen metric. */
    columns, siteColumns: zoomed.parent ? zoomedSitesOf(heap, selected, columns, column, zoomed) : allSites, index: columns.indexOf(column),
    /** Marks for figures that may be too low because stacks were pruned, as `doubt` is for those of frames. */
    totalDoubt: through ? doubt : '', siteDoubt: through || zoomed.parent ? doubt : '',
    absences: pair ? [] : heap.data.metrics.filter(({name}) => whyAbsent(heap, choices, name))
      .map(({name, title}) => `"${title}" is left out: ${whyAbsent(heap, choices, name)}.`),
    /** How the view differs from the whole heap, or ''. */
    description: [...flags.slice(Number(heap.data.pool !== null)),
      ...series && pair ? [`${timeText(series.times[from])} to ${timeText(series.times[to])}`] : [],
      ...zoomed.parent ? [`under ${briefName(heap.call(zoomed.call).name)}`] : []].join(', '),
    /**
     * A figure as text; in a comparison, its change.
     * @param {Metric} metric @param {number} value @param {number} old
     */
    figure: (metric, value, old) => (metric.isEstimate ? '~' : '') +
      (isComparison ? changeText(metric, value - old) : amountText(metric, value)),
  };
}
