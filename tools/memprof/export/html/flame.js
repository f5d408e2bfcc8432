// The flame graph, drawn from the top down. Moving by keyboard restyles the frames and does not redraw them.
/* exported FlameGraph */
/* global Origin, amountText, briefName, byId, functionMatcher, make, remembered, shareText, total */

const ROW_HEIGHT = 20, NARROWEST_PIXELS = 3, LABEL_PIXELS = 24, PIN_LIMIT = 40;

class FlameGraph {
  /** @param {Change} change @param {View} view */
  constructor(change, view) {
    this.change = change;
    this.view = view;
    this.area = byId('flame');
    /** @type {HTMLInputElement} */
    this.search = byId('search');
    /** @type {Map<CallNode, HTMLElement>} */
    this.drawn = new Map();
    this.current = view.zoomed;
    this.width = this.area.offsetWidth;
    /** @type {?HTMLElement} */
    this.sheet = null;
    this.chosen = -1;
    /** The search matches visited so far, and how many of the heaviest rows were scanned to find them. */
    this.tour = {nodes: /** @type {CallNode[]} */ ([]), place: -1, rowsSeen: 0};
    this.layOut = remembered(this.layOut.bind(this));
    this.find = remembered(this.find.bind(this));
    this.markSite = remembered(this.markSite.bind(this));
    this.heaviestRows = remembered(this.heaviestRows.bind(this));

    this.search.oninput = () => {
      change({search: this.search.value}, true);
      this.goToMatch(1, true);
    };
    this.search.onkeydown = (event) => { if (event.key === 'Enter') this.goToMatch(event.shiftKey ? -1 : 1); };
    byId('exact').onclick = () => change({through: this.search.value.trim(), search: '', zoom: '', site: -1});
    byId('reset').onclick = () => change({zoom: ''});
    this.area.onkeydown = (event) => this.press(event);
    this.area.onfocus = () => this.describe(this.current);
    new ResizeObserver(() => requestAnimationFrame(() => {
      this.width = this.area.offsetWidth;
      this.show(this.view, this.chosen);
    })).observe(this.area);
  }

  /** @param {View} view @param {number} site The site whose details are shown, or -1. */
  show(view, site) {
    const {heap, state, column, zoomed, tree} = this.view = view, isNewSite = site !== this.chosen;
    const sheet = this.layOut(zoomed, column, this.width), isNewView = sheet !== this.sheet;
    const matches = this.find(heap, state.search.trim(), column, tree);
    const marks = this.markSite(sheet, site);
    this.sheet = sheet;
    this.chosen = site;
    if (this.search.value !== state.search) this.search.value = state.search;
    for (const [node, frame] of this.drawn) {
      const classes = `frame${node.depth < zoomed.depth ? ' outer' : ''}${matches.calls[node.call] ? ' match' : ''}${
        marks.has(node) ? ' chosen' : ''}${node === this.current ? ' current' : ''}`;
      if (frame.className !== classes) frame.className = classes;
    }
    if (isNewView) this.area.scrollTop = Math.max(0, zoomed.depth - 3) * ROW_HEIGHT;
    else if (isNewSite && marks.size) this.scrollTo([...marks].reduce((widest, node) => node.weight > widest.weight ? node : widest));
  }

  /**
   * Finds the frames that name the site: all that are drawn, and the heaviest of those that are too narrow. Each of the
   * latter gets a pin.
   * @param {HTMLElement} sheet @param {number} site
   */
  markSite(sheet, site) {
    const {heap, tree, zoomed, column} = this.view, weightOf = (/** @type {number} */ row) => column.values[row] + column.old[row];
    /** @type {Set<CallNode>} */
    const marks = new Set();
    const narrow = zoomed.rows.filter((row) => {
      if (heap.sites[row] !== site || !weightOf(row)) return false;
      const node = tree.towardsSite(row, (each) => this.drawn.has(each));
      if (node.depth === tree.siteDepths[row]) marks.add(node);
      return node.depth !== tree.siteDepths[row];
    }).sort((left, right) => weightOf(right) - weightOf(left));
    const pinned = [...new Set(narrow.slice(0, PIN_LIMIT).map((row) => tree.towardsSite(row, () => true)))];
    for (const pin of sheet.querySelectorAll('.pin')) pin.remove();
    sheet.append(...pinned.map((node) => this.pin(node)));
    sheet.style.minHeight = `${Math.max(0, ...pinned.map(({depth}) => depth + 1)) * ROW_HEIGHT}px`;
    const name = site < 0 ? '' : briefName(heap.call(heap.data.sites[site].call).name);
    byId('marks').textContent = !name ? '' : !marks.size && !pinned.length ? `The chosen site, ${name}, has no frame here under "${column.metric.title}".` :
      `The chosen site, ${name}, is outlined.${!pinned.length ? '' :
        ` Blue pins stand for ${narrow.length > PIN_LIMIT ? 'the heaviest of ' : ''}its frames that are too narrow to draw.`}`;
    return new Set([...marks, ...pinned]);
  }

  /** @param {CallNode} node One that is under the zoomed frame, and is not drawn. */
  pin(node) {
    const {zoomed, column} = this.view;
    let before = 0, top = node.depth;
    for (let step = node; step !== zoomed && step.parent; step = step.parent) {
      const siblings = step.parent.children(column);
      before += total(siblings.slice(0, siblings.indexOf(step)).map(({weight}) => weight));
      if (!this.drawn.has(step)) top = step.depth;
    }
    const pin = make('div', {className: 'pin', title: `${this.nameOf(node)}: ${this.figureOf(node)}`,
      onclick: () => this.change({zoom: node.path}), onpointerenter: () => this.describe(node)});
    pin.style.cssText = `top: ${top * ROW_HEIGHT}px; height: ${(node.depth + 1 - top) * ROW_HEIGHT}px;
      left: min(${100 * before / zoomed.weight}%, 100% - 4px)`;
    return pin;
  }

  /** @param {CallNode} zoomed @param {Column} column @param {number} pixels */
  layOut(zoomed, column, pixels) {
    const sheet = make('div', {});
    let rows = 0;
    this.drawn.clear();
    /** @param {CallNode} node @param {number} left @param {number} width */
    const place = (node, left, width) => {
      const frame = make('div', {onclick: () => this.zoom(node), onpointerenter: () => this.describe(node)},
        width * pixels > LABEL_PIXELS ? `${briefName(this.nameOf(node))} \u00b7 ${this.figureOf(node)}` : '');
      frame.style.cssText = `top: ${node.depth * ROW_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%; background: ${this.colourOf(node)}`;
      frame.title = `${this.nameOf(node)}: ${this.figureOf(node)}`;
      this.drawn.set(node, sheet.appendChild(frame));
      rows = Math.max(rows, node.depth + 1);
    };
    /** @param {CallNode} node @param {number} left */
    const descend = (node, left) => {
      place(node, left, node === zoomed ? 1 : node.weight / zoomed.weight);
      for (const child of node.children(column)) {
        if (child.weight / zoomed.weight * pixels < NARROWEST_PIXELS) break;
        descend(child, left);
        left += child.weight / zoomed.weight;
      }
    };
    const outer = [];
    for (let node = zoomed.parent; node; node = node.parent) outer.unshift(node.weigh(column));
    for (const node of outer) place(node, 0, 1);
    descend(zoomed, 0);
    sheet.style.height = `${rows * ROW_HEIGHT}px`;
    this.area.replaceChildren(sheet);
    /** @type {HTMLButtonElement} */ (byId('reset')).disabled = !zoomed.parent;
    byId('flame-title').textContent = column.metric.addsUp ? 'Flame graph' : 'Retention paths';
    (column.metric.addsUp ? ['Callers first', 'Callees first'] : ['Roots first', 'Blocks first'])
      .forEach((label, index) => { byId('direction').children[index].textContent = label; });
    this.describe(this.current = zoomed);
    return sheet;
  }

  /** @param {Heap} heap @param {string} wanted @param {Column} column @param {CallTree} tree */
  find(heap, wanted, column, tree) {
    const lower = wanted.toLowerCase(), {figure, doubt, isComparison} = this.view;
    const matches = heap.search((name) => wanted !== '' && name.toLowerCase().includes(lower));
    byId('exact').hidden = !wanted || !heap.search(functionMatcher(wanted)).calls.includes(true);
    byId('exact').textContent = `Only --function ${wanted}`;
    let value = 0, old = 0;
    for (let row = 0; row < heap.count; row++) {
      value += matches.rows[row] * column.values[row];
      old += matches.rows[row] * column.old[row];
    }
    const detail = isComparison ? `${amountText(column.metric, old)} to ${amountText(column.metric, value)}` : shareText(value, tree.root.weigh(column).value);
    byId('matches').textContent = wanted && `${doubt}${figure(column.metric, value, old)} (${detail}) in matching stacks${value || old ? '; Enter goes to the next' : ''}`;
    this.tour = {nodes: [], place: -1, rowsSeen: 0};
    return matches;
  }

  /** @param {Column} column */
  heaviestRows({values, old}) {
    const weights = values.map((value, row) => value + old[row]);
    return Int32Array.from(weights.keys()).filter((row) => weights[row]).sort((left, right) => weights[right] - weights[left]);
  }

  /**
   * Steps through the search matches: first those that are drawn, then the others by their heaviest stack.
   * @param {number} step @param {boolean} keepsZoom
   */
  goToMatch(step, keepsZoom = false) {
    const {heap, state, column, tree} = this.view, matches = this.find(heap, state.search.trim(), column, tree), tour = this.tour;
    if (!state.search.trim()) return;
    const isHidden = !state.libraries && !matches.calls.some((isMatch, call) => isMatch && tree.isShown[call]);
    if (isHidden && !keepsZoom && matches.calls.includes(true)) {
      this.change({libraries: 1, zoom: ''});
      this.goToMatch(step);
      return;
    }
    if (tour.place < 0) {
      tour.nodes = [...this.drawn.keys()].filter((node) => matches.calls[node.call]).sort((left, right) => right.weight - left.weight);
    }
    while (!keepsZoom && tour.place + step >= tour.nodes.length && tour.rowsSeen < this.heaviestRows(column).length) {
      const row = this.heaviestRows(column)[tour.rowsSeen++], node = matches.rows[row] ? tree.firstOn(row, matches.calls) : null;
      if (node && !tour.nodes.includes(node)) tour.nodes.push(node);
    }
    if (!tour.nodes.length) return;
    tour.place = Math.max(tour.place + step + tour.nodes.length, 0) % tour.nodes.length;
    this.moveTo(tour.nodes[tour.place]);
    const frame = this.drawn.get(this.current);
    if (frame) frame.scrollIntoView({block: 'nearest'});
  }

  /** @param {CallNode} node */
  moveTo(node) {
    if (!this.drawn.has(node)) this.change({zoom: node.path}, true);
    this.current = node;
    this.show(this.view, this.chosen);
    this.describe(node);
    this.scrollTo(node);
  }

  /** @param {CallNode} node */
  scrollTo({depth}) {
    const top = depth * ROW_HEIGHT, area = this.area;
    area.scrollTop = Math.min(Math.max(area.scrollTop, top + 3 * ROW_HEIGHT - area.clientHeight), Math.max(0, top - ROW_HEIGHT));
  }

  /** @param {CallNode} node */
  zoom(node) { this.change({zoom: node.path, site: -1}); }

  /** @param {CallNode} node */
  nameOf(node) { return node.parent ? this.view.heap.call(node.call).name : 'all'; }

  /** @param {CallNode} node */
  figureOf(node) { return (node.parent ? this.view.doubt : '') + this.view.figure(this.view.column.metric, node.value, node.old); }

  /** @param {CallNode} node */
  placeOf(node) {
    const calls = node.places(this.view.column).map((call) => this.view.heap.call(call));
    const files = new Set(calls.map(({file}) => file)), {path, file, module} = calls[0];
    const place = calls.length === 1 ? path : `${calls.length} lines of ${files.size === 1 ? file : `${files.size} files`}`;
    return module && !file.endsWith(module) ? `${place} in ${module}` : place;
  }

  /** @param {CallNode} node */
  describe(node) {
    const {column, isComparison, tree} = this.view;
    const detail = isComparison ? `${amountText(column.metric, node.old)} to ${amountText(column.metric, node.value)}`
      : shareText(node.value, tree.root.weigh(column).value);
    const hint = isComparison ? 'Red grew, blue shrank; width is old plus new. ' : '';
    const place = node.parent ? this.placeOf(node) : `${hint}Click to zoom. Keys: arrows, Enter, Escape, n for the next match.`;
    byId('flame-status').textContent = `${this.nameOf(node)}: ${this.figureOf(node)} (${detail}) \u00b7 ${place}`;
  }

  /** @param {CallNode} node */
  colourOf(node) {
    if (this.view.isComparison) {
      const change = node.weight ? (node.value - node.old) / node.weight : 0;
      return `hsl(${change > 0 ? 4 : 214} ${Math.round(90 * Math.sqrt(Math.abs(change)))}% var(--lightness))`;
    }
    if (!node.parent) return 'var(--rest)';
    const [name, , , origin] = this.view.heap.data.calls[node.call];
    const [hue, saturation] = origin === Origin.USER ? [10, 85] : origin === Origin.SYSTEM ? [140, 42] : [205, 14];
    return `hsl(${hue + name * 17 % 44} ${saturation}% var(--lightness))`;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const node = this.current, {column, tree} = this.view, siblings = node.parent ? node.parent.children(column) : [node];
    /** @type {Record<string, () => ?CallNode>} */
    const moves = {ArrowUp: () => node.parent, ArrowDown: () => node.children(column)[0],
      ArrowLeft: () => siblings[siblings.indexOf(node) - 1], ArrowRight: () => siblings[siblings.indexOf(node) + 1]};
    if (event.key === 'Enter' || event.key === 'Escape') this.zoom(event.key === 'Enter' ? node : tree.root);
    if (event.key === 'Escape') this.moveTo(tree.root);
    if (event.key.toLowerCase() === 'n') this.goToMatch(event.shiftKey ? -1 : 1);
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    const next = moves[event.key]();
    if (next) this.moveTo(next);
  }
}
