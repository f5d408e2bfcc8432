// Assembles the HTML report. Every control changes the URL, the URL decides the view, and every panel shows that view.
/* global Address, Breakdown, FlameGraph, Header, Heap, Overview, SiteTable, Timelines */
/* global byId, keepingFocus, remembered, showDetails, viewOf */

/**
 * Runs `redraw`, and scrolls the page so that the panel in use stays where it is, whatever grows or shrinks above it.
 * @param {() => void} redraw
 */
function keepingPlace(redraw) {
  const panels = [...document.querySelectorAll('main section')], middle = innerHeight / 2;
  const panel = scrollY ? panels.find((each) => each.getBoundingClientRect().bottom > middle) : null;
  const top = panel ? panel.getBoundingClientRect().top : 0;
  redraw();
  if (panel && panel.clientHeight) scrollBy(0, panel.getBoundingClientRect().top - top);
}

addEventListener('DOMContentLoaded', () => {
  /** @type {Data} */
  const data = JSON.parse(byId('data').textContent || '');
  const heapOf = remembered((/** @type {number} */ number) => new Heap(data.heaps[number] || data.heaps[0]));
  /** @type {Change} */
  const change = (changes, isSmallStep = false) => address.change(changes, isSmallStep);
  /**
   * Opens a site from a panel above the table.
   * @type {Change}
   */
  const open = (changes) => {
    change({zoom: '', filter: '', ...changes});
    byId('details').scrollIntoView({block: 'nearest'});
  };
  if (!data.heaps[0].metrics.length) {
    byId('subject').textContent = data.inputs.join(' ');
    return new Overview(data, () => {}, () => {}).showAlone(heapOf(0));
  }
  const panels = [new Header(data, change), new Overview(data, change, open), new Timelines(change, open), new Breakdown(change)];
  /** @type {?{flame: FlameGraph, table: SiteTable, view: ?View, site: number}} */
  let shown = null;
  /** @param {View} view */
  const show = (view) => {
    shown = shown || {flame: new FlameGraph(change, view), table: new SiteTable(change, view), view: null, site: -1};
    const last = shown.view;
    for (const panel of panels) panel.show(view);
    const site = shown.table.show(view);
    shown.flame.show(view, site);
    if (!last || site !== shown.site || last.column !== view.column || last.zoomed !== view.zoomed) showDetails(view, site);
    Object.assign(shown, {view, site});
  };
  const address = new Address((state) => keepingPlace(() => keepingFocus(() => show(viewOf(data, heapOf(state.heap), state)))));
  document.onkeydown = (event) => {
    if (event.key !== '/' || (event.target instanceof HTMLInputElement && event.target.type === 'search')) return;
    event.preventDefault();
    byId('search').focus();
  };
  address.read();
});
