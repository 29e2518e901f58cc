// The page's entry point. It polls the list of entries, and hands the selected ones to each part.

import { OfflineError, callApi, poll } from "./api.js";
import { Curves } from "./curves.js";
import { Details } from "./details.js";
import { icon } from "./dom.js";
import { Overview } from "./overview.js";
import { Selection } from "./selection.js";
import { Sidebar } from "./sidebar.js";
import { Simulations } from "./simulation/simulations.js";
import { Suites } from "./suites.js";
import { paletteColour, toggleTheme } from "./theme.js";

const REFRESH_MS = 1000;
const MAX_ACTIVE_RUNS = 8;
const byId = (id) => document.getElementById(id);

const pollNow = poll(async () => {
  try {
    await refresh();
    byId("offline").hidden = true;
  } catch (error) {
    if (error instanceof OfflineError)
      Object.assign(byId("offline"), { hidden: false, textContent: error.message });
    throw error;
  }
  return REFRESH_MS;
});
const selection = new Selection(pollNow);
const sidebar = new Sidebar(byId("list"), byId("filter"), selection);
const simulations = new Simulations();
const overview = new Overview((run) => simulations.play(run));
const curves = new Curves();
const suites = new Suites(selection);
const parts = [overview, simulations, suites, curves, new Details()];

async function refresh() {
  const { result, error } = await callApi("entries");
  if (!result) throw new OfflineError(error);
  const selected = selection.of(result.entries);
  byId("root").textContent =
    result.root + (result.is_cut_short ? " (too large to search whole)" : "");
  byId("empty").hidden = selected.length > 0;
  document.title = selected.length === 1 ? `${selected[0].name} · paceline` : "paceline";
  sidebar.update(result.entries, selected);
  const withSuiteRuns = [...selected, ...activeSuiteRuns(selected, result.entries)];
  await Promise.all(parts.map((part) => part.update(part === curves ? withSuiteRuns : selected)));
}

/** Return the running runs of the selected suites, whose curves are shown with the suite. */
function activeSuiteRuns(selected, entries) {
  const keys = selected
    .flatMap((each) => each.active ?? [])
    .filter((key) => !selection.keys.includes(key));
  const runs = entries.filter((each) => keys.includes(each.key)).slice(0, MAX_ACTIVE_RUNS);
  return runs.map((each, index) => ({ ...each, colour: paletteColour(selected.length + index) }));
}

byId("sections").append(...parts.map((part) => part.element));
byId("theme").append(icon("theme"));
byId("theme").onclick = toggleTheme;
byId("filter").oninput = pollNow;
