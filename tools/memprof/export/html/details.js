// The details panel: one site's figures, stacks, threads and processes.
/* exported showDetails */
/* global Origin, RowFlag, amountText, briefName, byId, bytesText, make, retainedOnPaths, shareText, siteLabel, timeText */

const STACKS_SHOWN = 20, TYPES_SHOWN = 4, UNKNOWN_TYPE = '(unknown)';

/** @param {Spread} spread @param {(value: number) => string} inWords */
function spreadText([least, mean, most], inWords) {
  if (least === null || most === null) return `mean ${inWords(mean)}`;
  return least === most ? inWords(least) : `${inWords(least)} to ${inWords(most)}, mean ${inWords(mean)}`;
}

/** @param {Histogram} histogram */
function heatStrip({cellBytes, cells}) {
  const hottest = Math.max(1, ...cells);
  const strip = make('div', {className: 'heat'}, ...cells.map((count, index) => {
    const cell = make('div', {title: `bytes ${index * cellBytes}\u2013${(index + 1) * cellBytes - 1}: ${count} accesses`});
    cell.style.opacity = String(count && 0.08 + 0.92 * Math.sqrt(count / hottest));
    return cell;
  }));
  return [make('h3', {}, 'Accesses by offset in the block'), strip,
    make('div', {className: 'scale status'}, make('span', {}, '0'), make('span', {}, bytesText(cells.length * cellBytes)))];
}

/** @param {SizeRange[]} ranges */
function sizeBars(ranges) {
  const total = ranges.reduce((sum, {allocations}) => sum + allocations, 0);
  return [make('h3', {}, 'Allocations by size'), make('dl', {className: 'sizes'}, ...ranges.flatMap(({min_size: least, max_size: most, allocations}) => {
    const bar = make('span', {className: 'bar'});
    bar.style.width = `${40 * allocations / total}%`;
    return [make('dt', {}, least === most ? bytesText(most) : `${bytesText(least)} to ${bytesText(most)}`),
      make('dd', {}, bar, ` ${amountText({isBytes: false}, allocations)} (${shareText(allocations, total)})`)];
  }))];
}

/** @param {Blocks} blocks */
function blockFacts(blocks) {
  const facts = [['Size', spreadText(blocks.size, bytesText)]];
  if (blocks.lifetime) facts.push(['Lifetime', spreadText(blocks.lifetime, timeText)]);
  if (blocks.density !== null) {
    facts.push(['Access density', `${blocks.density} per byte; ${blocks.lifetimeDensity} per byte and second`]);
  }
  return facts;
}

/** @typedef {{row: number, value: number, old: number}} SiteStack */

/**
 * Merges a site's rows into stacks. A stack has adjacent rows, one for each side, thread name and process.
 * @param {View} view @param {number} site
 */
function stacksOf({heap, zoomed, column, selected}, site) {
  if (!column.metric.addsUp) return retainedOnPaths(heap, selected, zoomed, site);
  /** @type {SiteStack[]} */
  const stacks = [];
  let last = -2;
  for (const row of zoomed.rows) {
    if (heap.sites[row] !== site || !(column.values[row] + column.old[row])) continue;
    const depth = heap.starts[row + 1] - heap.starts[row];
    const isSame = last >= 0 && heap.callsOf(last).length === depth && heap.shared.subarray(last + 1, row + 1).every((shared) => shared === depth);
    if (!isSame) stacks.push({row, value: 0, old: 0});
    stacks[stacks.length - 1].value += column.values[row];
    stacks[stacks.length - 1].old += column.old[row];
    last = row;
  }
  /** @param {SiteStack} stack */
  const weight = ({row, value, old}) => heap.flags[row] & RowFlag.PRUNED ? -1 : Math.abs(value - old);
  return stacks.sort((left, right) => weight(right) - weight(left));
}

/** @param {View} view @param {number} site @param {SiteStack} stack @param {boolean} open */
function stackEntry({heap, column, siteColumns, index, figure, doubt, isComparison}, site, {row, value, old}, open) {
  const own = heap.call(heap.data.sites[site].call), allCalls = [...heap.callsOf(row)].reverse();
  const numbers = allCalls.filter((call, depth) => depth >= heap.belowSite[row] || heap.call(call).origin > Origin.ALLOCATOR), calls = numbers.map((call) => heap.call(call));
  const callers = allCalls.slice(heap.belowSite[row]).map((call) => heap.call(call)).filter((call, depth) => !depth || call.origin > Origin.WRAPPER)
    .slice(0, 5).map((call, depth) => `${depth ? ' \u2190' : ''} ${briefName(call.name)}`);
  const entry = make('details', {open}, make('summary', {}, make('b', {}, (heap.flags[row] & RowFlag.PRUNED ? '' : doubt) + figure(column.metric, value, old)),
    isComparison || !column.metric.addsUp ? '' : ` ${shareText(value, siteColumns[index].values[site])}`, ...callers));
  const fill = () => entry.childElementCount > 1 || entry.append(make('ol', {}, ...calls.map((call, depth) =>
    make('li', {className: call.name === own.name && call.path === own.path ? 'own' : call.origin < own.origin ? 'library' : ''},
      ...siteLabel(heap, numbers[depth]))), heap.flags[row] & RowFlag.CUT ? make('li', {className: 'library'}, '(cut here)') : ''));
  entry.ontoggle = fill;
  if (open) fill();
  return entry;
}

/**
 * Shows the site's stacks by the chosen metric, or else by the first metric that the site has.
 * @param {View} chosen @param {number} site
 */
function stackList(chosen, site) {
  const index = [chosen.index, ...chosen.columns.keys()].find((each) => chosen.siteColumns[each].values[site] + chosen.siteColumns[each].old[site]) || 0;
  const view = {...chosen, index, column: chosen.columns[index]};
  const stacks = stacksOf(view, site), {metric} = view.column, noun = metric.addsUp ? 'stack' : 'path';
  const count = stacks.length > STACKS_SHOWN ? `the heaviest ${STACKS_SHOWN} of ${stacks.length} ${noun}s` : `${stacks.length} ${noun}${stacks.length === 1 ? '' : 's'}`;
  return [make('h3', {}, `${metric.title}: ${count}`), ...stacks.slice(0, STACKS_SHOWN).map((stack, place) => stackEntry(view, site, stack, !place))];
}

/** @param {View} view @param {number} site @param {string} label @param {Int32Array} numbers By row. @param {string[]} names */
function sharesOf({heap, zoomed, column, figure}, site, label, numbers, names) {
  const sums = names.map((name) => ({name, value: 0, old: 0}));
  for (const row of names.length > 1 && column.metric.addsUp ? zoomed.rows : []) {
    if (heap.sites[row] !== site || numbers[row] < 0) continue;
    sums[numbers[row]].value += column.values[row];
    sums[numbers[row]].old += column.old[row];
  }
  const shown = sums.filter(({value, old}) => value !== old).sort((left, right) => Math.abs(right.value - right.old) - Math.abs(left.value - left.old));
  return !shown.length ? [] : [[label, shown.slice(0, 4).map(({name, value, old}) => `${name} ${figure(column.metric, value, old)}`).join(', ') +
    (shown.length > 4 ? ` and ${shown.length - 4} more` : '')]];
}

/** @param {View} view @param {number} site */
function typesOf({heap, selected}, site) {
  const numbers = new Set(heap.types.filter((_, row) => selected[row] && heap.sites[row] === site));
  const names = [...numbers].map((type) => heap.data.typeNames[type]);
  if (names.join() === UNKNOWN_TYPE) return '';
  return names.slice(0, TYPES_SHOWN).join(', ') + (names.length > TYPES_SHOWN ? ' and more' : '');
}

/** @param {View} view @param {number} number */
function showDetails(view, number) {
  byId('details').scrollTop = 0;
  if (number < 0) return byId('details').replaceChildren(make('p', {className: 'status'}, 'No site matches.'));
  const {heap, siteColumns, isComparison, part} = view, site = heap.data.sites[number], call = heap.call(site.call);
  const figures = siteColumns.filter(({values, old}) => values[number] || old[number]).map(({metric, values, old}) =>
    [metric.title, view.siteDoubt + (metric.isEstimate ? '~' : '') + (isComparison ? `${amountText(metric, old[number])} to ` : '') + amountText(metric, values[number])]);
  const isLabel = call.path === '[heap]';
  if (!figures.length) {
    return byId('details').replaceChildren(make('h2', {}, call.name), make('p', {className: 'status'},
      `This site, at ${call.path}, has nothing in the current view: ${view.description || 'the whole profile'}.`));
  }
  const types = typesOf(view, number), isNarrowed = view.description !== '';
  const stacks = isLabel && view.column.metric.addsUp ? [] : stackList(view, number);
  /** @param {string[][]} facts */
  const list = (facts) => make('dl', {}, ...facts.flatMap(([label, text]) => [make('dt', {}, label), make('dd', {}, text)]));
  byId('details').replaceChildren(
    make('h2', {}, call.name),
    isLabel ? '' : make('p', {className: 'path status'}, call.path),
    list([...types && !isLabel ? [['Type', types]] : [], ...figures,
      ...sharesOf(view, number, 'Threads', heap.threads, heap.data.threads),
      ...sharesOf(view, number, 'Processes', heap.processes, heap.data.processNames)]),
    make('ul', {}, ...(part ? part.findings : []).filter((finding) => finding.site === number).map(({text}) => make('li', {}, text))),
    ...isNarrowed ? stacks : [],
    isNarrowed && (site.blocks || site.remarks.length) ? make('h3', {}, 'Of all its blocks, in the whole profile') : '',
    list(site.blocks ? blockFacts(site.blocks) : []),
    make('ul', {}, ...site.remarks.map((text) => make('li', {}, text))),
    ...site.blocks && site.blocks.sizes && site.blocks.sizes.length > 1 ? sizeBars(site.blocks.sizes) : [],
    ...site.blocks && site.blocks.histogram ? heatStrip(site.blocks.histogram) : [],
    ...isNarrowed ? [] : stacks);
}
