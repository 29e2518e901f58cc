// Which entries are shown, and in which colours. The address holds the user's choice.

import { paletteColour } from "./theme.js";

const [MAX_CHOSEN, MAX_AUTOMATIC] = [24, 6];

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

  /** The entries to show, each with its `colour`. */
  of(entries) {
    const byKey = new Map(entries.map((entry) => [entry.key, entry]));
    const chosen = new URLSearchParams(location.hash.slice(1)).getAll("show");
    this.keys = [...new Set(chosen)].filter((key) => byKey.has(key));
    if (!chosen.length) this.keys = this.#whatMatters(entries, byKey);
    for (const key of this.#colours.keys()) if (!this.keys.includes(key)) this.#colours.delete(key);
    return this.keys.map((key) => ({ ...byKey.get(key), colour: this.#colour(key) }));
  }

  /** What is running, or was when this page last saw anything run; or else the newest. */
  #whatMatters(entries, byKey) {
    const suites = entries.filter((each) => each.kinds.includes("suite")).map((each) => each.key);
    const isInASuite = ({ key }) =>
      suites.some((home) => (home === "." ? key !== home : key.startsWith(`${home}/`)));
    const loose = entries.filter((each) => !isInASuite(each));
    const running = loose.filter((each) => each.state === "running");
    loose.sort((a, b) => (b.written ?? 0) - (a.written ?? 0));
    const kept = this.#automatic.filter((key) => byKey.has(key));
    const hasNews = running.slice(0, MAX_AUTOMATIC).some((each) => !kept.includes(each.key));
    const fresh = running.length ? running.slice(0, MAX_AUTOMATIC) : loose.slice(0, 1);
    this.#automatic = hasNews || !kept.length ? fresh.map((each) => each.key) : kept;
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
