// The sidebar, which lists the entries grouped by folder.

import { updateChildren, h, rebuildIfChanged } from "./dom.js";
import { compact, number, whole } from "./format.js";

const MAX_ROWS = 500;
const collator = new Intl.Collator("en", { numeric: true });

export class Sidebar {
  #nodes = new Map();

  constructor(list, filter, selection) {
    Object.assign(this, { list, filter, selection });
  }

  update(entries, selected) {
    const words = this.filter.value.toLowerCase().split(/\s+/);
    const text = ({ name, env, algo, state }) => [name, env, algo, state].join(" ").toLowerCase();
    const folder = (entry) => entry.name.slice(0, Math.max(0, entry.name.lastIndexOf("/")));
    const matching = entries
      .filter((entry) => words.every((word) => text(entry).includes(word)))
      .sort((a, b) => collator.compare(folder(a), folder(b)) || collator.compare(a.name, b.name));
    const colours = new Map(selected.map((each) => [each.key, each.colour]));
    const nodes = new Map();
    const place = (id, data, build) => {
      nodes.set(id, this.#nodes.get(id) ?? h("div"));
      rebuildIfChanged(nodes.get(id), data, build);
    };
    const byFolder = Map.groupBy(matching, folder);
    for (const [name, members] of Map.groupBy(matching.slice(0, MAX_ROWS), folder)) {
      const keys = byFolder.get(name).map((each) => each.key);
      if (name) place(`folder ${name}`, keys, () => this.#heading(name, keys));
      for (const entry of members) {
        const colour = colours.get(entry.key);
        place(`entry ${entry.key}`, [entry.state, colour], () => this.#row(entry, colour));
        nodes.get(`entry ${entry.key}`).querySelector(".about").textContent = about(entry);
      }
    }
    const more = matching.length - MAX_ROWS;
    if (more > 0)
      place("more", more, () => h("p.note", null, `${whole(more)} more: use the filter.`));
    this.#nodes = nodes;
    updateChildren(this.list, [...nodes.values()]);
  }

  #heading(name, keys) {
    const onclick = () => this.selection.choose(keys);
    return h("button.folder", { title: `Show all in ${name}`, onclick }, name);
  }

  #row(entry, colour) {
    const { selection } = this;
    const box = h("input", {
      type: "checkbox",
      checked: Boolean(colour),
      title: "Show beside the others",
      ariaLabel: `Show ${entry.name}`,
      style: { "--colour": colour ?? "transparent" },
      onclick: (event) => {
        event.preventDefault();
        selection.toggle(entry.key);
      },
    });
    const onclick = (event) =>
      event.ctrlKey || event.metaKey || event.shiftKey
        ? selection.toggle(entry.key)
        : selection.choose([entry.key]);
    const name = h("span.name", null, entry.name.slice(entry.name.lastIndexOf("/") + 1));
    const state = h(`span.state.${entry.state}`, null, entry.state);
    const label = h("button", { title: entry.name, onclick }, name, state, h("span.about"));
    return h(colour ? ".row.selected" : ".row", null, box, label);
  }
}

function about({ kinds, env, algo, steps = 0, mean_return: score, frames, runs }) {
  if (algo) {
    const figures = [`${compact(steps)} steps`, score !== undefined && `return ${number(score)}`];
    return `${figures.filter(Boolean).join(" · ")}\n${env} · ${algo}`;
  }
  if (runs) return `suite · ${runs[0]} of ${runs[1]} finished`;
  return frames === undefined ? kinds[0] : `${whole(frames)} ${frames === 1 ? "frame" : "frames"}`;
}
