// The learning curves of the selected runs, overlaid.

import { ResponseCache } from "./api.js";
import { Chart } from "./chart.js";
import { updateChildren, h, rebuildIfChanged, section, swatch } from "./dom.js";
import { compact, duration, roundTickStep } from "./format.js";

const MAIN_METRICS = [
  "mean_return",
  "steps_per_s",
  "mean_length",
  "eval_mean_return",
  "success_rate",
];
const isAlwaysShown = (name) =>
  MAIN_METRICS.includes(name) || /^info\/|success_rate$|^policy\/.*mean_return$/.test(name);
const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const clockStep = (size) =>
  size <= 10
    ? roundTickStep(size)
    : (CLOCK_STEPS.find((each) => each >= size) ?? 3600 * roundTickStep(size / 3600));
const AXES = {
  Steps: { column: 0, format: compact },
  Time: { column: 1, format: duration, step: clockStep },
};

export class Curves {
  #responses = new ResponseCache("curves");
  #runs = [];
  #shown = "";
  #charts = new Map();
  #grid = h(".charts");
  #legend = h(".legend");
  #notes = h("div");
  #axis = "Steps";
  #range = null;
  #resetZoom = h("button.small", { hidden: true, onclick: () => this.#zoom(null) }, "Reset zoom");
  #smoothing = h("input", {
    type: "range",
    max: 0.95,
    step: 0.05,
    value: 0,
    oninput: () => this.#draw(),
  });
  #axisButtons = Object.keys(AXES).map((name) =>
    h("button", { onclick: () => this.#chooseAxis(name) }, name),
  );

  constructor() {
    const tools = [
      this.#resetZoom,
      h("label", null, "Smooth", this.#smoothing),
      h(".switch", null, this.#axisButtons),
    ];
    const { element, body } = section("Learning", ...tools);
    body.append(this.#notes, this.#legend, this.#grid);
    this.element = element;
  }

  async update(entries) {
    this.#runs = await this.#responses.fetchFor(
      entries.filter((each) => each.kinds.includes("run")),
    );
    const shown = JSON.stringify(
      this.#runs.map(({ entry, stamp }) => [entry.key, entry.colour, stamp]),
    );
    if (shown !== this.#shown) this.#draw();
    this.#shown = shown;
  }

  #chooseAxis(name) {
    this.#axis = name;
    this.#zoom(null);
  }

  #zoom(range) {
    this.#range = range;
    this.#draw();
  }

  #draw() {
    const axis = { ...AXES[this.#axis], range: this.#range };
    this.element.hidden = !this.#runs.length;
    this.#resetZoom.hidden = !this.#range;
    for (const each of this.#axisButtons) each.ariaPressed = each.textContent === this.#axis;
    const lines = new Map(MAIN_METRICS.map((name) => [name, []]));
    for (const { entry, result } of this.#runs) {
      for (const [name, columns] of Object.entries(result ?? {})) {
        const values = name === "steps_per_s" ? rates(columns) : columns[2];
        const kept = values
          .map((_, index) => index)
          .filter((i) => columns[axis.column][i] !== null);
        const [xs, ys] = [columns[axis.column], values].map((all) => kept.map((i) => all[i]));
        const weight = Number(this.#smoothing.value);
        const curve = weight ? { ys: smoothed(ys, weight), raw: ys } : { ys };
        lines.set(name, [...(lines.get(name) ?? []), { ...entry, xs, ...curve }]);
      }
    }
    const charts = new Map();
    for (const [name, series] of lines) {
      const changes = (each) => new Set(each.raw ?? each.ys).size > 1;
      if (!series.some((each) => isAlwaysShown(name) || changes(each))) continue;
      charts.set(name, this.#charts.get(name) ?? new Chart(name, (range) => this.#zoom(range)));
      charts.get(name).element.classList.add("card");
      charts.get(name).show(series, axis);
    }
    this.#charts = charts;
    updateChildren(
      this.#grid,
      [...charts.values()].map((each) => each.element),
    );
    const named =
      this.#runs.length > 1 ? this.#runs.map(({ entry }) => [entry.colour, entry.name]) : [];
    rebuildIfChanged(this.#legend, named, () =>
      named.map(([colour, name]) => h("span", null, swatch(colour), name)),
    );
    const errors = this.#runs.map((each) => each.error).filter(Boolean);
    rebuildIfChanged(this.#notes, [errors, charts.size > 0], () => [
      errors.map((each) => h("p.problem", null, each)),
      !charts.size && !errors.length && h("p.note", null, "No iteration has ended yet."),
    ]);
  }
}

/** Return the steps a second between neighbouring points. The file holds the whole run's mean. */
function rates([steps, seconds, means]) {
  return means.map((mean, i) =>
    i && seconds[i] > seconds[i - 1]
      ? (steps[i] - steps[i - 1]) / (seconds[i] - seconds[i - 1])
      : mean,
  );
}

/** Return an exponential moving average, corrected for its bias at the start. */
function smoothed(values, weight) {
  let sum = 0;
  let totalWeight = 0;
  return values.map((value) => {
    sum = sum * weight + value;
    totalWeight = totalWeight * weight + 1;
    return sum / totalWeight;
  });
}
