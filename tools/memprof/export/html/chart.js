// A stacked area chart over time. A band shows its figure on hover, and can be clicked.
/* exported Chart, REST, bandColour */
/* global byId, bytesText, make, swatch, timeText, total */

const BAND_HUES = [212, 28, 150, 340, 268, 48, 185];
const REST = 'the rest';
const SNAP_PIXELS = 8;
const MARGINS = {left: 62, right: 8, top: 14, bottom: 18};

/**
 * @typedef {{name: string, colour: string, sizes: number[], mark?: string, isBound?: boolean[], choose?: () => void}} Band
 * @typedef {object} Plot
 * @property {number[]} times
 * @property {number} end
 * @property {Band[]} bands From the bottom.
 * @property {boolean} [listsAll] Whether pointing tells the size of every band, and not of one.
 * @property {boolean[]} [isBound] By time: whether the bands may add up to too little. A band has its own.
 * @property {number} [peak] The index of the time that the pointer snaps to.
 * @property {string} [mark] Put before each figure. A band may have its own.
 * @property {{name: string, sizes: (?number)[]}} [line] A dashed line, through the sizes that are known.
 * @property {{time: number, size: number, text: string}[]} marks
 * @property {(index: number) => void} [pick] If given, a click selects a time and not a band.
 */

/** @param {number} index */
function bandColour(index) { return `hsl(${BAND_HUES[index % BAND_HUES.length]} 60% var(--series-lightness))`; }

class Chart {
  /** @param {string} id */
  constructor(id) {
    this.id = id;
    /** @type {SVGSVGElement} */
    this.area = byId(id);
    /** @type {Plot} */
    this.plot = {times: [], end: 1, bands: [], marks: []};
    this.cursor = this.shape('line', {});
    this.top = 1;
    this.current = this.band = this.width = this.height = 0;
    this.area.onpointermove = this.area.onpointerdown = (event) => {
      const distances = this.plot.times.map((time) => Math.abs(this.x(time) - event.offsetX));
      const peak = this.plot.peak;
      const nearest = peak !== undefined && distances[peak] < SNAP_PIXELS ? peak : distances.indexOf(Math.min(...distances));
      this.point(nearest, event.target instanceof SVGElement ? Number(event.target.dataset.band) : NaN);
    };
    this.area.onclick = () => this.plot.pick && this.plot.pick(this.current);
    this.area.onkeydown = (event) => {
      /** @type {Record<string, number[]>} */
      const moves = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1]};
      const {times, bands, pick} = this.plot, {choose} = bands[this.band] || {};
      if (event.key === 'Enter' && pick) pick(this.current);
      else if (event.key === 'Enter' && choose) choose();
      if (!(event.key in moves) || event.altKey) return;
      event.preventDefault();
      const [across, up] = moves[event.key];
      this.point(Math.min(Math.max(this.current + across, 0), times.length - 1), Math.min(Math.max(this.band + up, 0), bands.length - 1));
    };
    new ResizeObserver(() => this.draw()).observe(this.area);
  }

  /** @param {Plot} plot */
  show(plot) {
    this.plot = plot;
    this.current = Math.min(this.current, Math.max(0, plot.times.length - 1));
    this.top = Math.max(1, ...plot.times.map((_, index) => this.sizeUpTo(plot.bands.length, index)), ...plot.line ? plot.line.sizes.map(Number) : []);
    byId(`${this.id}-section`).hidden = plot.times.length < 2;
    byId(`${this.id}-status`).textContent = '';
    byId(`${this.id}-legend`).replaceChildren(...plot.bands.map(({name, colour, choose}) =>
      choose ? make('button', {className: 'link', title: name, onclick: choose}, swatch(colour), name) : make('span', {}, swatch(colour), name)),
    plot.line ? make('span', {}, `- - ${plot.line.name}`) : '');
    this.draw();
  }

  /** @param {number} count @param {number} index */
  sizeUpTo(count, index) { return total(this.plot.bands.slice(0, count).map(({sizes}) => sizes[index])); }

  /** @param {number} time */
  x(time) { return MARGINS.left + time / this.plot.end * (this.width - MARGINS.left - MARGINS.right); }

  /** @param {number} bytes */
  y(bytes) { return MARGINS.top + (1 - bytes / this.top) * (this.height - MARGINS.top - MARGINS.bottom); }

  /** @param {string} tag @param {Record<string, string|number>} attributes @param {string} [text] */
  shape(tag, attributes, text = '') {
    const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.textContent = text;
    return this.area.appendChild(element);
  }

  /** @param {(index: number) => number} size */
  outline(size) { return this.plot.times.map((time, index) => `${this.x(time)},${this.y(size(index))}`); }

  drawAxes() {
    const end = this.plot.end;
    for (let step = 2 ** Math.floor(Math.log2(Math.max(2, this.top) / 2)), bytes = 0; bytes <= this.top; bytes += step) {
      this.shape('line', {class: 'grid', x1: this.x(0), x2: this.x(end), y1: this.y(bytes), y2: this.y(bytes)});
      this.shape('text', {x: this.x(0) - 5, y: this.y(bytes) + 4, 'text-anchor': 'end'}, bytesText(bytes));
    }
    const power = 10 ** Math.floor(Math.log10(end / 2)), step = power * (end / power > 12 ? 5 : end / power > 6 ? 2 : 1);
    for (let time = 0; time < end * 0.96; time += step) {
      this.shape('text', {x: this.x(time), y: this.y(0) + 14, 'text-anchor': 'middle'}, timeText(time));
    }
  }

  draw() {
    const {bands, line, marks, end, pick} = this.plot;
    this.width = this.area.clientWidth;
    this.height = this.area.clientHeight;
    this.area.replaceChildren();
    this.drawAxes();
    bands.forEach(({colour, choose}, band) => {
      const points = [...this.outline((index) => this.sizeUpTo(band + 1, index)), ...this.outline((index) => this.sizeUpTo(band, index)).reverse()];
      const area = this.shape('polygon', {style: `fill: ${colour}`, class: choose || pick ? 'active' : '', 'data-band': band, points: points.join(' ')});
      if (choose && !pick) area.onclick = choose;
    });
    if (line) {
      const points = this.outline((index) => Number(line.sizes[index])).filter((_, index) => line.sizes[index] !== null);
      this.shape('polyline', {class: 'dashed', points: points.join(' ')});
    }
    for (const {time, size, text} of marks) {
      const x = this.x(time), y = this.y(size), isLate = time > end / 2;
      this.shape('circle', {class: 'mark', cx: x, cy: y, r: 3.5});
      this.shape('text', {class: 'mark', x: x + (isLate ? -7 : 7), y: y - 4, 'text-anchor': isLate ? 'end' : 'start'}, text);
    }
    this.cursor = this.shape('line', {class: 'cursor', y1: this.y(0), y2: this.y(this.top), x1: -1, x2: -1});
  }

  /** @param {number} index @param {number} number The band's, or NaN. */
  point(index, number) {
    const {times, bands, line, listsAll, peak, isBound = [], mark = ''} = this.plot;
    this.current = index;
    this.band = number || 0;
    for (const name of ['x1', 'x2']) this.cursor.setAttribute(name, String(this.x(times[index])));
    const told = bands.filter(({sizes}, band) => band === number || (listsAll && sizes[index])).map((band) => {
      const size = (band.mark || mark) + bytesText(band.sizes[index]);
      if (!band.isBound || !band.isBound[index]) return `${band.name} ${size}`;
      if (band.name === REST) return `${band.name} \u2264${size}`;
      const isExactAtPeak = peak !== undefined && peak >= 0 && !band.isBound[peak];
      return `${band.name} \u2265${size}${isExactAtPeak ? ` (${mark}${bytesText(band.sizes[peak])} at the peak)` : ''}`;
    });
    const onLine = line && line.sizes[index] !== null ? `; ${line.name} ${mark}${bytesText(Number(line.sizes[index]))}` : '';
    byId(`${this.id}-status`).textContent = `at ${timeText(times[index])}: ${isBound[index] ? '\u2265' : ''}${mark}${
      bytesText(this.sizeUpTo(bands.length, index))}${told.length ? `, of which ${told.join(', ')}` : ''}${onLine}`;
  }
}
