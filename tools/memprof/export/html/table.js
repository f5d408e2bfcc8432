// The table of the sites under the zoomed frame. Only the visible rows are in the DOM.
/* exported SiteTable */
/* global briefName, byId, changeClass, make, remembered, siteLabel, siteOrder */

const LINE_HEIGHT = 32, SPARE_LINES = 12;

/**
 * The class of a metric's cells. A column of zeros is hidden, unless it is the chosen one.
 * @param {Column} column @param {boolean} isChosen
 */
function columnClass({values, old}, isChosen) {
  return isChosen ? '' : values.some(Boolean) || old.some(Boolean) ? 'minor' : 'minor empty';
}

class SiteTable {
  /** @param {Change} change @param {View} view */
  constructor(change, view) {
    this.change = change;
    this.view = view;
    /** @type {HTMLTableElement} */
    this.table = byId('sites');
    /** @type {HTMLInputElement} */
    this.filter = byId('filter');
    this.scroller = byId('scroller');
    /** @type {number[]} */
    this.sites = [];
    this.chosen = -1;
    /** @type {Map<number, HTMLElement>} */
    this.lines = new Map();
    this.rank = remembered(this.rank.bind(this));
    this.showHeaders = remembered(this.showHeaders.bind(this));
    this.showLines = remembered(this.showLines.bind(this));
    this.filter.oninput = () => change({filter: this.filter.value, site: -1}, true);
    this.scroller.onscroll = () => this.showWindow();
    this.scroller.onkeydown = (event) => this.press(event);
  }

  /**
   * Returns the site whose details are to be shown, or -1.
   * @param {View} view
   */
  show(view) {
    const {state, siteColumns, index, zoomed, heap} = this.view = view, before = this.sites, last = this.chosen;
    if (this.filter.value !== state.filter) this.filter.value = state.filter;
    this.sites = this.rank(siteColumns, index, state.order, state.filter.trim().toLowerCase());
    this.chosen = state.site in heap.data.sites ? state.site : this.sites.length ? this.sites[0] : -1;
    this.showHeaders(siteColumns, index, state.order);
    byId('table-status').textContent = `${this.sites.length} of ${heap.data.sites.length}` +
      (zoomed.parent ? `, under ${briefName(heap.call(zoomed.call).name)}` : '') + (view.isComparison ? '; new less old' : '');
    const headHeight = this.table.createTHead().offsetHeight;
    byId('lines').style.height = `${this.sites.length * LINE_HEIGHT + headHeight + 2}px`;
    if (this.sites !== before || this.chosen !== last) {
      const top = Math.max(0, this.sites.indexOf(this.chosen)) * LINE_HEIGHT;
      this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, top + LINE_HEIGHT + headHeight - this.scroller.clientHeight), top);
    }
    this.showWindow();
    return this.chosen;
  }

  /**
   * Sorts the sites. A comparison sorts by the absolute size of the change.
   * @param {Column[]} columns @param {number} index @param {string} order @param {string} wanted
   */
  rank(columns, index, order, wanted) {
    const texts = this.view.heap.siteTexts;
    const sites = [...texts.keys()].filter((site) => texts[site].includes(wanted) && columns.some((column) => column.values[site] || column.old[site]));
    sites.sort(order.startsWith('name') ? (left, right) => texts[left] < texts[right] ? -1 : 1 : siteOrder(columns[index]));
    return order.endsWith('reversed') ? sites.reverse() : sites;
  }

  /** @param {Column[]} columns @param {number} chosen @param {string} order */
  showHeaders(columns, chosen, order) {
    /** @param {string} name @param {string} classes @param {boolean} isSorted @param {Partial<State>} first */
    const header = (name, classes, isSorted, first) => {
      const isReversed = order.endsWith('reversed'), changes = isSorted && !isReversed ? {order: `${first.order}reversed`} : first;
      const cell = make('th', {scope: 'col', className: classes},
        make('button', {className: 'link', onclick: () => this.change({...changes, site: -1})}, name));
      cell.setAttribute('aria-sort', !isSorted ? 'none' : isReversed === (name === 'Site') ? 'descending' : 'ascending');
      return cell;
    };
    this.table.createTHead().replaceChildren(make('tr', {}, header('Site', '', order.startsWith('name'), {order: 'name'}), ...columns.map(({metric}, index) =>
      header(metric.title, columnClass(columns[index], index === chosen), index === chosen && !order.startsWith('name'), {metric: metric.name, order: ''}))));
  }

  showWindow() {
    const first = Math.floor(this.scroller.scrollTop / LINE_HEIGHT / SPARE_LINES) * SPARE_LINES;
    this.showLines(this.sites, first, Math.ceil(innerHeight / LINE_HEIGHT) + SPARE_LINES);
    for (const [site, line] of this.lines) line.setAttribute('aria-current', String(site === this.chosen));
  }

  /** @param {number[]} sites @param {number} first @param {number} count */
  showLines(sites, first, count) {
    const {heap, siteColumns, index: chosen, figure, siteDoubt, isComparison} = this.view, {values, old} = siteColumns[chosen];
    const largest = values.reduce((most, value, site) => Math.max(most, Math.abs(value - old[site])), 1);
    const classes = siteColumns.map((column, index) => columnClass(column, index === chosen));
    this.lines = new Map(sites.slice(first, first + count).map((site) => [site, make('tr', {onclick: () => this.change({site})},
      make('td', {className: 'site'}, make('div', {}, ...siteLabel(heap, heap.data.sites[site].call))), ...siteColumns.map((column, index) => {
        const change = column.values[site] - column.old[site], share = 100 * Math.abs(change) / largest;
        // Blocks that an inspection found have only the figures of live blocks.
        const isKnown = heap.call(heap.data.sites[site].call).path !== '[heap]' || ['leaked', 'lost', 'retained'].includes(column.metric.name);
        const cell = make('td', {className: `${classes[index]} ${isComparison || !change ? changeClass(change) : ''}`},
          isKnown ? siteDoubt + figure(column.metric, column.values[site], column.old[site]) : '');
        if (index === chosen) cell.style.background = `linear-gradient(to left, var(--bar) ${share}%, transparent ${share}%)`;
        return cell;
      }))]));
    byId('lines').style.paddingTop = `${first * LINE_HEIGHT}px`;
    this.table.tBodies[0].replaceChildren(...this.lines.values());
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const page = Math.floor(this.scroller.clientHeight / LINE_HEIGHT) - 1, count = this.sites.length;
    const step = /** @type {Record<string, number>} */ ({ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: count, Home: -count})[event.key];
    if (!step || !count) return;
    event.preventDefault();
    this.change({site: this.sites[Math.min(Math.max(this.sites.indexOf(this.chosen) + step, 0), count - 1)]}, true);
  }
}
