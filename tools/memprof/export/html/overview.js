// The first screen: where the memory is, or what has changed.
/* exported Overview */
/* global bandColour, byId, bytesText, changeClass, make, remembered, shareText, siteLabel, swatch, total */

/** @typedef {{site: number, figure: string, share: number, classes?: string}} Entry */

/**
 * The metric, how many sites it gets, and what its total is called.
 * @type {[string, number, string][]}
 */
const QUESTIONS = [['peak', 4, 'Heap at its peak'], ['mapped', 4, 'Mappings'], ['idle', 3, 'Idle'], ['lost', 3, 'Lost'],
  ['retained', 3, 'Retained']];
/** @type {typeof QUESTIONS} */
const INSPECTION_QUESTIONS = [['leaked', 8, 'Live heap'], ['lost', 3, 'Lost'], ['retained', 3, 'Retained']];

class Overview {
  /** @param {Data} data @param {Change} change */
  constructor(data, change) {
    this.data = data;
    this.change = change;
    this.showSummary = remembered(this.showSummary.bind(this));
    /** @type {?Scope} */
    this.last = null;
  }

  /** @param {Heap} heap */
  showSummary(heap) {
    const {summary, findings, notes, sites} = heap.data;
    byId('summary').replaceChildren(...summary.map((text, index) => make(index % 2 ? 'dd' : 'dt', {}, text)));
    byId('notes').replaceChildren(...notes.map((note) => make('li', {}, note)));
    byId('findings').replaceChildren(...findings.map(({site, text}) =>
      make('li', {}, make('button', {className: 'link', onclick: () => this.go({site})}, ...siteLabel(heap, sites[site].call)), ` ${text}`)));
  }

  /** @param {Partial<State>} changes */
  go(changes) {
    this.change({zoom: '', filter: '', ...changes});
    byId('details').scrollIntoView({block: 'nearest'});
  }

  /** @param {Heap} heap @param {string} heading @param {Partial<State>} view @param {Entry[]} entries */
  list(heap, heading, view, entries) {
    return !entries.length ? [] : [make('h3', {}, heading), ...entries.map(({site, figure, share, classes}) => {
      const line = make('button', {className: 'entry', onclick: () => this.go({...view, site})},
        make('b', {className: classes || ''}, figure), make('span', {}, ...siteLabel(heap, heap.data.sites[site].call)));
      line.style.background = `linear-gradient(to right, var(--bar) ${100 * share}%, transparent ${100 * share}%)`;
      return line;
    })];
  }

  /** @param {Heap} heap */
  resident({data: {resident: {names, highest, mayBeHigher, atInspection}, processes}}) {
    if (!highest) return [];
    const sum = total(highest.parts), parts = highest.parts.map((bytes, part) => ({bytes, part})).filter(({bytes}) => bytes)
      .sort((left, right) => right.bytes - left.bytes);
    const when = atInspection ? 'when it was inspected' : 'at its highest';
    return [make('h3', {}, `Resident ${when}: ${mayBeHigher ? 'at least ' : ''}${bytesText(sum)}`,
      processes.length > 1 ? ', summed over the processes' : ''),
    make('div', {className: 'parts'}, ...parts.map(({bytes, part}) => {
      const patch = make('div', {title: `${names[part]} ${shareText(bytes, sum)}`});
      patch.style.cssText = `flex: ${bytes / sum}; background: ${bandColour(part)}`;
      return patch;
    })),
    make('div', {className: 'legend'}, ...parts.map(({bytes, part}) => make('span', {}, swatch(bandColour(part)), `${names[part]} ${bytesText(bytes)}`)))];
  }

  /**
   * Ranks the sites by their figure over the whole flame graph.
   * @param {Heap} heap @param {Column} column
   */
  ranking(heap, {metric, values, old}) {
    const index = heap.data.metrics.indexOf(metric), sums = heap.data.sites.map((site, number) =>
      ({site: number, value: metric.addsUp ? 0 : site.values[index], old: 0}));
    for (let row = 0; metric.addsUp && row < heap.count; row++) {
      sums[heap.sites[row]].value += values[row];
      sums[heap.sites[row]].old += old[row];
    }
    return sums.filter((sum) => sum.value !== sum.old).sort((left, right) => Math.abs(right.value - right.old) - Math.abs(left.value - left.old));
  }

  /** @param {Scope} scope */
  holders({heap, columns, figure}) {
    const hasPeak = columns.some(({metric}) => metric.name === 'peak'), resident = heap.data.resident.highest;
    const questions = heap.data.isInspected ? INSPECTION_QUESTIONS : hasPeak ? QUESTIONS : null;
    return (questions || /** @type {typeof QUESTIONS} */ ([['bytes', 8, 'Allocated']])).flatMap(([name, count, title]) => {
      const column = columns.find(({metric}) => metric.name === name), sum = column ? total(column.values) : 0;
      if (!column || (name === 'mapped' && resident && sum < total(resident.parts) / 50)) return [];
      const heading = `${heap.data.pool === null || name !== 'peak' ? title : 'Pool at its peak'}: ${figure(column.metric, sum, 0)}${
        name === 'peak' && heap.data.processes.length > 1 ? ', summed over the processes' : ''}`;
      return this.list(heap, heading, {metric: name}, this.ranking(heap, column).slice(0, count).filter(({value}) => value >= sum / 100)
        .map(({site, value}) => ({site, figure: figure(column.metric, value, 0), share: value / sum})));
    });
  }

  /** @param {Scope} scope */
  changes({heap, column, figure}) {
    const ranking = this.ranking(heap, column), largest = ranking.length ? Math.abs(ranking[0].value - ranking[0].old) : 1;
    const lists = [1, -1].flatMap((sign) => this.list(heap, `${column.metric.title}: ${sign > 0 ? 'grew' : 'shrank'}`, {},
      ranking.filter(({value, old}) => Math.sign(value - old) === sign).slice(0, 5).map(({site, value, old}) =>
        ({site, figure: figure(column.metric, value, old), share: Math.abs(value - old) / largest, classes: changeClass(sign)}))));
    return lists.length ? lists : [make('p', {}, 'No site has changed.')];
  }

  /** @param {Heap} heap */
  growing(heap) {
    const shown = heap.data.growing.slice(0, 3);
    return this.list(heap, 'Growing', {from: 0, to: heap.data.series ? heap.data.series.times.length - 1 : -1}, shown.map(({site, rate, trend}) =>
      ({site, figure: `+${bytesText(rate)}/h, ${trend}`, share: rate / Math.max(...shown.map((each) => each.rate)), classes: 'grew'})));
  }

  pools() {
    const pools = this.data.heaps.map((heap, number) => ({heap, number})).filter(({heap}) => heap.pool !== null);
    return !pools.length ? [] : [make('h3', {}, 'Pools, which lie in the above'), ...pools.map(({heap, number}) =>
      make('button', {className: 'entry', onclick: () => this.change({heap: number, zoom: '', site: -1, thread: -1, process: -1})},
        make('b', {}, bytesText(total(heap.sites.map(({values}) => values[0])))), make('span', {}, String(heap.pool))))];
  }

  /**
   * Shows all that there is if no metric is known: the parts of the RSS, the summary and the notes.
   * @param {Heap} heap
   */
  showAlone(heap) {
    this.showSummary(heap);
    byId('overview-title').textContent = 'Where the memory is';
    byId('overview').replaceChildren(...this.resident(heap));
    for (const part of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll('section, header select'))) {
      part.hidden = !part.querySelector('#overview, #summary');
    }
  }

  /** @param {Scope} scope */
  show(scope) {
    const {heap, isComparison, thread, process} = scope, last = this.last, isWhole = thread < 0 && process < 0;
    this.showSummary(heap);
    if (last && last.columns === scope.columns && (!isComparison || last.column === scope.column)) return;
    this.last = scope;
    byId('overview-title').textContent = (isComparison ? 'What has changed' : 'Where the memory is') +
      (process < 0 ? '' : `, in ${heap.data.processNames[process]}`) + (thread < 0 ? '' : `, by the threads named ${heap.data.threads[thread]}`);
    byId('overview').replaceChildren(...isComparison ? this.changes(scope) : !isWhole ? this.holders(scope) :
      [...this.resident(heap), ...this.growing(heap), ...this.holders(scope), ...heap.data.pool === null ? this.pools() : []]);
  }
}
