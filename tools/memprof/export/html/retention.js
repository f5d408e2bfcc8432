// Retained bytes, which do not add up over stacks: two sites can retain the same block. They are found by walking
// the forest of retainers, as analysis/graph/retention.c does.
/* exported retainedByPath, retainedBySite, retainedOnPaths */
/* global numbersIn */

/**
 * Walks the retainers depth first. Those of stacks that are not selected belong to no group.
 * @param {Heap} heap @param {Uint8Array} selected By row. @param {(row: number) => number} groupOf Negative for none.
 * @param {(path: number) => boolean} counts Whether to count the bytes at the end of this retention path.
 * @param {(group: number, path: number, bytes: number) => void} credit
 *   Gets what an outermost retainer of a group retains, and the row of the path to it.
 */
function walkRetainers(heap, selected, groupOf, counts, credit) {
  const {count, bytes} = heap.data.stacks.retainers, next = numbersIn(bytes), onPath = new Set();
  /** @type {{depth: number, group: number, path: number, seenBefore: number}[]} */
  const open = [];
  let seen = 0;
  /** @param {number} depth */
  const leaveTo = (depth) => {
    for (let last; (last = open[open.length - 1]) && last.depth >= depth; open.pop()) {
      onPath.delete(last.group);
      credit(last.group, last.path, seen - last.seenBefore);
    }
  };
  for (let left = count; left; left--) {
    const depth = next(), row = next() - 1, path = next(), own = next(), group = row >= 0 && selected[row] ? groupOf(row) : -1;
    leaveTo(depth);
    if (group >= 0 && !onPath.has(group)) {
      onPath.add(group);
      open.push({depth, group, path, seenBefore: seen});
    }
    if (open.length && counts(path)) seen += own;
  }
  leaveTo(0);
}

/**
 * What the selected stacks retain together, by the row of the path that ends at the bytes.
 * @param {Heap} heap @param {Uint8Array} selected
 */
function retainedByPath(heap, selected) {
  const {count, bytes} = heap.data.stacks.retainers, next = numbersIn(bytes), values = new Float64Array(heap.count);
  for (let left = count, outermost = Infinity; left; left--) {
    const depth = next(), row = next() - 1, path = next(), own = next();
    if (depth <= outermost) outermost = row >= 0 && selected[row] ? depth : Infinity;
    if (depth >= outermost) values[path] += own;
  }
  return values;
}

/** @param {CallNode} node @returns {(path: number) => boolean} */
function isUnder(node) {
  const rows = new Set(node.parent ? node.rows : []);
  return (path) => !node.parent || rows.has(path);
}

/**
 * What each site retains of the bytes under a node.
 * @param {Heap} heap @param {Uint8Array} selected @param {CallNode} node
 */
function retainedBySite(heap, selected, node) {
  const sums = new Float64Array(heap.data.sites.length);
  walkRetainers(heap, selected, (row) => heap.sites[row], isUnder(node), (site, _, bytes) => { sums[site] += bytes; });
  return sums;
}

/**
 * The paths to one site, ranked by what it retains there of the bytes under a node.
 * @param {Heap} heap @param {Uint8Array} selected @param {CallNode} node @param {number} site @returns {SiteStack[]}
 */
function retainedOnPaths(heap, selected, node, site) {
  /** @type {Map<number, number>} */
  const sums = new Map();
  walkRetainers(heap, selected, (row) => heap.sites[row] === site ? 0 : -1, isUnder(node),
    (_, path, bytes) => { if (bytes) sums.set(path, (sums.get(path) || 0) + bytes); });
  return [...sums].map(([row, value]) => ({row, value, old: 0})).sort((left, right) => right.value - left.value);
}
