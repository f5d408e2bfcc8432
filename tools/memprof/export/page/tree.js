// The call tree of one metric, by function name. A node finds its children when first asked, so
// only what is drawn is ever built.
/* exported buildTree */
/* global Origin, stackOf */

/** @typedef {{calls: number[], value: number, old: number}} Path */

class CallNode {
  /** @param {Data} data @param {?CallNode} parent @param {number} call -1 at the root. */
  constructor(data, parent, call) {
    this.data = data;
    this.parent = parent;
    this.call = call;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.value = 0;
    this.old = 0;
    /** @type {Path[]} */
    this.paths = [];
    /** @type {?CallNode[]} */
    this.found = null;
  }

  /** In a comparison both profiles give width, so that what has vanished is still there. */
  get weight() { return this.value + this.old; }

  /** @param {Path} path */
  add(path) {
    this.paths.push(path);
    this.value += path.value;
    this.old += path.old;
  }

  /** Widest first. @returns {CallNode[]} */
  get children() {
    if (this.found) return this.found;
    /** @type {Map<number, CallNode>} */
    const byName = new Map();
    for (const path of this.paths) {
      const call = path.calls[this.depth];
      if (call === undefined) continue;
      const name = this.data.calls[call][0], child = byName.get(name) || new CallNode(this.data, this, call);
      byName.set(name, child);
      child.add(path);
    }
    return (this.found = [...byName.values()].sort((left, right) => right.weight - left.weight));
  }
}

/**
 * @param {Data} data
 * @param {{metric: number, callersFirst: boolean, libraries: boolean}} view
 */
function buildTree(data, view) {
  const root = new CallNode(data, null, -1);
  for (const row of data.stacks) {
    const stack = stackOf(row), amount = stack.values[view.metric];
    if (!amount) continue;
    const own = view.libraries ? [] : stack.calls.filter((call) => data.calls[call][3] > Origin.RUNTIME);
    const calls = own.length ? own : [...stack.calls];
    root.add({calls: view.callersFirst ? calls.reverse() : calls, value: stack.isOld ? 0 : amount, old: stack.isOld ? amount : 0});
  }
  return root;
}
