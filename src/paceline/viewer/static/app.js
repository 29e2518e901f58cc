// The page's entry point. It polls the list of entries, and hands the selected ones to each part.

import { readAddress } from "./address.js";
import { OfflineError, callApi, poll } from "./api.js";
import { Details } from "./details.js";
import { icon } from "./dom.js";
import { whole } from "./format.js";
import { Curves } from "./learning/curves.js";
import { Lines } from "./learning/lines.js";
import { Overview } from "./overview.js";
import { MAX_SHOWN, Selection } from "./selection.js";
import { Sidebar } from "./sidebar.js";
import { Simulations } from "./simulation/simulations.js";
import { Suites } from "./suites.js";
import { toggleTheme } from "./theme.js";

const REFRESH_MS = 1000;
const READING_MS = 100;
const byId = (id) => document.getElementById(id);

const pollNow = poll(async () => {
  try {
    const isReading = await refresh();
    byId("offline").hidden = true;
    return isReading ? READING_MS : REFRESH_MS;
  } catch (error) {
    if (error instanceof OfflineError)
      Object.assign(byId("offline"), { hidden: false, textContent: error.message });
    throw error;
  }
});
const selection = new Selection();
const lines = new Lines();
const sidebar = new Sidebar(byId("list"), byId("filter"), selection);
const simulations = new Simulations();
const overview = new Overview((run) => simulations.play(run));
const parts = [overview, simulations, new Curves(selection), new Suites(selection), new Details()];

/** Update the whole page. Resolves to true if the server has yet to read some of the entries. */
async function refresh() {
  const chosen = readAddress().getAll("show");
  const shownKeys = (chosen.length ? chosen : selection.keys).slice(0, MAX_SHOWN);
  const { result, error } = await callApi("entries", { shown: shownKeys.join("\0") });
  if (!result) throw new OfflineError(error);
  const shown = lines.assign(selection.of(result.entries), result.entries);
  const selected = shown.entries;
  const unread = result.entries.filter((each) => each.state === "unread").length;
  byId("root").textContent = [
    result.root,
    result.is_cut_short ? " (too large to search whole)" : "",
    unread ? `: reading ${whole(unread)} more…` : "",
  ].join("");
  byId("empty").hidden = selected.length > 0;
  document.title = selected.length === 1 ? `${selected[0].name} · paceline` : "paceline";
  sidebar.update(result.entries, selected);
  const context = { lines: shown.lines, leftOut: selection.leftOut };
  await Promise.all(parts.map((part) => part.update(selected, context)));
  return unread > 0;
}

byId("sections").append(...parts.map((part) => part.element));
byId("theme").append(icon("theme"));
byId("theme").onclick = toggleTheme;
byId("filter").oninput = pollNow;
addEventListener("hashchange", pollNow);
