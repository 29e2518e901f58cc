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
  ["Time", (run) => duration(run.seconds)],
];
const COLUMNS = ["Run", "State", "Environment", ...FIGURES.map(([name]) => name), ""];
const SETTING_UP =
  "It is setting up. The first run on a machine compiles its kernels, which takes some seconds.";
const isSettingUp = ({ kinds, state, algo }) =>
  kinds.includes("run") && state === "running" && !algo;

export class Overview {
  #title = h(".title");
  #figures = h("div");
  #problems = h("div");
  #rows = new Map();
  #body = h("tbody");
  #table = h(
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
          COLUMNS.map((name) => h("th", null, name)),
        ),
      ),
      this.#body,
    ),
  );
  element = h("section.overview", null, this.#title, this.#problems, this.#figures);

  constructor(onPlay) {
    this.onPlay = onPlay;
  }

  update(entries, { leftOut }) {
    this.element.hidden = !entries.length;
    const problems = entries
      .filter((entry) => entry.cause)
      .map(({ name, state, cause }) => [state, entries.length > 1 ? `${name}: ${cause}` : cause]);
    rebuildIfChanged(this.#problems, [problems, leftOut], () => [
      leftOut && h("p.notice", null, leftOut),
      problems.map(([state, text]) =>
        h(state === "stopped" ? "p.notice" : "p.problem", null, text),
      ),
    ]);
    if (entries.length === 1) this.#showOne(entries[0]);
    else this.#showSeveral(entries);
  }

  #playButton(entry, kind) {
    const title = "Show the newest policy in a copy of the environment";
    const onclick = () => this.onPlay(entry);
    return entry.has_policy && h(`button.${kind}`, { title, onclick }, icon("play"), "Play");
  }

  #showOne(entry) {
    const about = [
      entry.env ?? entry.kinds.join(", "),
      entry.algo && `with ${entry.algo}`,
      entry.host && `on ${entry.host}`,
    ];
    rebuildIfChanged(this.#title, [entry.key, entry.state, about, entry.has_policy], () => [
      h(
        "div",
        null,
        h(".line", null, h("h1", null, entry.name), badge(entry.state)),
        h("p.note", null, about.filter(Boolean).join(" ")),
      ),
      this.#playButton(entry, "primary"),
    ]);
    rebuildIfChanged(this.#figures, entry, () => [
      isSettingUp(entry) && h("p.notice", null, SETTING_UP),
      entry.algo &&
        h(
          ".tiles.card",
          null,
          FIGURES.map((figure) => tile(entry, ...figure)),
        ),
    ]);
  }

  /** Rows are updated in place, because a click on a button that is being replaced gets lost. */
  #showSeveral(entries) {
    rebuildIfChanged(this.#title, entries.length, () =>
      h("h1", null, `${entries.length} selected`),
    );
    rebuildIfChanged(this.#figures, "table", () => this.#table);
    this.#rows = new Map(entries.map(({ key }) => [key, this.#rows.get(key) ?? emptyRow()]));
    for (const entry of entries) {
      const cells = [...this.#rows.get(entry.key).children];
      const trained = entry.algo ? `${entry.env} · ${entry.algo}` : entry.kinds.join(", ");
      const figures = FIGURES.map(([, text]) => entry.algo && text(entry));
      [[swatch(entry.colour), entry.name], badge(entry.state), trained, ...figures].forEach(
        (content, index) => rebuildIfChanged(cells[index], entry, () => content),
      );
      rebuildIfChanged(cells.at(-1), Boolean(entry.has_policy), () =>
        this.#playButton(entry, "small"),
      );
    }
    updateChildren(this.#body, [...this.#rows.values()]);
  }
}

/** On a narrow screen the table has no head, and each figure shows its column's name. */
function emptyRow() {
  const cells = COLUMNS.map(() => h("td"));
  FIGURES.forEach(([name], index) => (cells[index + 3].dataset.name = name));
  return h("tr", null, cells);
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
