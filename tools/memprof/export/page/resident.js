// The parts of the resident memory: a bar for each picture, under the timeline and on its scale of time.
/* exported showResident */
/* global SERIES_HUES, byId, bytesText, make, timeText */

/** @param {Data} data */
function showResident({resident: {names, pictures}, timeline}) {
  byId('resident-section').hidden = !pictures.length;
  /** @param {number[]} parts */
  const totalOf = (parts) => parts.reduce((sum, bytes) => sum + bytes, 0);
  const top = Math.max(1, ...pictures.map(({parts}) => totalOf(parts)));
  const end = Math.max(1, ...[...timeline.moments, ...pictures].map(({time}) => time));
  /** @param {number} part @param {'div'|'i'} tag @param {string} [style] */
  const patch = (part, tag, style = '') =>
    Object.assign(make(tag, {}), {style: `background: hsl(${SERIES_HUES[part]} 40% var(--series-lightness)); ${style}`});

  byId('resident').append(...pictures.map(({time, parts}) => {
    const title = `at ${timeText(time)}: ${bytesText(totalOf(parts))}, of which ` +
      parts.flatMap((bytes, part) => bytes ? [`${names[part]} ${bytesText(bytes)}`] : []).join(', ');
    const show = () => { byId('resident-status').textContent = title; };
    const bar = make('div', {title, tabIndex: 0, onpointerenter: show, onfocus: show},
      ...parts.map((bytes, part) => patch(part, 'div', `height: ${100 * bytes / top}%`)));
    bar.style.left = `${100 * time / end}%`;
    return bar;
  }));
  byId('resident-legend').append(...names.map((name, part) => make('span', {}, patch(part, 'i'), name)));
}
