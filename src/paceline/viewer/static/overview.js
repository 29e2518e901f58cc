// The top of the page: one entry's figures, or a table of several.

import { updateChildren, badge, h, icon, rebuildIfChanged, swatch } from "./dom.js";
import { compact, duration, number, whole } from "./format.js";

const formatCount = (value) => (value === undefined ? "–" : whole(value));
const FIGURES = [
  ["Steps", (run) => formatCount(run.steps ?? 0)],
  ["Mean return", (run) => number(run.mean_return, 5)],
  [
    "Steps/s",
    (run) => (run.steps_per_s < 100 ? number(run.steps_per_s, 3) : formatCount(run.steps_per_s)),
  ],
  ["Episodes", (run) => formatCount(run.episodes)],
  ["Time", (run) => duration(run.wall_s)],
];
const isRun = (entry) => entry.kinds.includes("run");

export class Overview {
  #title = h(".title");
  #figures = h("div");
  #rows = new Map();
  #body = h("tbody");
  element = h("section.overview", null, this.#title, this.#figures);

  constructor(onPlay) {
    this.onPlay = onPlay;
  }

  update(entries) {
    this.element.hidden = !entries.length;
    if (entries.length === 1) this.#showOne(entries[0]);
    else this.#showSeveral(entries);
  }

  #playButton(entry, kind) {
    const title = "Show the newest policy in a copy of the environment";
    const onclick = () => this.onPlay(entry);
    return isRun(entry) && h(`button.${kind}`, { title, onclick }, icon("play"), "Play");
  }

  #showOne(entry) {
    const about = [
      entry.env ?? entry.kinds.join(", "),
      entry.algo && `with ${entry.algo}`,
      entry.host && `on ${entry.host}`,
    ];
    rebuildIfChanged(this.#title, [entry.key, entry.state, about, entry.kinds], () => [
      h(
        "div",
        null,
        h(".line", null, h("h1", null, entry.name), badge(entry.state)),
        h("p.note", null, about.filter(Boolean).join(" ")),
      ),
      this.#playButton(entry, "primary"),
    ]);
    rebuildIfChanged(this.#figures, entry, () => [
      entry.cause && h("p.problem", null, entry.cause),
      isRun(entry) &&
        h(
          ".tiles.card",
          null,
          FIGURES.map((figure) => tile(entry, ...figure)),
        ),
    ]);
  }

  /** Rows are updated in place, because a click on a button that is being replaced gets lost. */
  #showSeveral(entries) {
    const runs = entries.filter(isRun);
    rebuildIfChanged(this.#title, entries.length, () =>
      h("h1", null, `${entries.length} selected`),
    );
    const head = ["Run", "State", "Environment", ...FIGURES.map(([name]) => name), ""];
    rebuildIfChanged(
      this.#figures,
      runs.length > 0,
      () =>
        runs.length > 0 &&
        h(
          ".card.scrolls",
          null,
          h(
            "table.runs",
            null,
            h(
              "thead",
              null,
              h(
                "tr",
                null,
                head.map((name) => h("th", null, name)),
              ),
            ),
            this.#body,
          ),
        ),
    );
    const newRow = (run) =>
      h(
        "tr",
        null,
        head.slice(1).map(() => h("td")),
        h("td", null, this.#playButton(run, "small")),
      );
    this.#rows = new Map(runs.map((run) => [run.key, this.#rows.get(run.key) ?? newRow(run)]));
    for (const run of runs) {
      const trained = [run.env, run.algo].filter(Boolean).join(" · ");
      const cells = [[swatch(run.colour), run.name], badge(run.state), trained];
      [...cells, ...FIGURES.map(([, text]) => text(run))].forEach((content, index) =>
        rebuildIfChanged(this.#rows.get(run.key).children[index], run, () => content),
      );
    }
    updateChildren(this.#body, [...this.#rows.values()]);
  }
}

function tile(run, name, text) {
  const hasBar = name === "Steps" && run.total > 0;
  const secondsLeft = (run.total - run.steps) / run.steps_per_s;
  const showsTimeLeft = name === "Time" && run.state === "running" && secondsLeft > 0;
  const aside = hasBar
    ? `of ${compact(run.total)}`
    : showsTimeLeft && `${duration(Math.ceil(secondsLeft))} left`;
  return h(
    ".tile",
    null,
    h(".note", null, name),
    h(".figure", null, h("span", null, text(run)), aside && h("small", null, aside)),
    hasBar && h("progress", { max: run.total, value: run.steps ?? 0 }),
  );
}
