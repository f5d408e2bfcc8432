// The bar at the top: what is shown, the total of each metric, and the controls that narrow the view.
/* exported Header */
/* global NOTHING_SELECTED, byId, changeClass, make, remembered, timeText, total */

/** @param {string} id @param {string[]} names @param {number} chosen @param {string} [all] The label of the choice -1, which means all. */
function showChoices(id, names, chosen, all) {
  /** @type {HTMLSelectElement} */
  const list = byId(id);
  list.hidden = names.length < (id === 'scope' || id === 'type' ? 1 : 2);
  list.replaceChildren(...all ? [make('option', {value: '-1'}, all)] : [], ...names.map((name, index) => make('option', {value: String(index)}, name)));
  list.value = String(chosen);
}

class Header {
  /** @param {Data} data @param {Change} change */
  constructor(data, change) {
    this.data = data;
    this.change = change;
    /** @param {string} id @param {(control: HTMLInputElement) => Partial<State>} read */
    const connect = (id, read) => { byId(id).onchange = () => change(read(byId(id))); };
    connect('heap', ({value}) => ({...NOTHING_SELECTED, heap: Number(value), zoom: '', site: -1, series: -1, from: -1, to: -1}));
    for (const id of ['process', 'thread', 'scope', 'type']) connect(id, ({value}) => ({[id]: Number(value), site: -1}));
    connect('through', ({value}) => ({through: value, site: -1}));
    connect('direction', ({value}) => ({direction: value, zoom: ''}));
    connect('libraries', ({checked}) => ({libraries: Number(checked), zoom: ''}));
    byId('everything').onclick = () => change({...NOTHING_SELECTED, site: -1});
    /** @type {View} */
    this.view;
    this.showSelection = remembered(this.showSelection.bind(this));
  }

  /** @param {View} view */
  show(view) {
    const {state, allColumns, column} = this.view = view;
    this.showSelection(allColumns);
    byId('metrics').querySelectorAll('input')[allColumns.indexOf(column)].checked = true;
    /** @type {HTMLSelectElement} */ (byId('direction')).value = state.direction === 'callees' ? 'callees' : 'callers';
    /** @type {HTMLInputElement} */ (byId('libraries')).checked = Boolean(state.libraries);
  }

  /** @param {Column[]} columns */
  showSelection(columns) {
    const {inputs, baseline, heaps} = this.data, name = inputs.join(' ');
    const {heap: {data}, choices, flags, figure, totalDoubt, isComparison, series, pair} = this.view;
    byId('title').textContent = isComparison ? 'Heap comparison' : 'Heap profile';
    byId('subject').textContent = name + (baseline !== null ? ` against the baseline ${baseline}` :
      series && pair ? `, pid ${series.pid}, at ${timeText(series.times[pair[1]])} against ${timeText(series.times[pair[0]])}` : '');
    document.title = `${byId('title').textContent}: ${name}`;
    showChoices('heap', heaps.map(({pool}) => pool === null ? 'malloc' : `pool ${pool}`), heaps.indexOf(data));
    showChoices('process', data.hasProcessesApart ? data.processNames : [], choices.process, 'All processes');
    showChoices('thread', data.threads, choices.thread, 'All threads');
    showChoices('scope', data.scopes, choices.scope, 'All scopes');
    showChoices('type', data.types.map((type) => type.name), choices.type, 'All types');
    /** @type {HTMLInputElement} */ (byId('through')).value = choices.through;
    byId('everything').hidden = !this.view.isFiltered && choices.process < 0;
    byId('command').textContent = flags.join(' ');
    byId('metrics').replaceChildren(...columns.map(({metric, values, old}) => {
      const sums = [total(values), total(old)];
      return make('label', {id: `metric-${metric.name}`},
        make('input', {type: 'radio', name: 'metric', onchange: () => this.change({metric: metric.name, order: '', site: -1})}),
        make('span', {}, metric.title),
        make('b', {className: isComparison ? changeClass(sums[0] - sums[1]) : ''}, totalDoubt + figure(metric, sums[0], sums[1])));
    }));
  }
}
