// Keeps all that the user has chosen in the HTML report's URL, so that links and the Back button work.
/* exported Address, NOTHING_SELECTED */

const FIRST_STATE = {
  heap: 0, metric: '', direction: 'callers', libraries: 0, zoom: '', search: '', filter: '', order: '',
  site: -1, process: -1, thread: -1, scope: -1, type: -1, through: '', series: -1, from: -1, to: -1,
};

const NOTHING_SELECTED = {process: -1, thread: -1, scope: -1, type: -1, through: ''};

/** @typedef {typeof FIRST_STATE} State */
/** @typedef {(changes: Partial<State>, isSmallStep?: boolean) => void} Change */

class Address {
  /** @param {(state: State) => void} show */
  constructor(show) {
    this.show = show;
    this.state = FIRST_STATE;
    this.lastSmallStep = '';
    // A browser restores the controls to their old values, so they are set from the URL again.
    for (const event of ['popstate', 'pageshow']) addEventListener(event, () => this.read());
  }

  read() {
    const given = new URLSearchParams(location.hash.slice(1));
    this.lastSmallStep = '';
    this.show(this.state = /** @type {State} */ (Object.fromEntries(Object.entries(FIRST_STATE).map(([key, first]) => {
      const text = given.get(key);
      return [key, text === null ? first : typeof first === 'string' ? text : /^\d{1,9}$/.test(text) ? Number(text) : first];
    }))));
  }

  /**
   * Consecutive small steps, such as the letters of a search, make one entry in the browser's history.
   * @param {Partial<State>} changes @param {boolean} isSmallStep
   */
  change(changes, isSmallStep) {
    this.state = {...this.state, ...changes};
    const chosen = Object.entries(this.state).filter(([key, value]) => value !== FIRST_STATE[/** @type {keyof State} */ (key)]);
    const hash = `#${new URLSearchParams(chosen.map(([key, value]) => [key, String(value)]))}`;
    this.show(this.state);
    if (hash === (location.hash || '#')) return;
    const step = isSmallStep ? Object.keys(changes).join() : '';
    history[step && step === this.lastSmallStep ? 'replaceState' : 'pushState'](null, '', hash);
    this.lastSmallStep = step;
  }
}
