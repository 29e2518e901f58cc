// The time accounts, findings and settings of the selected entries.

import { ResponseCache } from "./api.js";
import { h, rebuildIfChanged, section, reportSections, swatch } from "./dom.js";
import { duration, whole } from "./format.js";

const PHASES = ["setup", "env_step", "env_reset", "policy", "update", "render", "wait", "other"];
const NO_ACCOUNT_YET = "The account comes with the first checkpoint, 10 seconds into training.";

export class Details {
  #responses = new ResponseCache("details");
  #time = section("Where the time went");
  #showsAll = h("input", { type: "checkbox", onchange: () => this.#showSettings() });
  #settings = section("Settings", h("label", null, this.#showsAll, "Show all"));
  #cached = [];
  #lines = [];
  /** Whether each finding is open, if the user has opened or closed it. */
  #isOpen = new Map();
  element = h("div", null, this.#time.element, this.#settings.element);

  async update(entries, { lines }) {
    const hasAccount = (entry) => entry.kinds.includes("run") || entry.kinds.includes("profile");
    this.#cached = await this.#responses.fetchFor(entries.filter(hasAccount));
    this.#lines = lines.filter((line) => !line.isOfSuite);
    this.#showAccounts();
    this.#showSettings();
  }

  #showAccounts() {
    const identity = ({ entry, stamp }) => [entry.key, entry.colour, entry.state, stamp];
    const timed = this.#cached.filter((each) => each.error || each.result?.account);
    this.#time.element.hidden = !timed.length;
    rebuildIfChanged(this.#time.body, timed.map(identity), () =>
      timed.map(({ entry, result, error }) =>
        error
          ? h("p.problem", null, error)
          : this.#account(entry, result.account, timed.length > 1),
      ),
    );
  }

  #account(entry, account, isOneOfSeveral) {
    const { headline, lanes, sections, findings } = account;
    const name = isOneOfSeveral && h("h3", null, swatch(entry.colour), entry.name);
    const caption = (text) => h(".caption", null, name, h("span.note", null, text));
    if (!account.steps && entry.state === "running" && entry.kinds.includes("run"))
      return h(".card.account", null, caption(NO_ACCOUNT_YET));
    const used = PHASES.filter((phase) => lanes.some((lane) => lane.phases[phase] > 0));
    const legend = used.map((phase) => h("span", null, swatch(`var(--${phase})`), phase));
    const isBehind =
      entry.state === "running" ||
      entry.state === "dead" ||
      account.steps + (entry.loaded_steps ?? 0) < entry.steps;
    const verdict = account.is_diagnosed
      ? "No known cause of slowness was found."
      : "It holds too few steps to look for causes of slowness.";
    return h(
      ".card.account",
      null,
      caption(isBehind ? `As of step ${whole(account.steps)}. ${headline}` : headline),
      lanes.map((lane) =>
        h(".lane", null, lanes.length > 1 && h("span.name", null, lane.name), bar(lane.phases)),
      ),
      account.more_lanes > 0 &&
        h("p.note", null, `${whole(account.more_lanes)} more lanes are not drawn.`),
      h(".legend", null, legend),
      findings.map(([title, each]) => this.#finding(entry, title, each, !isOneOfSeveral)),
      !isOneOfSeveral && !findings.length && h("p.note", null, verdict),
      !isOneOfSeveral && reportSections(sections),
    );
  }

  #finding(entry, title, { id, measured, where, fix, code, race }, opensByItself) {
    const key = JSON.stringify([entry.key, id]);
    const onclick = (event) => this.#isOpen.set(key, !event.currentTarget.parentElement.open);
    return h(
      "details.finding",
      { open: this.#isOpen.get(key) ?? opensByItself },
      h("summary", { onclick }, title),
      h("p", null, measured),
      where && h("p", null, "Where: ", h("code", null, where)),
      h("p", null, `Fix: ${fix}`),
      code && h("pre", null, code),
      race && [h("p", null, "Prove it:"), h("pre", null, race)],
    );
  }

  /** The seeds of one line share a column. */
  #showSettings() {
    const byKey = new Map(this.#cached.map(({ entry, result }) => [entry.key, result?.settings]));
    const columns = this.#lines
      .filter(({ runs }) => byKey.get(runs[0].key))
      .map(({ name, colour, runs }) => {
        const seeds = runs.map((run) => run.seed).join(", ");
        const withSeeds = ([group, setting, ...rest]) =>
          setting === "seed" ? [group, setting, seeds, true] : [group, setting, ...rest];
        return { name, colour, settings: byKey.get(runs[0].key).map(withSeeds) };
      });
    const all = this.#showsAll.checked;
    this.#settings.element.hidden = !columns.length;
    rebuildIfChanged(this.#settings.body, [all, columns], () =>
      columns.length > 1
        ? settingsTable(columns, all)
        : columns.map((each) => settingsList(each.settings, all)),
    );
  }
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
  const byName = runs.map((run) => new Map(run.settings.map(([, name, value]) => [name, value])));
  const rows = [...new Set(byName.flatMap((settings) => [...settings.keys()]))]
    .map((name) => [name, byName.map((settings) => settings.get(name) ?? "-")])
    .filter(([, values]) => all || new Set(values).size > 1);
  if (!rows.length) return h("p.note", null, "These runs have the same settings.");
  const names = runs.map(({ colour, name }) => h("th", null, swatch(colour), name));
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
