// Formats numbers, and builds DOM elements whose text is never parsed as markup.
/* exported amountText, keepingFocus, briefName, changeText, changeClass, shareText, shellWord, timeText, byId, make, remembered, siteLabel, swatch, total */

/**
 * Rounds a value that lies exactly halfway to the even digit, as printf does in the text report.
 * toFixed alone would round it up.
 * @param {number} value @param {number} decimals
 */
function decimalText(value, decimals) {
  const isHalfway = value * 2 ** (decimals + 1) % 2 === 1, scale = 10 ** decimals;
  return (isHalfway ? 2 * Math.round(value * scale / 2) / scale : value).toFixed(decimals);
}

/** @param {number} bytes */
function bytesText(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let unit = 0;
  for (; bytes >= 1023.5; unit++) bytes /= 1024;
  return `${decimalText(bytes, !unit || bytes >= 99.95 ? 0 : bytes >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

const countFormat = new Intl.NumberFormat('en-US');

/** @param {{isBytes: boolean}} metric @param {number} amount */
function amountText(metric, amount) {
  return metric.isBytes ? bytesText(amount) : countFormat.format(amount);
}

/** @param {{isBytes: boolean}} metric @param {number} change */
function changeText(metric, change) {
  return (change > 0 ? '+' : change < 0 ? '\u2212' : '') + amountText(metric, Math.abs(change));
}

/** @param {number} change */
function changeClass(change) {
  return change > 0 ? 'grew' : change < 0 ? 'shrank' : 'status';
}

/** @param {number} part @param {number} whole */
function shareText(part, whole) {
  return `${decimalText(whole ? 100 * part / whole : 0, 1)}%`;
}

/** @param {number} milliseconds */
function timeText(milliseconds) {
  const [scale, unit] = milliseconds < 1e3 ? [1, 'ms'] : milliseconds < 1e6 ? [1e3, 's'] :
    milliseconds < 72e5 ? [6e4, 'min'] : [36e5, 'h'];
  return `${Number((milliseconds / scale).toPrecision(3))} ${unit}`;
}

/**
 * The class and the function, without namespaces. What follows a bracket or a space is kept whole, as in `Box<std::string>`
 * or `tree node of shop::Order`.
 * @param {string} name
 */
function briefName(name) {
  return name.replace(/^((\w+|\(anonymous namespace\))::)+(?=\w+(<>|\(\))?::[^:])/, '');
}

/**
 * Quotes a word for a shell, if it needs that.
 * @param {string} word
 */
function shellWord(word) {
  return /^[\w.,:=@%/+-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`;
}

/** @template {Element} [T=HTMLElement] @param {string} id @returns {T} */
function byId(id) {
  return /** @type {T} */ (document.querySelector(`#${id}`));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node|string)} children
 */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {Heap} heap @param {number} number A call's index. */
function siteLabel(heap, number) {
  const call = heap.call(number);
  const place = call.name.startsWith(`${call.place}+0x`) || call.place === '[heap]' ? '' : call.place;
  return [make('span', {className: 'name', title: call.name}, call.name), ' ', make('span', {className: 'place', title: call.path}, place)];
}

/**
 * Runs `redraw`, and gives the keyboard's focus back to the control that has replaced the focused one.
 * @param {() => void} redraw
 */
function keepingFocus(redraw) {
  const focused = document.activeElement, area = focused && focused.parentElement && focused.parentElement.closest('[id]:not(label)');
  const controls = () => area ? [...area.querySelectorAll('button, input, summary')] : [];
  const place = focused ? controls().indexOf(focused) : -1;
  redraw();
  if (!focused || focused.isConnected || place < 0) return;
  const next = controls().find((control) => focused.textContent && control.textContent === focused.textContent) ||
    controls()[Math.min(place, controls().length - 1)];
  if (next instanceof HTMLElement) next.focus({preventScroll: true});
}

/** @param {string} colour */
function swatch(colour) {
  const element = make('i', {className: 'swatch'});
  element.style.background = colour;
  return element;
}

/** @param {Iterable<number>} numbers */
function total(numbers) {
  let sum = 0;
  for (const number of numbers) sum += number;
  return sum;
}

/**
 * Memoises a function: it is not run again while its arguments are those of the last call.
 * @template {unknown[]} Inputs @template Result
 * @param {(...inputs: Inputs) => Result} compute @returns {(...inputs: Inputs) => Result}
 */
function remembered(compute) {
  /** @type {?{inputs: Inputs, result: Result}} */
  let last = null;
  return (...inputs) => {
    if (!last || last.inputs.some((input, index) => input !== inputs[index])) last = {inputs, result: compute(...inputs)};
    return last.result;
  };
}
