// The selected suites: how each run stands, and the scores so far.

import { Answers } from "./api.js";
import { arrange, h, refill, section, sectionsOf } from "./dom.js";
import { number } from "./format.js";

export class Suites {
  #answers = new Answers("scores");
  #parts = new Map();
  #begun = new Set();
  element = h("div");

  constructor(selection) {
    this.selection = selection;
  }

  async update(entries) {
    const held = await this.#answers.about(entries.filter((each) => each.kinds.includes("suite")));
    const parts = held
      .filter((each) => each.result)
      .map(({ entry, result }) => {
        const part = this.#parts.get(entry.key) ?? {
          runs: section("Runs"),
          scores: section("Scores"),
        };
        this.#showRuns(part.runs.body, result.groups);
        refill(part.scores.body, result.sections, () =>
          h(".card.account", null, sectionsOf(result.sections)),
        );
        return [entry.key, part];
      });
    this.#parts = new Map(parts);
    const elements = parts.flatMap(([, { runs, scores }]) => [runs.element, scores.element]);
    for (const each of elements) each.hidden = false;
    arrange(this.element, elements);
  }

  /** The buttons outlive their figures, or a click could fall between two of them. */
  #showRuns(body, groups) {
    const choose = (runs) => () => {
      const begun = runs.map((each) => each.key).filter((key) => this.#begun.has(key));
      if (begun.length) this.selection.choose(begun);
    };
    const runs = groups.flatMap(([, members]) => members);
    for (const run of runs) if (run.steps) this.#begun.add(run.key);
    refill(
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
