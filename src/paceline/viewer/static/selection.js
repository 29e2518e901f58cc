// Decide which entries are shown.

import { changeAddress, readAddress } from "./address.js";
import { whole } from "./format.js";

export const MAX_SHOWN = 60;
const MAX_AUTOMATIC = 12;

export class Selection {
  #automatic = [];
  #chosen = [];
  /** The keys of the entries that are shown. */
  keys = [];
  /** A sentence about the entries that a limit leaves out, or "". */
  leftOut = "";

  choose(keys) {
    // A zoom belongs to the runs that it was made on, and might show nothing of others.
    const keepsAll = this.keys.length > 0 && this.keys.every((key) => keys.includes(key));
    changeAddress({ show: keys, ...(keepsAll ? {} : { zoom: null }) }, { isNewPage: true });
    this.#chosen = keys;
  }

  toggle(key) {
    const others = this.#chosen.filter((each) => each !== key);
    this.choose(others.length < this.#chosen.length ? others : [...others, key]);
  }

  /** Stop following the runs that start. */
  pin() {
    changeAddress({ show: this.#chosen });
  }

  /** Return the entries to show. */
  of(entries) {
    const byKey = new Map(entries.map((entry) => [entry.key, entry]));
    const inAddress = [...new Set(readAddress().getAll("show"))];
    this.leftOut = "";
    this.#chosen = inAddress.length
      ? inAddress.filter((key) => byKey.has(key))
      : this.#automaticKeys(entries, byKey);
    this.keys = this.#chosen.slice(0, MAX_SHOWN);
    if (this.#chosen.length > MAX_SHOWN) {
      const count = whole(this.#chosen.length);
      this.leftOut = `Only the first ${MAX_SHOWN} of the ${count} that you chose are shown.`;
    }
    return this.keys.map((key) => byKey.get(key));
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
    if (running.length > MAX_AUTOMATIC)
      this.leftOut = `Only ${MAX_AUTOMATIC} of the ${whole(running.length)} running are shown.`;
    outsideSuites.sort((a, b) => (b.written ?? 0) - (a.written ?? 0));
    const kept = this.#automatic.filter((key) => byKey.has(key));
    const hasNewRun = running.slice(0, MAX_AUTOMATIC).some((each) => !kept.includes(each.key));
    const candidates = running.length ? running.slice(0, MAX_AUTOMATIC) : outsideSuites.slice(0, 1);
    this.#automatic = hasNewRun || !kept.length ? candidates.map((each) => each.key) : kept;
    return this.#automatic;
  }
}
