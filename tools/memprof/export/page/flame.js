// The flame graph, drawn from the top down.
/* exported FlameGraph */
/* global Origin, amountText, briefName, buildTree, byId, callOf, changeText, make, shareText */

const ROW_HEIGHT = 20, NARROWEST_PIXELS = 2;

class FlameGraph {
  /** @param {Data} data @param {number} metric */
  constructor(data, metric) {
    this.data = data;
    this.metric = metric;
    this.area = byId('flame');
    /** @type {HTMLInputElement} */
    this.search = byId('search');
    /** @type {HTMLInputElement} */
    this.libraries = byId('libraries');
    /** @type {HTMLSelectElement} */
    this.direction = byId('direction');
    /** @type {Map<CallNode, HTMLElement>} */
    this.drawn = new Map();
    this.root = this.zoomed = this.current = this.plant();

    this.search.oninput = () => this.draw();
    this.direction.onchange = this.libraries.onchange = () => this.show(this.metric);
    byId('reset').onclick = () => this.zoom(this.root);
    this.area.onkeydown = (event) => this.press(event);
    this.area.onfocus = () => this.describe(this.current);
    let width = 0;
    new ResizeObserver(() => {
      if (width !== this.area.offsetWidth) requestAnimationFrame(() => this.draw());
      width = this.area.offsetWidth;
    }).observe(this.area);
  }

  plant() {
    return buildTree(this.data, {metric: this.metric, callersFirst: this.direction.value === 'callers', libraries: this.libraries.checked});
  }

  /** @param {number} metric */
  show(metric) {
    this.metric = metric;
    this.zoom(this.root = this.plant());
  }

  /** @param {CallNode} node */
  zoom(node) {
    this.zoomed = this.current = node;
    this.draw();
    this.describe(node);
  }

  /** @param {CallNode} node */
  nameOf(node) { return node.parent ? callOf(this.data, node.call).name : 'all'; }

  /** @param {CallNode} node */
  figureOf(node) {
    const metric = this.data.metrics[this.metric];
    return this.data.isComparison ? changeText(metric, node.value - node.old) : amountText(metric, node.value);
  }

  /** @param {CallNode} node */
  describe(node) {
    const metric = this.data.metrics[this.metric];
    const detail = this.data.isComparison ? `${amountText(metric, node.old)} to ${amountText(metric, node.value)}`
      : shareText(node.value, this.root.value);
    const hint = this.data.isComparison ? 'Red grew, blue shrank; width is old plus new. ' : '';
    const place = node.parent ? callOf(this.data, node.call).path : `${hint}Click to zoom. Keys: arrows, Enter, Escape.`;
    byId('flame-status').textContent = `${this.nameOf(node)}: ${this.figureOf(node)} (${detail}) \u00b7 ${place}`;
  }

  /** @param {CallNode} node */
  colourOf(node) {
    if (this.data.isComparison) {
      const change = node.weight ? (node.value - node.old) / node.weight : 0;
      return `hsl(${change > 0 ? 4 : 214} ${Math.round(90 * Math.sqrt(Math.abs(change)))}% var(--lightness))`;
    }
    if (!node.parent) return 'var(--rest)';
    const call = callOf(this.data, node.call), spread = this.data.calls[node.call][0] * 17 % 44;
    const [hue, saturation] = call.origin === Origin.USER ? [10, 85] : call.origin === Origin.SYSTEM ? [140, 42] : [205, 14];
    return `hsl(${hue + spread} ${saturation}% var(--lightness))`;
  }

  draw() {
    const wanted = this.search.value.trim().toLowerCase();
    const matching = this.data.texts.map((text) => wanted !== '' && text.toLowerCase().includes(wanted));
    const matches = (/** @type {number} */ call) => call >= 0 && matching[this.data.calls[call][0]];
    const sheet = make('div', {}), narrowest = NARROWEST_PIXELS / this.area.clientWidth;
    let rows = 0;
    this.drawn.clear();

    /** @param {CallNode} node @param {number} left @param {number} width */
    const place = (node, left, width) => {
      const frame = make('div', {className: 'frame', onclick: () => this.zoom(node), onpointerenter: () => this.describe(node)},
        width > 12 * narrowest ? `${briefName(this.nameOf(node))} \u00b7 ${this.figureOf(node)}` : '');
      frame.style.cssText = `top: ${node.depth * ROW_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%; background: ${this.colourOf(node)}`;
      frame.classList.toggle('match', matches(node.call));
      frame.classList.toggle('outer', node.depth < this.zoomed.depth);
      frame.classList.toggle('current', node === this.current);
      this.drawn.set(node, sheet.appendChild(frame));
      rows = Math.max(rows, node.depth + 1);
    };
    /** @param {CallNode} node @param {number} left */
    const descend = (node, left) => {
      place(node, left, node === this.zoomed ? 1 : node.weight / this.zoomed.weight);
      for (const child of node.children) {
        if (child.weight / this.zoomed.weight < narrowest) break;
        descend(child, left);
        left += child.weight / this.zoomed.weight;
      }
    };
    for (let outer = this.zoomed.parent; outer; outer = outer.parent) place(outer, 0, 1);
    descend(this.zoomed, 0);
    sheet.style.height = `${rows * ROW_HEIGHT}px`;
    this.area.replaceChildren(sheet);

    /** @type {HTMLButtonElement} */ (byId('reset')).disabled = this.zoomed === this.root;
    const matched = wanted ? this.root.paths.reduce((sum, path) => sum + (path.calls.some(matches) ? path.value : 0), 0) : 0;
    byId('matches').textContent = wanted &&
      `${amountText(this.data.metrics[this.metric], matched)} (${shareText(matched, this.root.value)}) in matching stacks`;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const node = this.current, siblings = node.parent ? node.parent.children : [node];
    /** @type {Record<string, ?CallNode>} */
    const moves = {ArrowUp: node.parent, ArrowDown: node.children[0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1], ArrowRight: siblings[siblings.indexOf(node) + 1]};
    if (event.key === 'Enter' || event.key === 'Escape') this.zoom(event.key === 'Enter' ? node : this.root);
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = moves[event.key];
    if (!next) return;
    if (!this.drawn.has(next)) this.zoomed = next;
    this.current = next;
    this.draw();
    this.describe(next);
    const frame = this.drawn.get(next);
    if (frame) frame.scrollIntoView({block: 'nearest'});
  }
}
