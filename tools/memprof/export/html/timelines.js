// The three charts: the heap, the parts of the resident memory, and a series of snapshots.
/* exported Timelines */
/* global Chart, bandColour, byId, bytesText, make, remembered, timeText, total */

const BAND_LIMIT = 7;

/**
 * The largest sites or processes get a band each, and the rest share the last band.
 * @param {Map<number, number[]>} sizes By site or process. @param {number[]} totals
 * @param {(number: number) => {name: string, choose?: () => void}} describe @returns {Band[]}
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
  return [...bands, {name: 'the rest', colour: 'var(--rest)', sizes: left}];
}

/** @param {Map<number, number[]>} sizes @param {number} number @param {number} count */
function listFor(sizes, number, count) {
  const list = sizes.get(number) || Array(count).fill(0);
  sizes.set(number, list);
  return list;
}

class Timelines {
  /** @param {Change} change */
  constructor(change) {
    this.change = change;
    this.heapChart = new Chart('timeline');
    this.residentChart = new Chart('resident');
    this.seriesChart = new Chart('series');
    /** @type {HTMLSelectElement[]} */
    this.moments = [byId('from'), byId('to')];
    for (const list of this.moments) list.onchange = () => this.pick(Number(this.moments[0].value), Number(this.moments[1].value));
    byId('whole').onclick = () => change({from: -1, to: -1});
    this.showHeap = remembered(this.showHeap.bind(this));
    this.seriesBands = remembered(this.seriesBands.bind(this));
    this.showSeries = remembered(this.showSeries.bind(this));
  }

  /** @param {Scope} scope */
  show({heap, hasMoments, state}) {
    this.showHeap(heap);
    this.showSeries(heap, hasMoments ? state.from : -1, hasMoments ? state.to : -1);
  }

  /** @param {number} first @param {number} second */
  pick(first, second) { this.change({from: Math.min(first, second), to: Math.max(first, second), site: -1}); }

  /** @param {Heap} heap @param {number} site */
  siteBand(heap, site) {
    const {name, place} = heap.call(heap.data.sites[site].call);
    return {name: `${name} ${name.startsWith(place) ? '' : place}`, choose: () => this.change({site, zoom: '', filter: ''})};
  }

  /** @param {Heap} heap */
  showHeap(heap) {
    const {timeline: {moments, peak, peakTime, isJoint, isEstimate}, resident: {names, pictures: rssSamples}, processNames, hasProcessesApart} = heap.data;
    const end = Math.max(1, ...[...moments, ...rssSamples].map(({time}) => time)), sizes = new Map();
    moments.forEach(({shares}, at) => shares.forEach(([number, bytes]) => { listFor(sizes, number, moments.length)[at] += bytes; }));
    byId('timeline-title').textContent = isJoint ? 'Heap of all processes' : 'Heap over time';
    // The RSS line is left out if there are RSS samples, which are more exact, or if it would dwarf the heap.
    this.heapChart.show({
      end, times: moments.map(({time}) => time), resident: rssSamples.length || moments.some(({rss}) => rss > 4 * peak) ? undefined : moments.map(({rss}) => rss),
      marks: [{time: peakTime, size: peak, text: `${isJoint ? 'joint ' : ''}peak ${isEstimate ? '~' : ''}${bytesText(peak)}`}],
      bands: bandsOf(sizes, moments.map((moment) => moment.heap), (number) => !isJoint ? this.siteBand(heap, number) :
        {name: processNames[number].replace(/(.*) \(pid (\d+)\)$/, '$2 $1'), choose: hasProcessesApart ? () => this.change({process: number, site: -1}) : undefined}),
    });
    // An RSS sample is taken after the size has changed, so each is drawn level until shortly before the next.
    const steps = rssSamples.flatMap(({time, parts}, at) =>
      [{time, parts}, {time: at + 1 < rssSamples.length ? Math.max(time, rssSamples[at + 1].time - end / 50) : end, parts}]);
    const metrics = /** @type {Record<string, string>} */ ({heap: 'peak', mappings: 'mapped'});
    this.residentChart.show({
      end, times: steps.map(({time}) => time), marks: [],
      bands: names.map((name, part) => ({name, colour: bandColour(part), sizes: steps.map(({parts}) => parts[part]),
        choose: name in metrics ? () => this.change({metric: metrics[name], site: -1}) : undefined})).filter((band) => total(band.sizes)),
    });
  }

  /** @param {Heap} heap @param {number[]} times */
  seriesBands(heap, times) {
    const sizes = new Map(), totals = /** @type {number[]} */ ([]);
    heap.replay(times.length - 1, (live) => {
      live.forEach((bytes, row) => { if (bytes) listFor(sizes, heap.sites[row], times.length)[totals.length] += bytes; });
      totals.push(total(live));
    });
    for (const list of this.moments) list.replaceChildren(...times.map((time, index) => make('option', {value: String(index)}, timeText(time))));
    return {totals, bands: bandsOf(sizes, totals, (site) => this.siteBand(heap, site))};
  }

  /** @param {Heap} heap @param {number} from @param {number} to */
  showSeries(heap, from, to) {
    const series = heap.data.series;
    if (!series) return this.seriesChart.show({end: 1, times: [], bands: [], marks: []});
    const times = series.times, last = times.length - 1, {totals, bands} = this.seriesBands(heap, times);
    byId('series-title').textContent = heap.data.processes.length > 1 ? `Snapshots of pid ${series.pid}` : 'Snapshots';
    this.moments[0].value = String(Math.max(from, 0));
    this.moments[1].value = String(to < 0 ? last : to);
    byId('compare').onclick = () => this.pick(0, last);
    byId('compare').hidden = from >= 0;
    byId('whole').hidden = from < 0;
    this.seriesChart.show({
      end: Math.max(1, times[last]), times, bands,
      marks: from < 0 ? [] : [from, to].map((index, side) => ({time: times[index], size: totals[index], text: side ? 'new' : 'old'})),
      pick: (index) => this.pick(index, from < 0 ? (index === last ? 0 : last) : Math.abs(index - from) < Math.abs(index - to) ? to : from),
    });
  }
}
