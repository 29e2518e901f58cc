// The learning curves of the selected runs and suites, overlaid.

import { changeAddress } from "../address.js";
import { ResponseCache } from "../api.js";
import { Chart } from "../chart.js";
import { updateChildren, h, rebuildIfChanged, section, swatch } from "../dom.js";
import { number, whole } from "../format.js";
import { Controls, chosenView } from "./controls.js";
import { groupsOfSeeds } from "./lines.js";
import { alongAxis, meanOfSeeds, ofOneRun } from "./series.js";

const MAIN_METRICS = [
  "mean_return",
  "steps_per_s",
  "mean_length",
  "eval_mean_return",
  "success_rate",
];
const isAlwaysShown = (name) =>
  MAIN_METRICS.includes(name) || /^info\/|success_rate$|^policy\/.*mean_return$/.test(name);
const MAX_RUNS = 360;
const MAX_RUNS_WITH_ALL_METRICS = 60;
const MAX_ERRORS = 5;

export class Curves {
  #responses = new ResponseCache("curves");
  #shown = "";
  #charts = new Map();
  #controls = new Controls();
  #grid = h(".charts");
  #legend = h(".legend");
  #notes = h("div");

  constructor(selection) {
    const { element, body } = section("Learning", ...this.#controls.elements);
    body.append(this.#notes, this.#legend, this.#grid);
    Object.assign(this, { element, selection });
  }

  async update(_entries, { lines: allLines }) {
    const view = chosenView();
    const { lines, isByEnv, note } = withinLimits(allLines);
    const runs = [...new Set(lines.flatMap((line) => line.runs))];
    const [low, high] = view.axis.range ?? [];
    const zoom = view.axis.range && { axis: view.axis.name, low, high };
    const query = { ...zoom, returns: isByEnv ? 1 : undefined };
    const responses = await this.#responses.fetchFor(runs, query);

    const hasSeeds =
      lines.some((line) => line.total > 1) || groupsOfSeeds(runs).length < runs.length;
    this.element.hidden = !runs.length;
    this.#controls.show(chosenView(), hasSeeds);
    const identity = (line) => [
      line.name,
      line.colour,
      line.runs.map((run) => [run.key, run.state]),
    ];
    const stamps = responses.map((each) => each.stamp);
    const shown = JSON.stringify([view, lines.map(identity), stamps]);
    if (shown !== this.#shown) {
      const curvesByKey = new Map(responses.map(({ entry, result }) => [entry.key, result ?? {}]));
      this.#showCharts(panelsOf(lines, curvesByKey, view, isByEnv), view.axis);
      this.#showLegend(lines, view.averagesSeeds, isByEnv);
      this.#shown = shown;
    }
    this.#showNotes(responses, note);
  }

  #zoom(range) {
    if (range) this.selection.pin();
    changeAddress({ zoom: range });
  }

  #showCharts(panels, axis) {
    const charts = new Map();
    for (const { title, metric, series } of panels) {
      // A metric that is constant only within the zoom keeps its chart.
      const staysShown = axis.range && this.#charts.has(title);
      if (!series.length || !(isAlwaysShown(metric) || staysShown || series.some(changes)))
        continue;
      const chart = this.#charts.get(title) ?? new Chart(title, (range) => this.#zoom(range));
      chart.element.dataset.name = metric;
      chart.element.classList.add("card");
      chart.element.classList.toggle("wide", title !== metric);
      chart.show(series, axis, series.length === 1 ? headline(series[0], axis) : "");
      charts.set(title, chart);
    }
    this.#charts = charts;
    updateChildren(
      this.#grid,
      [...charts.values()].map((each) => each.element),
    );
  }

  #showLegend(lines, averagesSeeds, isByEnv) {
    const isMean = (line) => averagesSeeds && line.total > 1;
    const label = (line) =>
      isMean(line) && !isByEnv ? `${line.name}, ${line.total} seeds` : line.name;
    const items = [...new Map(lines.map((line) => [line.id, [line.colour, label(line)]])).values()];
    const hasBands = lines.some(isMean);
    const explanation =
      "A band is ± one standard deviation over the seeds. Where the line is dashed, some seeds are missing.";
    rebuildIfChanged(this.#legend, [items, hasBands], () => [
      (items.length > 1 || hasBands) &&
        items.map(([colour, name]) => h("span", null, swatch(colour), name)),
      hasBands && h("span.explanation", null, explanation),
    ]);
  }

  #showNotes(responses, note) {
    const errors = responses.filter((each) => each.error).map((each) => each.error);
    const moreErrors = errors.splice(MAX_ERRORS).length;
    const limit = responses.find(({ entry }) => entry.curve_limit)?.entry.curve_limit;
    const notes = [
      note,
      moreErrors && `The curves of ${whole(moreErrors)} more runs cannot be read either.`,
      limit && `Only the main metrics of a run and its first ${limit} others are charted.`,
      !this.#charts.size && !errors.length && "No iteration has ended yet.",
    ].filter(Boolean);
    rebuildIfChanged(this.#notes, [errors, notes], () => [
      errors.map((each) => h("p.problem", null, each)),
      notes.map((each) => h("p.note", null, each)),
    ]);
  }
}

/**
 * Choose the lines to draw. Suites of several environments, or of very many runs, get only a chart
 * of the return for each environment.
 */
function withinLimits(allLines) {
  const started = allLines.filter((line) => line.runs.length);
  const total = started.reduce((count, line) => count + line.runs.length, 0);
  const envsOfSuites = new Set(allLines.filter((line) => line.isOfSuite).map((line) => line.env));
  const isByEnv = envsOfSuites.size > 1 || total > MAX_RUNS_WITH_ALL_METRICS;
  const ordered = isByEnv ? [...Map.groupBy(started, (line) => line.env).values()].flat() : started;
  const lines = [];
  let room = MAX_RUNS;
  for (const line of ordered) {
    if (room > 0) lines.push({ ...line, runs: line.runs.slice(0, room) });
    room -= line.runs.length;
  }
  const cut = room < 0 ? `Only the first ${MAX_RUNS} of ${whole(total)} runs are charted. ` : "";
  const note = isByEnv && `${cut}For every metric, click an environment's name under Runs.`;
  return { lines, isByEnv, note };
}

/** Return a `{title, metric, series}` for each chart. */
function panelsOf(lines, curvesByKey, { axis, weight, averagesSeeds }, isByEnv) {
  const panels = new Map();
  const seriesOf = (title, metric) => {
    if (!panels.has(title)) panels.set(title, { title, metric, series: [] });
    return panels.get(title).series;
  };
  if (!isByEnv) for (const metric of MAIN_METRICS) seriesOf(metric, metric);
  for (const { name, colour, env, runs, total } of lines) {
    for (const metric of new Set(runs.flatMap(({ key }) => Object.keys(curvesByKey.get(key))))) {
      const series = seriesOf(isByEnv ? `${env}: ${metric}` : metric, metric);
      const logged = runs.filter(({ key }) => Object.hasOwn(curvesByKey.get(key), metric));
      const curves = logged.map(({ key, state }) => ({
        ...alongAxis(curvesByKey.get(key)[metric], axis.column),
        isFinal: state === "finished" && axis.name === "time",
      }));
      if (averagesSeeds && total > 1) {
        series.push({ name, colour, ...meanOfSeeds(curves, total, weight, axis.range) });
        continue;
      }
      logged.forEach((run, index) => {
        const end = axis.column ? run.seconds : run.steps;
        const ownName = total > 1 ? `${name}, seed ${run.seed}` : name;
        series.push({ name: ownName, colour, end, ...ofOneRun(curves[index], weight) });
      });
    }
  }
  return panels.values();
}

/** Averaging a constant leaves rounding errors, which are no change. */
function changes(series) {
  const { ys } = series.raw ?? series;
  return ys.some((y) => Math.abs(y - ys[0]) > 1e-12 * Math.abs(ys[0]));
}

/** Give a line's last value, unsmoothed, and say where it lies if the line or its run goes on. */
function headline(series, axis) {
  const { xs, ys } = series.raw ?? series;
  if (!xs.length || axis.range) return "";
  const { x, mean, spread, count } = series.latest ?? { x: xs.at(-1), mean: ys.at(-1), count: 1 };
  const isOld = x < (series.end ?? xs.at(-1));
  return [number(mean), count > 1 && `± ${number(spread, 2)}`, isOld && `at ${axis.format(x)}`]
    .filter(Boolean)
    .join(" ");
}
