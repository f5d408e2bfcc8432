// The call tree, by function. A node finds its children when first asked, so only what is drawn is
// ever built, and the same tree serves every metric.
/* exported CallTree */
/* global Origin, RowFlag */

/** @typedef {{values: Float64Array, old: Float64Array}} Weights By row. */

class CallNode {
  /** @param {CallTree} tree @param {?CallNode} parent @param {number} call The function's first; -1 at the root. */
  constructor(tree, parent, call) {
    this.tree = tree;
    this.parent = parent;
    this.call = call;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {number[]} */
    this.rows = [];
    /** @type {?Map<number, CallNode>} */
    this.found = null;
    /** @type {?Weights} */
    this.weighed = null;
    this.value = 0;
    this.old = 0;
  }

  /** In a comparison both profiles give width, so that what has vanished is still there. */
  get weight() { return this.value + this.old; }

  /** @param {Weights} weights */
  weigh(weights) {
    if (this.weighed === weights) return this;
    const {values, old} = this.weighed = weights;
    let value = 0, before = 0;
    for (const row of this.rows) {
      value += values[row];
      before += old[row];
    }
    return Object.assign(this, {value, old: before});
  }

  get byFunction() {
    if (this.found) return this.found;
    const {starts, calls, heap: {functions}} = this.tree, found = this.found = new Map();
    let last = null;
    for (const row of this.rows) {
      const at = starts[row] + this.depth;
      if (at >= starts[row + 1]) continue;
      const call = functions[calls[at]];
      if (!last || last.call !== call) last = found.get(call);
      if (!last) found.set(call, last = new CallNode(this.tree, this, call));
      last.rows.push(row);
    }
    return this.found;
  }

  /**
   * The node's children, widest first.
   * @param {Weights} weights @returns {CallNode[]}
   */
  children(weights) {
    return [...this.byFunction.values()].filter((child) => child.weigh(weights).weight).sort((left, right) => right.weight - left.weight);
  }

  /**
   * The node's path, as the URL stores it.
   * @returns {string}
   */
  get path() { return !this.parent ? '' : this.parent.parent ? `${this.parent.path}.${this.call}` : String(this.call); }

  /**
   * The distinct calls that were merged into this node.
   * @param {Weights} weights
   */
  places({values, old}) {
    const {starts, calls} = this.tree;
    return [...new Set(this.rows.filter((row) => values[row] || old[row]).map((row) => calls[starts[row] + this.depth - 1]))];
  }
}

class CallTree {
  /** @param {Heap} heap @param {boolean} callersFirst @param {boolean} hasLibraries */
  constructor(heap, callersFirst, hasLibraries) {
    const isShown = heap.data.calls.map((call) => call[3] > (hasLibraries ? Origin.ALLOCATOR : Origin.RUNTIME));
    this.heap = heap;
    this.isShown = isShown;
    this.starts = new Int32Array(heap.count + 1);
    this.calls = new Int32Array(heap.calls.length);
    /** By row: the depth of the node that names its site. That call is shown even if it is a library's. */
    this.siteDepths = new Int32Array(heap.count);
    for (let row = 0, end = 0; row < heap.count; this.starts[++row] = end) {
      const first = heap.starts[row], length = heap.starts[row + 1] - first, own = length - 1 - heap.belowSite[row];
      for (let index = 0; index < length; index++) {
        const at = callersFirst ? index : length - 1 - index, call = heap.calls[first + at];
        if (at === own || isShown[call] || heap.flags[row] & RowFlag.PATH) this.calls[end++] = call;
        if (at === own) this.siteDepths[row] = end - this.starts[row];
      }
    }
    this.root = new CallNode(this, null, -1);
    this.root.rows = [...heap.flags.keys()];
  }

  /**
   * The node at a path, or its deepest ancestor that exists.
   * @param {string} path
   */
  nodeAt(path) {
    let node = this.root;
    for (const step of path ? path.split('.') : []) {
      const child = node.byFunction.get(Number(step));
      if (!child) break;
      node = child;
    }
    return node;
  }

  /**
   * The node that names a row's site, or else the last one on the way there that `isDrawn`.
   * @param {number} row @param {(node: CallNode) => boolean} isDrawn
   */
  towardsSite(row, isDrawn) {
    let node = this.root;
    while (node.depth < this.siteDepths[row]) {
      const child = node.byFunction.get(this.heap.functions[this.calls[this.starts[row] + node.depth]]);
      if (!child || !isDrawn(child)) break;
      node = child;
    }
    return node;
  }

  /**
   * The first node on a row's path whose call is wanted.
   * @param {number} row @param {boolean[]} isWanted
   */
  firstOn(row, isWanted) {
    const calls = this.calls.subarray(this.starts[row], this.starts[row + 1]), depth = calls.findIndex((call) => isWanted[call]);
    return depth < 0 ? null : this.nodeAt(calls.slice(0, depth + 1).map((call) => this.heap.functions[call]).join('.'));
  }
}
