// The time accounts, findings and settings of the selected entries.

import { Answers } from "./api.js";
import { h, refill, section, sectionsOf, swatch } from "./dom.js";
import { duration } from "./format.js";

const PHASES = ["setup", "env_step", "env_reset", "policy", "update", "render", "wait", "other"];

export class Details {
  #answers = new Answers("details");
  #time = section("Where the time went");
  #showsAll = h("input", { type: "checkbox", onchange: () => this.#draw() });
  #settings = section("Settings", h("label", null, this.#showsAll, "Show all"));
  #held = [];
  element = h("div", null, this.#time.element, this.#settings.element);

  async update(entries) {
    const hasAccount = (entry) => entry.kinds.includes("run") || entry.kinds.includes("profile");
    this.#held = await this.#answers.about(entries.filter(hasAccount));
    this.#draw();
  }

  #draw() {
    const identity = ({ entry, stamp }) => [entry.key, entry.colour, stamp];
    const timed = this.#held.filter((each) => each.error || each.result?.account);
    this.#time.element.hidden = !timed.length;
    refill(this.#time.body, timed.map(identity), () =>
      timed.map((each) =>
        each.error ? h("p.problem", null, each.error) : account(each, timed.length > 1),
      ),
    );
    const runs = this.#held.filter((each) => each.result?.settings);
    const all = this.#showsAll.checked;
    this.#settings.element.hidden = !runs.length;
    refill(
      this.#settings.body,
      [all, runs.map((each) => [each.entry.colour, each.result.settings])],
      () =>
        runs.length > 1
          ? comparison(runs, all)
          : runs.map((each) => listing(each.result.settings, all)),
    );
  }
}

function account({ entry, result }, isOneOfSeveral) {
  const { headline, lanes, sections, findings } = result.account;
  const name = isOneOfSeveral && h("h3", null, swatch(entry.colour), entry.name);
  const used = PHASES.filter((phase) => lanes.some((lane) => lane.phases[phase] > 0));
  const legend = used.map((phase) => h("span", null, swatch(`var(--${phase})`), phase));
  return h(
    ".card.account",
    null,
    h(".caption", null, name, h("span.note", null, headline)),
    lanes.map((lane) =>
      h(".lane", null, lanes.length > 1 && h("span.name", null, lane.name), bar(lane.phases)),
    ),
    h(".legend", null, legend),
    findings.map(([title, each]) => finding(title, each, !isOneOfSeveral)),
    !isOneOfSeveral &&
      !findings.length &&
      h("p.note", null, "No known cause of slowness was found."),
    !isOneOfSeveral && sectionsOf(sections),
  );
}

function bar(phases) {
  const total = Object.values(phases).reduce((a, b) => a + b, 0);
  return h(
    ".bar",
    null,
    PHASES.filter((phase) => phases[phase] > 0).map((phase) => {
      const percent = (100 * phases[phase]) / total;
      const style = { width: `${percent}%`, background: `var(--${phase})` };
      const title = `${phase}: ${duration(phases[phase])}, ${percent.toFixed(1)}%`;
      return h("span", { style, title }, percent >= 6 && `${Math.round(percent)}%`);
    }),
  );
}

function finding(title, { measured, where, fix, code, race }, open) {
  return h(
    "details.finding",
    { open },
    h("summary", null, title),
    h("p", null, measured),
    where && h("p", null, "Where: ", h("code", null, where)),
    h("p", null, `Fix: ${fix}`),
    code && h("pre", null, code),
    race && [h("p", null, "Prove it:"), h("pre", null, race)],
  );
}

/** Without `all`, only what differs from SB3's defaults. */
function listing(settings, all) {
  const groups = Map.groupBy(
    settings.filter(([, , , isSet]) => all || isSet),
    ([group]) => group,
  );
  return h(
    ".card.settings",
    null,
    [...groups].map(([group, rows]) =>
      h(
        "div",
        null,
        h("h3", null, group),
        h(
          "dl",
          null,
          rows.map(([, name, value, isSet]) => [
            h("dt", null, name),
            h(isSet ? "dd.set" : "dd", null, value),
          ]),
        ),
      ),
    ),
  );
}

/** Without `all`, only where the runs differ. */
function comparison(runs, all) {
  const rows = runs[0].result.settings
    .map(([, name], index) => [name, runs.map((run) => run.result.settings[index][2])])
    .filter(([, values]) => all || new Set(values).size > 1);
  if (!rows.length) return h("p.note", null, "These runs have the same settings.");
  const names = runs.map(({ entry }) => h("th", null, swatch(entry.colour), entry.name));
  return h(
    ".card.scrolls",
    null,
    h(
      "table.compared",
      null,
      h("thead", null, h("tr", null, h("th", null, "Setting"), names)),
      h(
        "tbody",
        null,
        rows.map(([name, values]) =>
          h(
            "tr",
            null,
            [name, ...values].map((each) => h("td", null, each)),
          ),
        ),
      ),
    ),
  );
}
