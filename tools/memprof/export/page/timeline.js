// The heap over time, stacked by the sites that hold the most, with RSS and the peak.
/* exported SERIES_HUES, Timeline */
/* global byId, bytesText, make, siteLabel, timeText */

const SERIES_HUES = [212, 28, 150, 340, 268, 48, 185];

/**
 * The moments, and among them the peak, whose resident size is taken from the next.
 * @param {Data} data
 */
function withPeak(data) {
  const {moments, peak, peakTime} = data.timeline, metric = data.metrics.findIndex(({name}) => name === 'peak');
  const later = moments.findIndex(({time}) => time > peakTime), at = later < 0 ? moments.length - 1 : later;
  if (metric < 0) return moments;
  /** @type {Moment['shares']} */
  const shares = data.sites.map((site, number) => [number, site.values[metric]]);
  shares.sort((left, right) => right[1] - left[1]).splice(SERIES_HUES.length);
  return [...moments.slice(0, at), {time: peakTime, heap: peak, rss: moments[at].rss, shares}, ...moments.slice(at)];
}

class Timeline {
  /** @param {Data} data @param {(site: number) => void} choose */
  constructor(data, choose) {
    this.timeline = data.timeline;
    this.moments = withPeak(data);
    /** @type {SVGSVGElement} */
    this.chart = byId('timeline');
    this.cursor = this.shape('line', {});
    this.current = 0;
    this.end = Math.max(1, ...this.moments.map((moment) => moment.time));
    this.top = Math.max(1, this.timeline.peak, ...this.moments.map(({heap, rss}) => Math.max(heap, rss)));
    this.margins = {left: 58, right: 8, top: 14, bottom: 18};

    /** @type {Map<number, number>} */
    const largest = new Map();
    for (const moment of this.moments) {
      for (const [site] of moment.shares) largest.set(site, Math.max(largest.get(site) || 0, this.bytesOf(moment, [site])));
    }
    this.series = [...largest].filter(([, bytes]) => bytes * 200 > this.timeline.peak)
      .sort((left, right) => right[1] - left[1]).slice(0, SERIES_HUES.length).map(([site]) => site);

    /** @param {string} colour */
    const swatch = (colour) => Object.assign(make('i', {}), {style: `background: ${colour}`});
    byId('legend').append(
      ...this.series.map((site, index) => make('button', {className: 'link', onclick: () => choose(site)},
        swatch(this.colour(index)), ...siteLabel(data, data.sites[site].call))),
      make('span', {title: 'The timeline names only the largest stacks of each moment'}, swatch('var(--rest)'), 'other stacks'),
      make('span', {}, '- - RSS'));

    this.chart.onpointermove = (event) => {
      const distances = this.moments.map(({time}) => Math.abs(this.x(time) - event.offsetX));
      this.point(distances.indexOf(Math.min(...distances)));
    };
    this.chart.onkeydown = (event) => {
      const step = event.key === 'ArrowRight' ? 1 : event.key === 'ArrowLeft' ? -1 : 0;
      if (step && this.moments[this.current + step]) this.point(this.current + step);
    };
    new ResizeObserver(() => this.draw()).observe(this.chart);
  }

  /** @param {number} index */
  colour(index) { return `hsl(${SERIES_HUES[index]} 65% var(--series-lightness))`; }

  /** @param {Moment} moment @param {number[]} sites */
  bytesOf(moment, sites) {
    return moment.shares.reduce((sum, [site, bytes]) => sum + (sites.includes(site) ? bytes : 0), 0);
  }

  /** @param {number} time */
  x(time) { return this.margins.left + time / this.end * (this.chart.clientWidth - this.margins.left - this.margins.right); }

  /** @param {number} bytes */
  y(bytes) {
    return this.margins.top + (1 - bytes / this.top) * (this.chart.clientHeight - this.margins.top - this.margins.bottom);
  }

  /** @param {string} tag @param {Record<string, string|number>} attributes @param {string} [text] */
  shape(tag, attributes, text = '') {
    const element = document.createElementNS(this.chart.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.textContent = text;
    return this.chart.appendChild(element);
  }

  /** @param {(moment: Moment) => number} height */
  outline(height) {
    return this.moments.map((moment) => `${this.x(moment.time)},${this.y(height(moment))}`).join(' ');
  }

  drawAxes() {
    for (let step = 2 ** Math.floor(Math.log2(this.top / 2)), bytes = 0; bytes <= this.top; bytes += step) {
      this.shape('line', {class: 'grid', x1: this.x(0), x2: this.x(this.end), y1: this.y(bytes), y2: this.y(bytes)});
      this.shape('text', {x: this.x(0) - 5, y: this.y(bytes) + 4, 'text-anchor': 'end'}, bytesText(bytes));
    }
    const power = 10 ** Math.floor(Math.log10(this.end / 2));
    const step = power * (this.end / power > 12 ? 5 : this.end / power > 6 ? 2 : 1);
    for (let time = 0; time < this.end * 0.96; time += step) {
      this.shape('text', {x: this.x(time), y: this.y(0) + 14, 'text-anchor': 'middle'}, timeText(time));
    }
  }

  draw() {
    this.chart.replaceChildren();
    this.drawAxes();
    /** @param {string} fill @param {(moment: Moment) => number} height */
    const area = (fill, height) => this.shape('polygon', {style: `fill: ${fill}`,
      points: `${this.x(this.moments[0].time)},${this.y(0)} ${this.outline(height)} ${this.x(this.end)},${this.y(0)}`});
    area('var(--rest)', (moment) => moment.heap);
    for (let count = this.series.length; count; count--) {
      area(this.colour(count - 1), (moment) => this.bytesOf(moment, this.series.slice(0, count)));
    }
    this.shape('polyline', {class: 'rss', points: this.outline((moment) => moment.rss)});

    const x = this.x(this.timeline.peakTime), y = this.y(this.timeline.peak);
    const isLate = this.timeline.peakTime > this.end / 2;
    this.shape('circle', {class: 'peak', cx: x, cy: y, r: 3.5});
    this.shape('text', {class: 'peak', x: x + (isLate ? -7 : 7), y: y - 4, 'text-anchor': isLate ? 'end' : 'start'},
      `peak ${bytesText(this.timeline.peak)}`);
    this.cursor = this.shape('line', {class: 'cursor', y1: this.y(0), y2: this.y(this.top), x1: -1, x2: -1});
  }

  /** @param {number} index */
  point(index) {
    const moment = this.moments[this.current = index];
    for (const name of ['x1', 'x2']) this.cursor.setAttribute(name, String(this.x(moment.time)));
    byId('timeline-status').textContent = `at ${timeText(moment.time)}: heap ${bytesText(moment.heap)}, RSS ${bytesText(moment.rss)}`;
  }
}
