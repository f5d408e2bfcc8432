// The three charts of the view: the heap, the parts of the resident memory, and a series of snapshots.
/* exported Timelines */
/* global Chart, REST, RowFlag, bandColour, byId, bytesText, make, remembered, timeText, total */

const BAND_LIMIT = 7;
/** @type {Plot} */
const NO_PLOT = {end: 1, times: [], bands: [], marks: []};

/**
 * The largest sites or processes get a band each, and the rest share the last band.
 * @param {Map<number, number[]>} sizes By site or process. @param {number[]} totals
 * @param {(number: number) => {name: string, isBound?: boolean[], choose?: () => void}} describe @returns {Band[]}
 */
function bandsOf(sizes, totals, describe) {
  const least = Math.max(...totals) / 200, left = [...totals];
  const largest = [...sizes].map(([number, list]) => ({number, list, most: Math.max(...list)}))
    .filter(({most}) => most > least).sort((first, second) => second.most - first.most).slice(0, BAND_LIMIT);
  const bands = largest.map(({number, list}, index) => ({...describe(number), colour: bandColour(index), sizes: list.map((size, at) => {
    const shown = Math.min(size, left[at]);
    left[at] -= shown;
    return shown;
  })}));
  const isBound = totals.map((_, at) => bands.some((band) => band.isBound && band.isBound[at]));
  return [...bands, {name: REST, colour: 'var(--rest)', sizes: left, isBound}];
}

/** @param {Map<number, number[]>} sizes @param {number} number @param {number} count */
function listFor(sizes, number, count) {
  const list = sizes.get(number) || Array(count).fill(0);
  sizes.set(number, list);
  return list;
}

class Timelines {
  /** @param {Change} change @param {Change} open Also brings the details into sight. */
  constructor(change, open) {
    this.change = change;
    this.open = open;
    /** @type {View} */
    this.view;
    this.heapChart = new Chart('timeline');
    this.residentChart = new Chart('resident');
    this.seriesChart = new Chart('series');
    /** @type {HTMLSelectElement[]} */
    const [from, to, series] = this.lists = [byId('from'), byId('to'), byId('series-choice')];
    // A choice past the other end takes that end along, so that the two lists never swap.
    from.onchange = () => this.compare(from.selectedIndex, from.selectedIndex < to.selectedIndex ? to.selectedIndex : to.length - 1);
    to.onchange = () => this.compare(to.selectedIndex > from.selectedIndex ? from.selectedIndex : 0, to.selectedIndex);
    series.onchange = () => change({series: Number(series.value), from: -1, to: -1, site: -1});
    byId('compare').onclick = () => {
      this.compare(0, to.length - 1);
      byId('whole').focus({preventScroll: true});
    };
    byId('whole').onclick = () => {
      change({from: -1, to: -1});
      byId('compare').focus({preventScroll: true});
    };
    this.showRun = remembered(this.showRun.bind(this));
    this.seriesBands = remembered(this.seriesBands.bind(this));
    this.showSeries = remembered(this.showSeries.bind(this));
  }

  /** @param {View} view */
  show(view) {
    const {selected, series, pair} = this.view = view, [from, to] = pair || [-1, -1];
    this.showRun(selected);
    this.showSeries(selected, series, from, to);
  }

  /** @param {number} from @param {number} to */
  compare(from, to) { this.change({from, to, site: -1}); }

  /** @param {number} site @param {Partial<State>} changes */
  siteBand(site, changes) {
    const {heap} = this.view, {name, place} = heap.call(heap.data.sites[site].call);
    return {name: name.startsWith(`${place}+0x`) ? name : `${name} ${place}`, choose: () => this.open({site, ...changes})};
  }

  /** @param {Uint8Array} selected */
  showRun(selected) {
    const {processPart, isFiltered} = this.view, timeline = processPart && processPart.timeline, resident = processPart && processPart.resident;
    const canBeDrawn = timeline && resident && !(isFiltered && timeline.isJoint);
    byId('no-charts').hidden = Boolean(canBeDrawn);
    byId('no-charts').textContent = timeline ? 'To see this selection over time, choose a process too.' : 'This report has no timeline of this process.';
    const end = canBeDrawn ? Math.max(1, ...[...timeline.moments, ...resident.pictures].map(({time}) => time)) : 1;
    this.heapChart.show(canBeDrawn ? this.heapPlot(selected, timeline, end, resident.pictures.length > 0) : NO_PLOT);
    this.residentChart.show(canBeDrawn && !isFiltered ? this.residentPlot(resident, end) : NO_PLOT);
  }

  /**
   * Each site's bytes at each moment, and whether those may be too few. A moment names only its largest stacks.
   * @param {Uint8Array} selected @param {Moment[]} moments
   */
  sizesOfSites(selected, moments) {
    const {heap, totalDoubt} = this.view, peaks = heap.values[heap.data.metrics.findIndex(({name}) => name === 'peak')];
    const rows = [...selected.keys()].filter((row) => selected[row] && !(heap.flags[row] & RowFlag.OLD));
    const sizes = new Map(), named = new Map(), rowCounts = new Int32Array(heap.data.sites.length);
    for (const row of rows) rowCounts[heap.sites[row]]++;
    moments.forEach(({shares}, at) => {
      for (const [row, bytes] of shares || (peaks ? rows.filter((each) => peaks[each]).map((each) => [each, peaks[each]]) : [])) {
        if (!selected[row]) continue;
        listFor(sizes, heap.sites[row], moments.length)[at] += bytes;
        listFor(named, heap.sites[row], moments.length)[at] += Number(!(heap.flags[row] & RowFlag.PRUNED));
      }
    });
    /** @param {number} site */
    const boundsOf = (site) => moments.map(({isPartial}, at) => totalDoubt !== '' || (isPartial && named.get(site)[at] < rowCounts[site]));
    return {sizes, boundsOf};
  }

  /** @param {Uint8Array} selected @param {Timeline} timeline @param {number} end @param {boolean} hasRssSamples @returns {Plot} */
  heapPlot(selected, {moments, peak, peakTime, isJoint, isEstimate, othersAtMost}, end, hasRssSamples) {
    const {heap: {data}, totalDoubt} = this.view, isFiltered = this.view.isFiltered || data.isFiltered, mark = isEstimate ? '~' : '';
    const times = moments.map(({time}) => time), wholes = moments.map((moment) => moment.heap);
    const marks = [{time: peakTime, size: peak, text: `${isJoint ? 'joint ' : ''}peak ${mark}${bytesText(peak)}`}];
    // The RSS line is left out if there are RSS samples, which are more exact, or if it would dwarf the heap.
    const line = hasRssSamples || moments.some(({rss}) => rss > 4 * peak) || !moments.some(({rss}) => rss) ? undefined :
      {name: 'RSS with the profiler', sizes: moments.map(({rss}) => rss)};
    const side = data.processes.some(({isOld}) => isOld) ? ', in the new profile' : '';
    byId('resident-title').textContent = `Resident memory${side}`;
    byId('timeline-title').textContent = (isJoint ? `Heap of all processes${isFiltered ? ', without the filters' : ''}` :
      isFiltered ? 'Selected stacks over time' : 'Heap over time') + side;
    if (isJoint) {
      const sizes = new Map();
      moments.forEach(({shares}, at) => (shares || []).forEach(([process, bytes]) => { listFor(sizes, process, times.length)[at] += bytes; }));
      return {end, times, marks, line, mark: '~', bands: bandsOf(sizes, wholes, (process) => ({
        name: data.processNames[process], choose: data.hasProcessesApart ? () => this.change({process, site: -1}) : undefined}))};
    }
    const {sizes, boundsOf} = this.sizesOfSites(selected, moments);
    for (const [site, others] of isFiltered ? [] : othersAtMost) {
      const list = sizes.get(site) || [];
      list.forEach((/** @type {number} */ size, /** @type {number} */ at) => { list[at] = Math.max(size, wholes[at] - others); });
    }
    const totals = isFiltered ? times.map((_, at) => total([...sizes.values()].map((list) => list[at]))) : wholes;
    const bands = bandsOf(sizes, totals, (site) => ({...this.siteBand(site, {from: -1, to: -1}), isBound: boundsOf(site)}));
    const plot = {end, times, bands, mark, peak: moments.findIndex(({shares}) => !shares)};
    return !isFiltered ? {...plot, marks, line} :
      {...plot, marks: [], bands: bands.map((band) => band.name === REST ? {...band, name: 'other sites', isBound: moments.map(({isPartial}) => isPartial)} : band),
        isBound: moments.map(({isPartial}) => isPartial || totalDoubt !== '')};
  }

  /** @param {Resident} resident @param {number} end @returns {Plot} */
  residentPlot({names, marks, pictures: rssSamples}, end) {
    // An RSS sample is taken after the size has changed, so each is drawn level until shortly before the next.
    const steps = rssSamples.flatMap(({time, parts}, at) =>
      [{time, parts}, {time: at + 1 < rssSamples.length ? Math.max(time, rssSamples[at + 1].time - end / 50) : end, parts}]);
    const metrics = /** @type {Record<string, string>} */ ({heap: 'peak', mappings: 'mapped'});
    return {
      end, times: steps.map(({time}) => time), marks: [], listsAll: true,
      bands: names.map((name, part) => ({name, mark: marks[part], colour: bandColour(part), sizes: steps.map(({parts}) => parts[part]),
        choose: name in metrics ? () => this.open({metric: metrics[name], site: -1}) : undefined})).filter((band) => total(band.sizes)),
    };
  }

  /** @param {Uint8Array} selected @param {Series} series */
  seriesBands(selected, {times, live: encoded}) {
    const {heap, allSeries} = this.view, sizes = new Map(), totals = times.map(() => 0), [from, to, choice] = this.lists;
    let at = 0;
    heap.replay(encoded, times.length - 1, (live) => {
      live.forEach((bytes, row) => {
        if (!bytes || !selected[row]) return;
        listFor(sizes, heap.sites[row], times.length)[at] += bytes;
        totals[at] += bytes;
      });
      at++;
    });
    for (const list of [from, to]) list.replaceChildren(...times.map((time, index) => make('option', {value: String(index)}, timeText(time))));
    from.options[times.length - 1].disabled = to.options[0].disabled = true;
    choice.hidden = heap.data.processes.length < 2;
    choice.replaceChildren(...allSeries.map((each) => {
      const process = heap.data.processes.find(({pattern}) => pattern === String(each.pid));
      return make('option', {value: String(heap.data.series.indexOf(each))}, process ? process.name : `pid ${each.pid}`);
    }));
    return {totals, bands: bandsOf(sizes, totals, (site) => this.siteBand(site, {}))};
  }

  /** @param {Uint8Array} selected @param {?Series} series @param {number} from @param {number} to */
  showSeries(selected, series, from, to) {
    if (!series) return this.seriesChart.show(NO_PLOT);
    const {times, idle} = series, last = times.length - 1, {totals, bands} = this.seriesBands(selected, series), {data} = this.view.heap;
    [Math.max(from, 0), to < 0 ? last : to, data.series.indexOf(series)].forEach((value, index) => { this.lists[index].value = String(value); });
    byId('compare').hidden = from >= 0;
    byId('whole').hidden = from < 0;
    this.seriesChart.show({
      end: Math.max(1, times[last]), times, bands, mark: this.view.totalDoubt + (data.metrics[0].isEstimate ? '~' : ''),
      line: this.view.isFiltered || idle.every((bytes) => bytes === null) ? undefined : {name: 'idle', sizes: idle},
      marks: from < 0 ? [] : [from, to].map((index, side) => ({time: times[index], size: totals[index], text: side ? 'new' : 'old'})),
      pick: (index) => {
        const other = from < 0 ? (index === last ? 0 : last) : Math.abs(index - from) < Math.abs(index - to) ? to : from;
        this.compare(Math.min(index, other), Math.max(index, other));
      },
    });
  }
}
