// Assembles the HTML report. Every control changes the URL, and the URL decides what is shown.
/* global Address, Breakdown, FlameGraph, Heap, Overview, SiteTable, Timelines */
/* global byId, changeClass, make, remembered, scopeOf, showDetails, timeText, total */

/** @param {string} id @param {string[]} names @param {number} chosen @param {string} [all] The label of the choice -1, which means all. */
function showChoices(id, names, chosen, all) {
  /** @type {HTMLSelectElement} */
  const list = byId(id);
  list.hidden = names.length < 2;
  list.replaceChildren(...all ? [make('option', {value: '-1'}, all)] : [], ...names.map((name, index) => make('option', {value: String(index)}, name)));
  list.value = String(chosen);
}

/** @param {Data} data @param {Scope} scope @param {Change} change */
function showHeader(data, {heap, columns, figure, isComparison, hasMoments, state, thread, process}, change) {
  const times = heap.data.series ? heap.data.series.times : [];
  byId('title').textContent = isComparison ? 'Heap comparison' : 'Heap profile';
  byId('subject').textContent = data.name + (data.baseline !== null ? ` against the baseline ${data.baseline}` :
    hasMoments ? ` at ${timeText(times[state.to])} against ${timeText(times[state.from])}` : '');
  document.title = `${byId('title').textContent}: ${data.name}`;
  showChoices('heap', data.heaps.map(({pool}) => pool === null ? 'malloc' : `pool ${pool}`), data.heaps.indexOf(heap.data));
  showChoices('thread', heap.data.threads, thread, 'All threads');
  showChoices('process', heap.data.hasProcessesApart ? heap.data.processNames : [], process, 'All processes');
  byId('metrics').replaceChildren(...columns.map(({metric, values, old}) => {
    const sums = [total(values), total(old)];
    return make('label', {id: `metric-${metric.name}`},
      make('input', {type: 'radio', name: 'metric', onchange: () => change({metric: metric.name, order: '', site: -1})}),
      make('span', {}, metric.title), make('b', {className: isComparison ? changeClass(sums[0] - sums[1]) : ''}, figure(metric, sums[0], sums[1])));
  }));
}

/** @param {Change} change */
function connectControls(change) {
  /** @param {string} id @param {(control: HTMLInputElement) => Partial<State>} read */
  const connect = (id, read) => { byId(id).onchange = () => change(read(byId(id))); };
  connect('heap', ({value}) => ({heap: Number(value), zoom: '', site: -1, thread: -1, process: -1, from: -1, to: -1}));
  connect('thread', ({value}) => ({thread: Number(value), site: -1}));
  connect('process', ({value}) => ({process: Number(value), site: -1}));
  connect('direction', ({value}) => ({direction: value, zoom: ''}));
  connect('libraries', ({checked}) => ({libraries: Number(checked), zoom: ''}));
  document.onkeydown = (event) => {
    if (event.key !== '/' || (event.target instanceof HTMLInputElement && event.target.type === 'search')) return;
    event.preventDefault();
    byId('search').focus();
  };
}

addEventListener('DOMContentLoaded', () => {
  /** @type {Data} */
  const data = JSON.parse(byId('data').textContent || '');
  const heapOf = remembered((/** @type {number} */ number) => new Heap(data.heaps[number] || data.heaps[0]));
  /** @type {Change} */
  const change = (changes, isSmallStep = false) => address.change(changes, isSmallStep);
  /** @type {?{flame: FlameGraph, table: SiteTable, scope: ?Scope, site: number}} */
  let shown = null;
  if (!data.heaps[0].metrics.length) {
    byId('subject').textContent = data.name;
    return new Overview(data, () => {}).showAlone(heapOf(0));
  }
  const parts = [new Overview(data, change), new Timelines(change), new Breakdown(change)];
  const address = new Address((state) => {
    const scope = scopeOf(data, heapOf(state.heap), state);
    shown = shown || {flame: new FlameGraph(change, scope), table: new SiteTable(change, scope), scope: null, site: -1};
    const last = shown.scope;
    if (!last || last.columns !== scope.columns) showHeader(data, scope, change);
    byId('metrics').querySelectorAll('input')[scope.index].checked = true;
    /** @type {HTMLSelectElement} */ (byId('direction')).value = state.direction === 'callees' ? 'callees' : 'callers';
    /** @type {HTMLInputElement} */ (byId('libraries')).checked = Boolean(state.libraries);
    for (const part of parts) part.show(scope);
    const site = shown.table.show(scope);
    shown.flame.show(scope, site);
    if (!last || site !== shown.site || last.column !== scope.column || last.zoomed !== scope.zoomed) showDetails(scope, site);
    Object.assign(shown, {scope, site});
  });
  connectControls(change);
  address.read();
});
