// The table of sites, which chooses the site whose details are shown.
/* exported SiteTable */
/* global amountText, byId, callOf, changeClass, changeText, make, showDetails, siteLabel */

const ROWS_SHOWN = 300, BY_NAME = -1;

class SiteTable {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    /** @type {HTMLTableElement} */
    this.table = byId('sites');
    /** @type {HTMLInputElement} */
    this.filter = byId('filter');
    this.names = data.sites.map((site) => callOf(data, site.call)).map(({name, path}) => `${name} ${path}`.toLowerCase());
    this.metric = this.column = this.chosen = 0;
    this.descending = true;
    /** @type {Map<number, HTMLElement>} */
    this.rows = new Map();
    this.filter.oninput = () => this.draw();
    this.headers = ['site', ...data.metrics.map((metric) => metric.name)].map((name, index) =>
      make('th', {scope: 'col'}, make('button', {className: 'link', onclick: () => this.sort(index - 1)}, name[0].toUpperCase() + name.slice(1))));
    this.table.createTHead().append(make('tr', {}, ...this.headers));
  }

  /**
   * In a comparison this is the change.
   * @param {number} site @param {number} metric
   */
  valueOf(site, metric) { return this.data.sites[site].values[metric] - this.data.sites[site].old[metric]; }

  /** @param {number} metric */
  show(metric) {
    this.metric = this.column = metric;
    this.descending = true;
    this.draw();
    for (const first of this.rows.keys()) return this.choose(first);
  }

  /** @param {number} column */
  sort(column) {
    this.descending = column === this.column ? !this.descending : column !== BY_NAME;
    this.column = column;
    this.draw();
  }

  /** @param {number} site */
  choose(site) {
    this.chosen = site;
    const reachable = this.rows.has(site) ? site : this.rows.keys().next().value;
    for (const [number, row] of this.rows) {
      row.setAttribute('aria-current', String(number === site));
      row.tabIndex = number === reachable ? 0 : -1;
    }
    if (this.data.sites[site]) showDetails(this.data, site, this.metric);
  }

  /** @param {number} site @param {number} largest */
  makeRow(site, largest) {
    const cells = this.data.metrics.map((metric, index) => {
      const value = this.valueOf(site, index);
      const cell = this.data.isComparison ? make('td', {className: changeClass(value)}, changeText(metric, value))
        : make('td', {className: value ? '' : 'status'}, amountText(metric, value));
      const share = 100 * Math.abs(value) / largest;
      if (index === this.column) cell.style.background = `linear-gradient(to left, var(--bar) ${share}%, transparent ${share}%)`;
      return cell;
    });
    const row = make('tr', {onclick: () => this.choose(site)}, make('td', {}, ...siteLabel(this.data, this.data.sites[site].call)), ...cells);
    row.onkeydown = (event) => {
      const next = event.key === 'ArrowDown' ? row.nextSibling : event.key === 'ArrowUp' ? row.previousSibling : event.key === 'Enter' && row;
      if (!(next instanceof HTMLElement)) return;
      event.preventDefault();
      next.click();
      next.focus();
    };
    return row;
  }

  draw() {
    const wanted = this.filter.value.trim().toLowerCase(), column = this.column;
    const sites = [...this.names.keys()].filter((site) => this.names[site].includes(wanted));
    sites.sort((left, right) => (this.descending ? -1 : 1) *
      (column === BY_NAME ? this.names[left].localeCompare(this.names[right]) : this.valueOf(left, column) - this.valueOf(right, column)));
    const largest = Math.max(1, ...sites.map((site) => Math.abs(this.valueOf(site, column)) || 0));
    this.rows = new Map(sites.slice(0, ROWS_SHOWN).map((site) => [site, this.makeRow(site, largest)]));
    this.table.tBodies[0].replaceChildren(...this.rows.values());
    this.headers.forEach((header, index) =>
      header.setAttribute('aria-sort', index - 1 !== column ? 'none' : this.descending ? 'descending' : 'ascending'));
    byId('table-status').textContent = `${this.rows.size} of ${this.names.length}${this.data.isComparison ? '; new less old' : ''}`;
    this.choose(this.chosen);
  }
}
