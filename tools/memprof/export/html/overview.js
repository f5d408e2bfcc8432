// The first screen: the verdict, and where the memory is or what has changed. Also the summary, findings and notes.
/* exported Overview */
/* global bandColour, byId, bytesText, changeClass, changeText, commandFor, make, ownPeaks, remembered, shareText, siteLabel, siteOrder, swatch, total */

/** @typedef {{site: number, figure: string, share: number, remark?: string, classes?: string, changes?: Partial<State>}} Entry */

/**
 * The metrics of the overview, and how many sites each gets.
 * @type {Record<string, Record<string, number>>}
 */
const QUESTIONS = {
  recording: {peak: 4, mapped: 4, idle: 3, lost: 3, retained: 3},
  inspection: {leaked: 8, idle: 3, lost: 3, retained: 3},
  withoutPeak: {bytes: 8, lost: 3, retained: 3},
};
const GROWING_SHOWN = 3, SCOPES_SHOWN = 3, CHANGES_SHOWN = 5, FINDINGS_SHOWN = 4;

class Overview {
  /** @param {Data} data @param {Change} change @param {Change} open Also brings the details into sight. */
  constructor(data, change, open) {
    this.data = data;
    this.change = change;
    this.open = open;
    /** @type {View} */
    this.view;
    this.showSelection = remembered(this.showSelection.bind(this));
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    this.showSelection(view.allColumns, view.isComparison ? view.column : null);
  }

  /** @param {Column[]} _columns New ones make the panel out of date. @param {?Column} compared */
  showSelection(_columns, compared) {
    const {heap, part, flags, absences, pair, isFiltered, choices, allColumns, allSites} = this.view, {baseline} = this.data;
    this.showWords(heap, part, absences, this.view.selected.includes(1) ?
      `This report has no verdict, summary, findings or notes for this selection. Run: ${commandFor(this.data, flags)}` :
      `No stack matches this selection.${choices.through && " For part of a function's name, use *part*."}`);
    if (pair) byId('verdict').prepend(make('p', {}, 'Of the whole run, and not of the two snapshots alone:'));
    byId('summary-title').textContent = baseline !== null ? 'Summary of the new profile' : pair ? 'Summary of the whole run' : 'Summary';
    byId('overview-title').textContent = (compared ? 'What has changed' : 'Where the memory is') +
      (choices.process < 0 ? '' : `, in ${heap.data.processNames[choices.process]}`);
    byId('overview').replaceChildren(...compared ? [...this.rssChange(), ...this.changes(allSites[allColumns.indexOf(compared)])] :
      [...this.resident(heap, part, choices.process < 0), ...this.growing(), ...this.holders(), ...this.scopes(), ...this.layout(),
        ...heap.data.pool === null && !isFiltered && choices.process < 0 ? this.pools() : []]);
  }

  /**
   * Shows what the tool has put into words.
   * @param {Heap} heap @param {?Part} part @param {string[]} moreNotes @param {string} otherwise
   */
  showWords(heap, part, moreNotes, otherwise) {
    const {verdict, summary, findings, notes, importantNotes} = part ||
      /** @type {Pick<Part, 'verdict'|'summary'|'findings'|'notes'|'importantNotes'>} */
      ({verdict: [otherwise], summary: [], findings: [], notes: [], importantNotes: []});
    /** @param {string[]} texts */
    const items = (texts) => texts.map((text) => make('li', {}, text));
    byId('verdict').hidden = !verdict.length;
    byId('verdict').replaceChildren(...verdict.map((line) => make('p', {}, line)));
    byId('summary').replaceChildren(...summary.map((text, index) => make(index % 2 ? 'dd' : 'dt', {}, text)));
    byId('summary-section').hidden = !part;
    byId('notes').replaceChildren(...items([...importantNotes, ...moreNotes, ...heap.data.notes]));
    byId('other-notes').replaceChildren(...items(notes.filter((note) => !importantNotes.includes(note))));
    const lines = findings.map(({site, text}) => make('li', {}, ...site === null ? [] :
      [make('button', {className: 'link', onclick: () => this.open({site, from: -1, to: -1})}, ...siteLabel(heap, heap.data.sites[site].call)), ': '], text));
    const more = lines.splice(FINDINGS_SHOWN);
    byId('findings').replaceChildren(...lines.length ? [make('h3', {}, 'Findings'), make('ul', {}, ...lines)] : [],
      ...more.length ? [make('details', {}, make('summary', {}, `${more.length} more`), make('ul', {}, ...more))] : []);
  }

  /**
   * Shows all that there is if no metric is known: the parts of the RSS, and the tool's words.
   * @param {Heap} heap
   */
  showAlone(heap) {
    const part = heap.data.parts['-1,-1,-1,-1'];
    for (const panel of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll('section, #choices'))) {
      panel.hidden = !panel.querySelector('#overview, #summary');
    }
    this.showWords(heap, part, [], '');
    byId('overview-title').textContent = 'Where the memory is';
    byId('overview').replaceChildren(...this.resident(heap, part, true));
  }

  /** @param {string} heading @param {Entry[]} entries */
  list(heading, entries) {
    const {heap} = this.view;
    return !entries.length ? [] : [make('h3', {}, heading), ...entries.map(({site, figure, share, remark, classes, changes}) => {
      const line = make('button', {className: 'entry', onclick: () => this.open({...changes, site})},
        make('b', {className: classes || ''}, figure), make('span', {}, ...siteLabel(heap, heap.data.sites[site].call), remark || ''));
      line.style.background = `linear-gradient(to right, var(--bar) ${100 * share}%, transparent ${100 * share}%)`;
      return line;
    })];
  }

  /** @param {Heap} heap @param {?Part} part @param {boolean} isOfAll Whether no process is chosen. */
  resident(heap, part, isOfAll) {
    if (!part || !part.resident || !part.resident.highest) return [];
    const {names, marks, highest, mayBeHigher, atInspection} = part.resident;
    const sum = total(highest.parts), parts = highest.parts.map((bytes, index) => ({bytes, index})).filter(({bytes}) => bytes)
      .sort((left, right) => right.bytes - left.bytes);
    const when = atInspection ? 'when it was inspected' : 'at its highest';
    return [make('h3', {}, `Resident ${when}: ${mayBeHigher ? 'at least ' : ''}${bytesText(sum)}`,
      isOfAll && heap.data.processes.length > 1 ? ', summed over the processes, with shared pages in each' : '',
      heap.data.isFiltered ? ', without the filters' : ''),
    make('div', {className: 'parts'}, ...parts.map(({bytes, index}) => {
      const patch = make('div', {title: `${names[index]} ${shareText(bytes, sum)}`});
      patch.style.cssText = `flex: ${bytes / sum}; background: ${bandColour(index)}`;
      return patch;
    })),
    make('div', {className: 'legend'}, ...parts.map(({bytes, index}) => make('span', {}, swatch(bandColour(index)), `${names[index]} ${marks[index]}${bytesText(bytes)}`)))];
  }

  /** The change in the RSS and in its parts, between two profiles or two snapshots. */
  rssChange() {
    const {heap, series, pair, isFiltered, choices} = this.view, {resident} = heap.data.parts['-1,-1,-1,-1'];
    const [old, now] = series && pair ? pair.map((index) => series.resident[index]) : (choices.process < 0 && heap.data.rssChange) || [];
    if (isFiltered || !old || !now || !resident) return [];
    const change = (/** @type {number} */ bytes) => changeText({isBytes: true}, bytes);
    return [make('h3', {}, `Resident: ${change(total(now) - total(old))} (${bytesText(total(old))} to ${bytesText(total(now))})`),
      make('div', {className: 'legend'}, ...resident.names.flatMap((name, index) => now[index] === old[index] ? [] :
        [make('span', {}, swatch(bandColour(index)), `${name} ${resident.marks[index]}${change(now[index] - old[index])}`)]))];
  }

  /** @param {Column} column By site. */
  ranking(column) {
    return [...column.values.keys()].filter((site) => column.values[site] !== column.old[site]).sort(siteOrder(column));
  }

  holders() {
    const {heap, allColumns, allSites, figure, totalDoubt, part, choices} = this.view, highest = part && part.resident && part.resident.highest;
    const questions = QUESTIONS[heap.data.isInspected ? 'inspection' : allColumns.some(({metric}) => metric.name === 'peak') ? 'recording' : 'withoutPeak'];
    /** @param {string} name */
    const sumOf = (name) => total(allColumns.filter(({metric}) => metric.name === name).map(({values}) => total(values)));
    const names = Object.keys(questions);
    // As in the text report, mappings come first if they outweigh the heap.
    if (names[1] === 'mapped' && sumOf('mapped') > sumOf('peak')) names.splice(0, 2, 'mapped', 'peak');
    return names.flatMap((name) => {
      const index = allColumns.findIndex(({metric}) => metric.name === name), sum = sumOf(name);
      if (!sum || (name === 'mapped' && highest && sum < total(highest.parts) / 50)) return [];
      const {metric, values, dropped} = allSites[index], ranking = this.ranking(allSites[index]);
      const shown = ranking.slice(0, questions[name]).filter((site, place) => !place || name === 'lost' || values[site] >= sum / 100);
      const isSum = name === 'peak' && heap.data.processes.length > 1 && Math.max(choices.process, choices.scope) < 0;
      const heading = `${metric.title}: ${totalDoubt}${figure(metric, sum, 0)}${isSum ? ', summed over the processes' : ''}${
        ranking.length > shown.length ? `, in ${ranking.length} sites` : ''}${total(values) > sum ? '; sites overlap where one holds another' : ''}`;
      return this.list(heading, shown.map((site) => ({
        site, figure: totalDoubt + figure(metric, values[site], 0), share: values[site] / sum, changes: {metric: name},
        remark: dropped && dropped[site] > values[site] ? ` (${totalDoubt}${bytesText(dropped[site])} with the blocks that it held)` : ''})));
    });
  }

  /** The scopes with the highest peaks of their own. A click chooses one. */
  scopes() {
    const {heap, allColumns, choices, selected, figure, totalDoubt} = this.view, column = allColumns.find(({metric}) => metric.name === 'peak');
    if (!column || choices.scope >= 0) return [];
    const shares = heap.data.scopes.map((_, scope) => ownPeaks(heap, scope, choices.process));
    if (shares.includes(null)) return [];
    const peaks = shares.map((list, scope) => ({scope, peak: total((list || []).map(({row, bytes}) => selected[row] * bytes))}))
      .filter(({peak}) => peak).sort((left, right) => right.peak - left.peak).slice(0, SCOPES_SHOWN);
    return !peaks.length ? [] : [make('h3', {}, 'Scopes with the highest peaks of their own'), ...peaks.map(({scope, peak}) =>
      make('button', {className: 'entry', onclick: () => this.change({scope, site: -1})},
        make('b', {}, totalDoubt + figure(column.metric, peak, 0)), make('span', {}, heap.data.scopes[scope])))];
  }

  /** The fields of the chosen type. */
  layout() {
    const {heap, choices} = this.view, {layout = null} = heap.data.types[choices.type] || {};
    return layout === null ? [] : [make('h3', {}, 'Layout, with its instances in the whole profile'), make('pre', {id: 'layout'}, layout)];
  }

  /** @param {Column} column By site. */
  changes(column) {
    const {metric, values, old} = column, {figure, totalDoubt} = this.view, ranking = this.ranking({metric, values, old});
    const change = (/** @type {number} */ site) => values[site] - old[site];
    const lists = [1, -1].flatMap((sign) => this.list(`${metric.title}: ${sign > 0 ? 'grew' : 'shrank'}`,
      ranking.filter((site) => Math.sign(change(site)) === sign).slice(0, CHANGES_SHOWN).map((site) =>
        ({site, figure: totalDoubt + figure(metric, values[site], old[site]), share: Math.abs(change(site) / change(ranking[0])), classes: changeClass(sign)}))));
    return lists.length ? lists : [make('p', {}, 'No site has changed.')];
  }

  /** The parts of the RSS that keep rising, and the fastest sites. A click compares the ends of the site's own series. */
  growing() {
    const {heap: {data: {series, metrics}}, part} = this.view;
    if (!part) return [];
    const rises = part.rssGrowth.flatMap(({pid, parts}) => parts.filter(({trend}) => trend !== 'none').map((each) => ({pid, ...each})))
      .sort((left, right) => right.rise - left.rise).slice(0, GROWING_SHOWN);
    const entries = part.growing.slice(0, GROWING_SHOWN).flatMap(({site, rate, trend, isMapped, series: key}) => {
      const number = series.findIndex((each) => each.key === key), metric = isMapped ? 'mapped' : 'leaked';
      return site === null ? [] : [{
        site, share: rate / part.growing[0].rate, classes: 'grew',
        figure: `${metrics[0].isEstimate && !isMapped ? '~' : ''}+${bytesText(rate)}/h, ${trend}${isMapped ? ', in mappings' : ''}`,
        changes: number < 0 ? {metric} : {metric, series: number, from: 0, to: series[number].times.length - 1}}];
    });
    return [...this.list('Growing', entries), ...!rises.length ? [] : [make('h3', {}, 'Parts of the RSS that grew'),
      make('div', {className: 'legend'}, ...rises.map(({pid, part: name, rise, trend}) =>
        make('span', {}, `${name.replace(/_/g, ' ')} +${bytesText(rise)}, ${trend}${part.rssGrowth.length > 1 ? `, in pid ${pid}` : ''}`)))]];
  }

  pools() {
    const pools = this.data.heaps.map((heap, number) => ({heap, number})).filter(({heap}) => heap.pool !== null);
    return !pools.length ? [] : [make('h3', {}, 'Pools, which lie in the above'), ...pools.map(({heap, number}) =>
      make('button', {className: 'entry', onclick: () => this.change({heap: number, zoom: '', site: -1, series: -1})},
        make('b', {}, bytesText(heap.peak)), make('span', {}, String(heap.pool))))];
  }
}
