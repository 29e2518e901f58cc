// The selected suites: the state of each run, and the scores so far.

import { ResponseCache } from "./api.js";
import { updateChildren, h, rebuildIfChanged, section, reportSections } from "./dom.js";
import { number } from "./format.js";

export class Suites {
  #responses = new ResponseCache("scores");
  #parts = new Map();
  #started = new Set();
  element = h("div");

  constructor(selection) {
    this.selection = selection;
  }

  async update(entries) {
    const cached = await this.#responses.fetchFor(
      entries.filter((each) => each.kinds.includes("suite")),
    );
    const parts = cached
      .filter((each) => each.result)
      .map(({ entry, result }) => {
        const part = this.#parts.get(entry.key) ?? {
          runs: section("Runs"),
          scores: section("Scores"),
        };
        this.#showRuns(part.runs.body, result.groups);
        rebuildIfChanged(part.scores.body, result.sections, () =>
          h(".card.account", null, reportSections(result.sections)),
        );
        return [entry.key, part];
      });
    this.#parts = new Map(parts);
    const elements = parts.flatMap(([, { runs, scores }]) => [runs.element, scores.element]);
    for (const each of elements) each.hidden = false;
    updateChildren(this.element, elements);
  }

  /** Buttons are updated in place, because a click on one that is being replaced gets lost. */
  #showRuns(body, groups) {
    const choose = (runs) => () => {
      const started = runs.map((each) => each.key).filter((key) => this.#started.has(key));
      if (started.length) this.selection.choose(started);
    };
    const runs = groups.flatMap(([, members]) => members);
    for (const run of runs) if (run.steps) this.#started.add(run.key);
    rebuildIfChanged(
      body,
      runs.map((each) => each.key),
      () =>
        h(
          ".groups",
          null,
          groups.map(([name, members]) =>
            h(
              ".card.group",
              null,
              h(
                "button.name",
                { title: `Show the runs of ${name}`, onclick: choose(members) },
                name,
              ),
              h(
                ".seeds",
                null,
                members.map((run) => h("button", { onclick: choose([run]) })),
              ),
            ),
          ),
        ),
    );
    body.querySelectorAll(".seeds button").forEach((button, index) => {
      const { state, seed, share, mean_return: score, cause } = runs[index];
      button.className = `seed ${state}`;
      button.textContent = score === null || cause ? state : number(score, 3);
      button.title = `Seed ${seed}: ${state}, ${Math.floor(100 * share)}%. ${cause ?? ""}`.trim();
      button.style.setProperty("--share", `${100 * share}%`);
    });
  }
}
