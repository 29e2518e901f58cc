// The controls of the learning curves. The URL's hash holds their values.

import { changeAddress, readAddress } from "../address.js";
import { h } from "../dom.js";
import { compact, duration, roundTickStep } from "../format.js";
import { averagesSeeds } from "./lines.js";

const MAX_SMOOTHING = 0.95;
const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const clockStep = (size) =>
  size <= 10
    ? roundTickStep(size)
    : (CLOCK_STEPS.find((each) => each >= size) ?? 3600 * roundTickStep(size / 3600));
const AXES = [
  { name: "steps", label: "Steps", column: 0, format: compact },
  {
    name: "time",
    label: "Time",
    title: "Seconds of training, without set-up and compiling",
    column: 1,
    format: duration,
    step: clockStep,
  },
];

/** Return `{axis, weight, averagesSeeds}`. If the user has zoomed, the axis has a `range`. */
export function chosenView() {
  const address = readAddress();
  const axis = AXES.find(({ name }) => name === address.get("axis")) ?? AXES[0];
  const ends = address.getAll("zoom").map(Number);
  const isZoomed = ends.length === 2 && ends.every(Number.isFinite) && ends[0] < ends[1];
  return {
    axis: { ...axis, range: isZoomed ? ends : null },
    weight: Math.min(MAX_SMOOTHING, Math.max(0, Number(address.get("smooth")) || 0)),
    averagesSeeds: averagesSeeds(),
  };
}

export class Controls {
  #resetZoom = h("button.small", { onclick: () => changeAddress({ zoom: null }) }, "Reset zoom");
  #averages = h("input", {
    type: "checkbox",
    onchange: () => changeAddress({ seeds: this.#averages.checked ? null : "each" }),
  });
  #averagesLabel = h("label", null, this.#averages, "Mean of seeds");
  #smoothing = h("input", {
    type: "range",
    max: MAX_SMOOTHING,
    step: 0.05,
    oninput: () => changeAddress({ smooth: Number(this.#smoothing.value) || null }),
  });
  #axisButtons = AXES.map(({ name, label, title = "" }) =>
    h("button", { title, onclick: () => changeAddress({ axis: name, zoom: null }) }, label),
  );
  elements = [
    this.#resetZoom,
    this.#averagesLabel,
    h("label", null, "Smooth", this.#smoothing),
    h(".switch", null, this.#axisButtons),
  ];

  show({ axis, weight, averagesSeeds }, hasSeeds) {
    this.#resetZoom.hidden = !axis.range;
    this.#averages.checked = averagesSeeds;
    this.#averagesLabel.hidden = !hasSeeds;
    this.#smoothing.value = weight;
    for (const each of this.#axisButtons) each.ariaPressed = each.textContent === axis.label;
  }
}
