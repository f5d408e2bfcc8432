// The tables of processes, types, scopes and thread names in the view. A click narrows the view to that row.
/* exported Breakdown */
/* global amountText, byId, bytesText, changeText, make, ownPeaks, remembered, total */

const BREAKDOWN_METRICS = ['peak', 'leaked', 'allocations', 'bytes', 'lost'], BREAKDOWN_LINES = 200;

/** @typedef {{cells: string[], title?: string, isChosen: boolean, choose?: () => void}} BreakdownLine */

/** @param {string} id @param {boolean} isShown @param {string[]} titles @param {BreakdownLine[]} lines */
function showBreakdown(id, isShown, titles, lines) {
  byId(`${id}-section`).hidden = !isShown;
  byId(id).replaceChildren(make('thead', {}, make('tr', {}, ...titles.map((title) => make('th', {scope: 'col'}, title)))),
    make('tbody', {}, ...lines.slice(0, BREAKDOWN_LINES).map(({cells: [name, ...figures], title, isChosen, choose}) => {
      const line = make('tr', {title: title || '', onclick: choose},
        make('td', {}, choose ? make('button', {className: 'link'}, name) : name), ...figures.map((text) => make('td', {}, text)));
      line.setAttribute('aria-current', String(isChosen));
      return line;
    })));
}

class Breakdown {
  /** @param {Change} change */
  constructor(change) {
    this.change = change;
    /** @type {View} */
    this.view;
    this.showTables = remembered(this.showTables.bind(this));
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    this.showTables(view.allColumns);
  }

  /** @param {Column[]} allColumns */
  showTables(allColumns) {
    const {heap} = this.view, {threads, scopes, scopePaths, typeNames, types} = heap.data;
    const columns = allColumns.filter(({metric: {name}, values, old}) => BREAKDOWN_METRICS.includes(name) && (name !== 'lost' || total(values) + total(old)));
    const titles = columns.map(({metric}) => metric.title);
    showBreakdown('threads', threads.length > 1, ['Thread name', ...titles], this.lines(columns, 'thread', threads, (row) => [heap.threads[row]]));
    showBreakdown('types', types.length > 0, ['Type', ...titles], this.lines(columns, 'type', typeNames, (row) => [heap.types[row]]));
    showBreakdown('scopes', scopes.length > 0, ['Scope', ...titles], this.lines(columns, 'scope', scopes, (row) => scopePaths[heap.scopePaths[row]]));
    this.showProcesses();
  }

  /** @param {'process'|'thread'|'scope'|'type'} choice @param {number} number Negative if it cannot be chosen. */
  chooser(choice, number) {
    const isChosen = number >= 0 && this.view.choices[choice] === number;
    return {isChosen, choose: number < 0 ? undefined : () => this.change({[choice]: isChosen ? -1 : number, site: -1})};
  }

  /**
   * A scope's own peak in the view, as text. It is empty if that is unknown, as it is within another scope.
   * @param {Metric} metric @param {number} scope
   */
  scopePeak(metric, scope) {
    const {heap, choices, selected, isComparison, figure, totalDoubt} = this.view, shares = ownPeaks(heap, scope, choices.process);
    if (!shares || isComparison || ![-1, scope].includes(choices.scope)) return {text: '', weight: 0};
    const bytes = total(shares.map((share) => selected[share.row] * share.bytes));
    return {text: totalDoubt + figure(metric, bytes, 0), weight: bytes};
  }

  /**
   * Sums the view's rows by group, as `--group` does.
   * @param {Column[]} columns @param {'thread'|'scope'|'type'} choice @param {string[]} names @param {(row: number) => number[]} groupsOf
   */
  lines(columns, choice, names, groupsOf) {
    const {heap, selected, figure, totalDoubt} = this.view;
    const sums = columns.map(() => ({values: new Float64Array(names.length), old: new Float64Array(names.length)}));
    for (let row = 0; names.length && row < heap.count; row++) {
      for (const group of selected[row] ? groupsOf(row) : []) {
        columns.forEach(({values, old}, index) => { sums[index].values[group] += values[row]; sums[index].old[group] += old[row]; });
      }
    }
    const choosable = new Map(heap.data.types.map(({own}, number) => [own, number]));
    return [...names.keys()].filter((group) => sums.some(({values, old}) => values[group] || old[group])).map((group) => {
      const figures = columns.map(({metric}, index) => choice === 'scope' && metric.name === 'peak' ? this.scopePeak(metric, group) :
        {text: totalDoubt + figure(metric, sums[index].values[group], sums[index].old[group]), weight: Math.abs(sums[index].values[group] - sums[index].old[group])});
      const number = choice !== 'type' ? group : choosable.has(group) ? Number(choosable.get(group)) : -1;
      return {cells: [names[group], ...figures.map(({text}) => text)], weight: figures[0].weight, ...this.chooser(choice, number)};
    }).sort((left, right) => right.weight - left.weight);
  }

  /** A comparison sums the processes of each name, and lists those that are new or gone as well. */
  comparedProcesses() {
    const {processes, processNames} = this.view.heap.data;
    return [...new Set(processes.map(({number}) => number))].map((number) => {
      const [before, after] = [true, false].map((side) => processes.filter((each) => each.number === number && each.isOld === side));
      const [old, now] = [before, after].map((list) => total(list.map(({peak}) => peak || 0)));
      const isKnown = [...before, ...after].every(({peak}) => peak !== null);
      return {number, weight: Math.abs(now - old), cells: [processNames[number], isKnown ? changeText({isBytes: true}, now - old) : '',
        !after.length ? 'gone' : !before.length ? 'new' : `${before.length} to ${after.length}`]};
    }).sort((left, right) => right.weight - left.weight);
  }

  showProcesses() {
    const {processes, hasProcessesApart} = this.view.heap.data, hasBaseline = processes.some(({isOld}) => isOld);
    const lines = hasBaseline ? this.comparedProcesses() : processes.map(({number, name, command, peak, allocations, end}) => ({
      number, title: command,
      cells: [name, peak === null ? '' : bytesText(peak), allocations === null ? '' : amountText({isBytes: false}, allocations), end.replace(/,.*/, '')]}));
    byId('processes-status').textContent = `each as a whole${hasProcessesApart ? '' : '; to choose one, export with --process or --group process'}`;
    showBreakdown('processes', lines.length > 1, hasBaseline ? ['Process', 'Peak', 'Processes'] : ['Process', 'Peak', 'Allocations', 'Ended'],
      lines.map((line) => ({...line, ...this.chooser('process', hasProcessesApart ? line.number : -1)})));
  }
}
