// Puts the page together.
/* global FlameGraph, SiteTable, Timeline, amountText, byId, changeClass, changeText, make, showResident, siteLabel */

/** @param {Data} data @param {(site: number) => void} choose */
function showSummary(data, choose) {
  byId('title').textContent = data.isComparison ? 'Heap comparison' : 'Heap profile';
  if (data.summary[0] === 'Command') document.title = `Heap: ${data.summary[1]}`;
  byId('summary').append(...data.summary.map((text, index) => make(index % 2 ? 'dd' : 'dt', {}, text)));
  byId('findings').append(...data.findings.map(({site, text}) => make('li', {},
    make('button', {className: 'link', onclick: () => choose(site)}, ...siteLabel(data, data.sites[site].call)), `: ${text}`)));
  byId('notes').append(...data.notes.map((note) => make('li', {}, note)));
}

/** @param {Data} data @param {number} first @param {(metric: number) => void} show */
function showMetrics(data, first, show) {
  byId('metrics').append(...data.metrics.map((metric, index) => {
    const total = data.sites.reduce((sum, site) => sum + site.values[index] - site.old[index], 0);
    const figure = data.isComparison ? make('b', {className: changeClass(total)}, changeText(metric, total))
      : make('b', {}, (metric.isEstimate ? '~' : '') + amountText(metric, total));
    return make('label', {id: `metric-${metric.name}`},
      make('input', {type: 'radio', name: 'metric', checked: index === first, onchange: () => show(index)}),
      make('span', {}, metric.title), figure);
  }));
}

document.addEventListener('DOMContentLoaded', () => {
  /** @type {Data} */
  const data = JSON.parse(byId('data').textContent || '');
  const first = Math.max(0, data.metrics.findIndex((metric) => metric.name === data.firstMetric));
  const flame = new FlameGraph(data, first), table = new SiteTable(data);
  /** @param {number} site */
  const choose = (site) => {
    table.choose(site);
    byId('details').scrollIntoView({block: 'nearest'});
  };
  /** @param {number} metric */
  const show = (metric) => {
    flame.show(metric);
    table.show(metric);
  };
  showSummary(data, choose);
  showMetrics(data, first, show);
  byId('timeline-section').hidden = data.timeline.moments.length < 2;
  if (data.timeline.moments.length >= 2) new Timeline(data, choose);
  showResident(data);
  show(first);
  document.onkeydown = (event) => {
    if (event.key !== '/' || (event.target instanceof HTMLInputElement && event.target.type === 'search')) return;
    event.preventDefault();
    byId('search').focus();
  };
});
