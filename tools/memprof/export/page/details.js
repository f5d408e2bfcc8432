// All that is known of one site.
/* exported showDetails */
/* global Origin, amountText, briefName, byId, bytesText, callOf, make, shareText, siteLabel, stackOf, timeText */

const STACKS_SHOWN = 20;

/** @param {Spread} spread @param {(value: number) => string} inWords */
function spreadText([least, mean, most], inWords) {
  if (least === null || most === null) return `mean ${inWords(mean)}`;
  return least === most ? inWords(least) : `${inWords(least)} to ${inWords(most)}, mean ${inWords(mean)}`;
}

/** @param {Histogram} histogram */
function heatStrip({cellBytes, cells}) {
  const hottest = Math.max(1, ...cells);
  const strip = make('div', {className: 'heat'}, ...cells.map((count, index) => {
    const cell = make('div', {title: `bytes ${index * cellBytes}\u2013${(index + 1) * cellBytes - 1}: ${count} accesses`});
    cell.style.opacity = String(count && 0.08 + 0.92 * Math.sqrt(count / hottest));
    return cell;
  }));
  return [make('h3', {}, 'Accesses by offset in the block'), strip,
    make('div', {className: 'scale status'}, make('span', {}, '0'), make('span', {}, bytesText(cells.length * cellBytes)))];
}

/** @param {Blocks} blocks */
function blockFacts(blocks) {
  const facts = [['Size', spreadText(blocks.size, bytesText)]];
  if (blocks.lifetime) facts.push(['Lifetime', spreadText(blocks.lifetime, timeText)]);
  if (blocks.density !== null) {
    facts.push(['Access density', `${blocks.density} per byte; ${blocks.lifetimeDensity} per byte and second`]);
  }
  return facts;
}

/** @param {Data} data @param {number} number @param {number} metric */
function stackList(data, number, metric) {
  const site = data.sites[number], own = callOf(data, site.call);
  const isGone = !site.values.some(Boolean), total = (isGone ? site.old : site.values)[metric];
  const stacks = data.stacks.filter((row) => row[0] === number).map(stackOf)
    .filter((stack) => Boolean(stack.isOld) === isGone).sort((left, right) => right.values[metric] - left.values[metric]);
  const count = site.blocks ? site.blocks.stacks : stacks.length;
  const entries = stacks.slice(0, STACKS_SHOWN).map((stack, index) => {
    const calls = stack.calls.map((call) => callOf(data, call));
    const items = stack.calls.map((call, depth) =>
      make('li', {className: call === site.call ? 'own' : calls[depth].origin < own.origin ? 'library' : ''}, ...siteLabel(data, call)));
    const callers = calls.filter((call) => call.origin > Origin.RUNTIME).slice(0, 5)
      .map((call, depth) => `${depth ? ' \u2190' : ''} ${briefName(call.name)}`);
    return make('details', {open: !index},
      make('summary', {}, make('b', {}, amountText(data.metrics[metric], stack.values[metric])),
        ` ${shareText(stack.values[metric], total)}`, ...callers),
      make('ol', {}, ...items, stack.isCut ? make('li', {className: 'library'}, '(cut here)') : ''));
  });
  const heading = count > entries.length ? `The heaviest ${entries.length} of ${count} stacks` : count > 1 ? `${count} stacks` : 'Stack';
  return [make('h3', {}, heading), ...entries];
}

/** @param {Data} data @param {number} number @param {number} metric */
function showDetails(data, number, metric) {
  const site = data.sites[number], call = callOf(data, site.call);
  const figures = data.metrics.flatMap((each, index) => !site.values[index] && !site.old[index] ? [] :
    [[each.title, (data.isComparison ? `${amountText(each, site.old[index])} to ` : '') + amountText(each, site.values[index])]]);
  const facts = [['Place', call.path], ...figures, ...site.blocks ? blockFacts(site.blocks) : []];
  byId('details').replaceChildren(
    make('h2', {}, call.name),
    make('dl', {}, ...facts.flatMap(([label, text]) => [make('dt', {}, label), make('dd', {}, text)])),
    make('ul', {}, ...data.findings.filter((finding) => finding.site === number).map((finding) => make('li', {}, finding.text))),
    ...site.blocks && site.blocks.histogram ? heatStrip(site.blocks.histogram) : [],
    ...stackList(data, number, metric));
}
