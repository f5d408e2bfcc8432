// The tables of thread names, of processes and of types. A click filters the HTML report by that row.
/* exported Breakdown */
/* global RowFlag, amountText, byId, bytesText, make, remembered */

/** @param {string[]} titles @param {{cells: string[], title?: string, isChosen: boolean, choose?: () => void}[]} lines */
function breakdownTable(titles, lines) {
  return [make('thead', {}, make('tr', {}, ...titles.map((title) => make('th', {scope: 'col'}, title)))),
    make('tbody', {}, ...lines.map(({cells: [name, ...figures], title, isChosen, choose}) => {
      const line = make('tr', {title: title || '', onclick: choose},
        make('td', {}, choose ? make('button', {className: 'link'}, name) : name), ...figures.map((text) => make('td', {}, text)));
      line.setAttribute('aria-current', String(isChosen));
      return line;
    }))];
}

class Breakdown {
  /** @param {Change} change */
  constructor(change) {
    this.change = change;
    this.showTables = remembered(this.showTables.bind(this));
    this.showTypes = remembered(this.showTypes.bind(this));
  }

  /** @param {Scope} scope */
  show({heap, thread, process, state}) {
    this.showTables(heap, thread, process);
    this.showTypes(heap, state.filter);
  }

  /**
   * The figures are of the whole heap. A click filters the table of sites.
   * @param {Heap} heap @param {string} filter
   */
  showTypes({data: {metrics, types}}, filter) {
    const shown = [...metrics.keys()].filter((index) => ['peak', 'leaked', 'allocations', 'bytes'].includes(metrics[index].name));
    byId('types-section').hidden = types.every(({name}) => name === '(unknown)');
    byId('types').replaceChildren(...breakdownTable(['Type', ...shown.map((index) => metrics[index].title)], types.map(({name, values}) => ({
      cells: [name, ...shown.map((index) => amountText(metrics[index], values[index]))], title: name, isChosen: filter === `type:${name};`,
      choose: () => this.change({filter: filter === `type:${name};` ? '' : `type:${name};`, site: -1})}))));
  }

  /** @param {Heap} heap @param {number} thread @param {number} process */
  showTables(heap, thread, process) {
    const {metrics, threads, processes, processNames, hasProcessesApart} = heap.data;
    const shown = [...metrics.keys()].filter((index) => ['peak', 'leaked', 'allocations', 'bytes'].includes(metrics[index].name));
    const sums = threads.map((name, number) => ({name, number, values: shown.map(() => 0)}));
    for (let row = 0; row < heap.count; row++) {
      if (heap.flags[row] & RowFlag.OLD || (process >= 0 && heap.processes[row] !== process)) continue;
      shown.forEach((index, place) => { sums[heap.threads[row]].values[place] += heap.values[index][row]; });
    }
    byId('threads-section').hidden = threads.length < 2;
    byId('threads').replaceChildren(...breakdownTable(['Thread name', ...shown.map((index) => metrics[index].title)],
      sums.filter(({values}) => values.some(Boolean)).sort((left, right) => right.values[0] - left.values[0]).map(({name, number, values}) => ({
        cells: [name, ...values.map((value, place) => amountText(metrics[shown[place]], value))],
        isChosen: number === thread, choose: () => this.change({thread: number === thread ? -1 : number, site: -1})}))));
    byId('processes-section').hidden = processes.length < 2;
    byId('processes-status').textContent = hasProcessesApart ? '' : 'To choose one, export with --process or --group process.';
    byId('processes').replaceChildren(...breakdownTable(['Process', 'Peak', 'Allocations', 'Ended'],
      processes.map(({number, command, peak, allocations, end}) => ({
        cells: [processNames[number], peak === null ? '' : bytesText(peak),
          allocations === null ? '' : amountText({isBytes: false}, allocations), end.replace(/,.*/, '')], title: command,
        isChosen: number === process,
        choose: hasProcessesApart ? () => this.change({process: number === process ? -1 : number, site: -1}) : undefined}))));
  }
}
