// The charts of a simulation's numbers, over its recent frames.

import { Chart } from "../chart.js";
import { h, updateChildren } from "../dom.js";
import { number, roundTickStep, whole } from "../format.js";
import { paletteColour } from "../theme.js";
import { MAX_NUMBERS } from "./scene.js";

const FRAME_AXIS = { format: whole, step: (size) => Math.max(1, roundTickStep(size)) };

export class Numbers {
  #charts = new Map();
  element = h(".numbers");

  /** Chart the numbers of these frames, and return the names of those that have no chart. */
  show(frames) {
    const current = frames.at(-1)?.numbers ?? new Map();
    const names = [...new Set(frames.flatMap((each) => [...each.numbers.keys()]))];
    const framesWith = (name) => frames.filter((each) => Number.isFinite(each.numbers.get(name)));
    const chartable = names.filter((name) => framesWith(name).length);
    // If there are too many, those of the shown frame come first.
    const chosen = new Set(
      chartable.toSorted((a, b) => current.has(b) - current.has(a)).slice(0, MAX_NUMBERS),
    );
    const charts = new Map();
    for (const name of chartable.filter((each) => chosen.has(each))) {
      const known = framesWith(name);
      const xs = known.map((each) => each.number);
      const ys = known.map((each) => each.numbers.get(name));
      const chart = this.#charts.get(name) ?? new Chart(name);
      chart.show([{ colour: paletteColour(0), xs, ys }], FRAME_AXIS, number(current.get(name)));
      charts.set(name, chart);
    }
    this.#charts = charts;
    updateChildren(
      this.element,
      [...charts.values()].map((each) => each.element),
    );
    const withoutValue = [...current.keys()].filter((name) => !chosen.has(name));
    return [
      ...chartable.filter((name) => !chosen.has(name)),
      ...withoutValue.map((name) => `${name} (not a number)`),
    ];
  }
}
