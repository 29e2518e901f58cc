// Decide which entries are shown, and in which colours. The URL's hash holds the user's choice.

import { paletteColour } from "./theme.js";

const MAX_CHOSEN = 24;
const MAX_AUTOMATIC = 6;

export class Selection {
  #colours = new Map();
  #automatic = [];
  keys = [];

  constructor(onChange) {
    addEventListener("hashchange", onChange);
  }

  choose(keys) {
    location.hash = new URLSearchParams(keys.slice(-MAX_CHOSEN).map((key) => ["show", key]));
  }

  toggle(key) {
    const others = this.keys.filter((each) => each !== key);
    this.choose(others.length < this.keys.length ? others : [...others, key]);
  }

  /** Return the entries to show, each with its `colour`. */
  of(entries) {
    const byKey = new Map(entries.map((entry) => [entry.key, entry]));
    const chosen = new URLSearchParams(location.hash.slice(1)).getAll("show");
    this.keys = [...new Set(chosen)].filter((key) => byKey.has(key));
    if (!chosen.length) this.keys = this.#automaticKeys(entries, byKey);
    for (const key of this.#colours.keys()) if (!this.keys.includes(key)) this.#colours.delete(key);
    return this.keys.map((key) => ({ ...byKey.get(key), colour: this.#colour(key) }));
  }

  /**
   * Choose entries when the user has chosen none: those that are running, or else the newest. They
   * stay selected after they end, until another one starts.
   */
  #automaticKeys(entries, byKey) {
    const suites = entries.filter((each) => each.kinds.includes("suite")).map((each) => each.key);
    const isInASuite = ({ key }) =>
      suites.some((home) => (home === "." ? key !== home : key.startsWith(`${home}/`)));
    const outsideSuites = entries.filter((each) => !isInASuite(each));
    const running = outsideSuites.filter((each) => each.state === "running");
    outsideSuites.sort((a, b) => (b.written ?? 0) - (a.written ?? 0));
    const kept = this.#automatic.filter((key) => byKey.has(key));
    const hasNewRun = running.slice(0, MAX_AUTOMATIC).some((each) => !kept.includes(each.key));
    const candidates = running.length ? running.slice(0, MAX_AUTOMATIC) : outsideSuites.slice(0, 1);
    this.#automatic = hasNewRun || !kept.length ? candidates.map((each) => each.key) : kept;
    return this.#automatic;
  }

  #colour(key) {
    if (!this.#colours.has(key)) {
      const used = new Set(this.#colours.values());
      let index = 0;
      while (used.has(index)) index++;
      this.#colours.set(key, index);
    }
    return paletteColour(this.#colours.get(key));
  }
}
