// The page: ask what there is, and hand the selected entries to each part.

import { Offline, ask, repeat } from "./api.js";
import { Curves } from "./curves.js";
import { Details } from "./details.js";
import { icon } from "./dom.js";
import { Overview } from "./overview.js";
import { Selection } from "./selection.js";
import { Sidebar } from "./sidebar.js";
import { Simulations } from "./simulations.js";
import { toggleTheme } from "./theme.js";

const REFRESH_MS = 1000;
const byId = (id) => document.getElementById(id);

const hurry = repeat(async () => {
  try {
    await refresh();
    byId("offline").hidden = true;
  } catch (error) {
    if (error instanceof Offline)
      Object.assign(byId("offline"), { hidden: false, textContent: error.message });
    throw error;
  }
  return REFRESH_MS;
});
const selection = new Selection(hurry);
const sidebar = new Sidebar(byId("list"), byId("filter"), selection);
const simulations = new Simulations();
const parts = [
  new Overview((run) => simulations.play(run)),
  simulations,
  new Curves(),
  new Details(),
];

async function refresh() {
  const { result, error } = await ask("entries");
  if (!result) throw new Offline(error);
  const selected = selection.of(result.entries);
  byId("root").textContent =
    result.root + (result.is_cut_short ? " (too large to search whole)" : "");
  byId("empty").hidden = result.entries.length > 0;
  document.title = selected.length === 1 ? `${selected[0].name} · paceline` : "paceline";
  sidebar.update(result.entries, selected);
  await Promise.all(parts.map((part) => part.update(selected)));
}

byId("sections").append(...parts.map((part) => part.element));
byId("theme").append(icon("theme"));
byId("theme").onclick = toggleTheme;
byId("filter").oninput = hurry;
