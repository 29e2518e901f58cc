// The time accounts, findings and settings of the selected entries.

import { ResponseCache } from "./api.js";
import { h, rebuildIfChanged, section, reportSections, swatch } from "./dom.js";
import { duration } from "./format.js";

const PHASES = ["setup", "env_step", "env_reset", "policy", "update", "render", "wait", "other"];

export class Details {
  #responses = new ResponseCache("details");
  #time = section("Where the time went");
  #showsAll = h("input", { type: "checkbox", onchange: () => this.#draw() });
  #settings = section("Settings", h("label", null, this.#showsAll, "Show all"));
  #cached = [];
  element = h("div", null, this.#time.element, this.#settings.element);

  async update(entries) {
    const hasAccount = (entry) => entry.kinds.includes("run") || entry.kinds.includes("profile");
    this.#cached = await this.#responses.fetchFor(entries.filter(hasAccount));
    this.#draw();
  }

  #draw() {
    const identity = ({ entry, stamp }) => [entry.key, entry.colour, stamp];
    const timed = this.#cached.filter((each) => each.error || each.result?.account);
    this.#time.element.hidden = !timed.length;
    rebuildIfChanged(this.#time.body, timed.map(identity), () =>
      timed.map((each) =>
        each.error ? h("p.problem", null, each.error) : account(each, timed.length > 1),
      ),
    );
    const runs = this.#cached.filter((each) => each.result?.settings);
    const all = this.#showsAll.checked;
    this.#settings.element.hidden = !runs.length;
    rebuildIfChanged(
      this.#settings.body,
      [all, runs.map((each) => [each.entry.colour, each.result.settings])],
      () =>
        runs.length > 1
          ? settingsTable(runs, all)
          : runs.map((each) => settingsList(each.result.settings, all)),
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
    !isOneOfSeveral && reportSections(sections),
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

/** List one run's settings. Without `all`, list only those that differ from SB3's defaults. */
function settingsList(settings, all) {
  const groups = Map.groupBy(
    settings.filter(([, , , isChanged]) => all || isChanged),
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
          rows.map(([, name, value, isChanged]) => [
            h("dt", null, name),
            h(isChanged ? "dd.set" : "dd", null, value),
          ]),
        ),
      ),
    ),
  );
}

/** Tabulate several runs' settings. Without `all`, show only those in which the runs differ. */
function settingsTable(runs, all) {
  // Runs of different algorithms have different settings.
  const byName = runs.map(
    (run) => new Map(run.result.settings.map(([, name, value]) => [name, value])),
  );
  const rows = [...new Set(byName.flatMap((settings) => [...settings.keys()]))]
    .map((name) => [name, byName.map((settings) => settings.get(name) ?? "-")])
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
