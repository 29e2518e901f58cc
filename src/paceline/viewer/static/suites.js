// The selected suites: the state of each run, and the scores so far.

import { ResponseCache } from "./api.js";
import { updateChildren, h, rebuildIfChanged, section, reportSections } from "./dom.js";
import { number } from "./format.js";

export class Suites {
  #responses = new ResponseCache("scores");
  #parts = new Map();
  element = h("div");

  constructor(selection) {
    this.selection = selection;
  }

  async update(entries) {
    const cached = await this.#responses.fetchFor(entries.filter((each) => each.groups));
    const parts = cached
      .filter((each) => each.result || each.error)
      .map(({ entry, result, error }) => {
        const of = entries.length > 1 ? ` of ${entry.name}` : "";
        const id = JSON.stringify([entry.key, of]);
        const part = this.#parts.get(id) ?? {
          runs: section(`Runs${of}`),
          scores: section(`Scores${of}`),
        };
        if (result) this.#showRuns(part, entry.groups, new Map(Object.entries(result.runs)));
        rebuildIfChanged(part.scores.body, error ?? result.sections, () =>
          error
            ? h("p.problem", null, error)
            : h(".card.account", null, reportSections(result.sections)),
        );
        return [id, part];
      });
    this.#parts = new Map(parts);
    const elements = parts.flatMap(([, { runs, scores }]) => [runs.element, scores.element]);
    for (const each of elements) each.hidden = false;
    updateChildren(this.element, elements);
  }

  /** Buttons are updated in place, because a click on one that is being replaced gets lost. */
  #showRuns(part, groups, runsByKey) {
    part.hasStarted = (key) => (runsByKey.get(key)?.state ?? "waiting") !== "waiting";
    const choose = (keys) => () => {
      if (keys.some(part.hasStarted)) this.selection.choose(keys.filter(part.hasStarted));
    };
    const { body } = part.runs;
    rebuildIfChanged(body, groups, () =>
      h(
        ".groups",
        null,
        [...Map.groupBy(groups, (group) => group.env)].map(([env, variants]) =>
          environmentCard(env, variants, choose),
        ),
      ),
    );
    for (const button of body.querySelectorAll(".seeds button")) {
      if (!runsByKey.has(button.value)) continue; // The plan has just changed.
      const { state, seed, share, mean_return: score, cause } = runsByKey.get(button.value);
      button.className = `seed ${state}`;
      const isGoingWell = state === "running" || state === "finished";
      button.textContent = isGoingWell && score !== null ? number(score, 3) : state;
      button.title = `Seed ${seed}: ${state}, ${Math.floor(100 * share)}%. ${cause ?? ""}`.trim();
      button.style.setProperty("--share", `${100 * share}%`);
    }
  }
}

function environmentCard(env, variants, choose) {
  const link = (kind, name, keys) =>
    h(`button.${kind}`, { title: `Show the runs of ${name}`, onclick: choose(keys) }, name);
  const allKeys = variants.flatMap(({ keys }) => keys);
  return h(
    ".card.group",
    null,
    link("name", env, allKeys),
    variants.map(({ variant, keys }) => [
      variant && link("variant", variant, keys),
      h(
        ".seeds",
        null,
        keys.map((key) => h("button", { value: key, onclick: choose([key]) })),
      ),
    ]),
  );
}
