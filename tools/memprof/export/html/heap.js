// Decodes the table of stacks of one heap (malloc's or a pool's) into typed arrays, indexed by row.
/* exported Heap, numbersIn */

/** @param {string} text @returns {() => number} A function that reads the next LEB128 number. */
function numbersIn(text) {
  const bytes = atob(text);
  let at = 0;
  return () => {
    for (let number = 0, scale = 1; ; scale *= 128) {
      const byte = bytes.charCodeAt(at++);
      number += (byte & 127) * scale;
      if (!(byte & 128)) return number;
    }
  };
}

class Heap {
  /** @param {HeapData} data */
  constructor(data) {
    const count = this.count = data.stacks.count, next = numbersIn(data.stacks.bytes);
    const column = () => new Int32Array(count);
    this.data = data;
    this.flags = column();
    this.sites = column();
    this.threads = column();
    this.processes = column();
    this.scopePaths = column();
    this.types = column();
    /** How many of a row's calls are inside the one that names its site. */
    this.belowSite = column();
    /** The bytes of the blocks that a row dropped, and of those lost with them. */
    this.dropped = new Float64Array(count);
    /** How many outer calls a row has in common with the one before. */
    this.shared = column();
    this.starts = new Int32Array(count + 1);
    /** The calls of all rows, each row outermost first. */
    this.calls = new Int32Array(data.stacks.callCount);
    this.values = data.metrics.map(() => new Float64Array(count));
    for (let row = 0, end = 0; row < count; this.starts[++row] = end) {
      this.flags[row] = next();
      this.sites[row] = next();
      this.threads[row] = next();
      this.processes[row] = next() - 1;
      this.scopePaths[row] = next();
      this.types[row] = next();
      this.belowSite[row] = next();
      this.dropped[row] = next();
      const shared = this.shared[row] = next(), before = this.starts[Math.max(row - 1, 0)];
      this.calls.copyWithin(end, before, before + shared);
      end += shared;
      for (let left = next(); left; left--) this.calls[end++] = next();
      for (const values of this.values) values[row] = next();
    }

    /** @type {Map<string, number>} */
    const firsts = new Map();
    /** By call: the first call in the same function of the same module. */
    this.functions = data.calls.map(([name, , , , module], call) => {
      const key = `${name} ${module}`, first = firsts.get(key);
      return first === undefined ? (firsts.set(key, call), call) : first;
    });
    this.siteTexts = data.sites.map(({call}) => `${this.call(call).name} ${this.call(call).path}`.toLowerCase());
  }

  /** @param {number} number */
  call(number) {
    const [name, file, line, origin, module] = this.data.calls[number], texts = this.data.texts;
    const path = texts[file] + (line ? `:${line}` : '');
    return {name: texts[name], file: texts[file], path, place: path.slice(path.lastIndexOf('/') + 1), origin, module: texts[module]};
  }

  /**
   * A row's calls, outermost first.
   * @param {number} row
   */
  callsOf(row) { return this.calls.subarray(this.starts[row], this.starts[row + 1]); }

  /**
   * Replays a series up to snapshot `last`, and passes each snapshot's bytes by row to `visit`.
   * @param {string} encoded @param {number} last @param {(live: Float64Array) => void} [visit]
   */
  replay(encoded, last, visit) {
    const live = new Float64Array(this.count), next = numbersIn(encoded);
    for (let snapshot = 0; snapshot <= last; snapshot++) {
      for (let row = -1, distance; (distance = next());) live[row += distance] = next();
      if (visit) visit(live);
    }
    return live;
  }

  /**
   * By call, whether its name passes a test; and by row, whether one of its calls does.
   * @param {(name: string) => boolean} isWanted
   */
  search(isWanted) {
    const texts = this.data.texts.map(isWanted);
    const calls = this.data.calls.map(([name]) => texts[name]), rows = new Uint8Array(this.count);
    for (let row = 0, depth = 0, isAny = calls.includes(true); isAny && row < this.count; row++) {
      const start = this.starts[row], length = this.starts[row + 1] - start;
      depth = Math.min(depth, this.shared[row]);
      while (depth < length && !calls[this.calls[start + depth]]) depth++;
      rows[row] = Number(depth < length);
    }
    return {calls, rows};
  }
}
