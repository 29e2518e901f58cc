// Decide which runs make up each line of the charts, and give each line and each entry a colour.

import { readAddress } from "../address.js";
import { paletteColour } from "../theme.js";

const isRun = (entry) => entry.kinds.includes("run");

export class Lines {
  /** A line or an entry keeps its place in the palette for as long as it is shown. */
  #colourIndices = new Map();

  /**
   * Return `{entries, lines}`: the selected entries, each with its `colour`, and the lines.
   *
   * A line is `{id, name, colour, env, runs, total, isOfSuite}`. Its runs are the seeds of a suite's
   * variant, or selected runs that differ only in their seeds, or one run. `total` also counts a
   * variant's seeds that have not started.
   */
  assign(selected, allEntries) {
    const byKey = new Map(allEntries.map((entry) => [entry.key, entry]));
    const suites = selected.filter((each) => each.groups);
    const ofSuites = suites.flatMap((suite) => suiteLines(suite, byKey, suites.length > 1));
    const ofRuns = runLines(selected.filter(isRun));
    const idOf = (entry) => ofRuns.find((line) => line.runs.includes(entry))?.id ?? entry.key;
    const isDrawn = (entry) => !entry.groups;
    const ids = new Set([
      ...ofSuites.map((line) => line.id),
      ...selected.filter(isDrawn).map(idOf),
    ]);
    for (const id of this.#colourIndices.keys()) if (!ids.has(id)) this.#colourIndices.delete(id);
    const lines = [...ofSuites, ...ofRuns].map((line) => ({
      ...line,
      colour: this.#colour(line.id),
    }));
    const entries = selected.map((entry) => ({
      ...entry,
      colour: isDrawn(entry) ? this.#colour(idOf(entry)) : "var(--muted)",
    }));
    return { entries, lines };
  }

  #colour(id) {
    if (!this.#colourIndices.has(id)) {
      const used = new Set(this.#colourIndices.values());
      let index = 0;
      while (used.has(index)) index++;
      this.#colourIndices.set(id, index);
    }
    return paletteColour(this.#colourIndices.get(id));
  }
}

export const averagesSeeds = () => readAddress().get("seeds") !== "each";

/** A variant has the same id, and so the same colour, in every environment. */
function suiteLines(suite, byKey, isOneOfSeveral) {
  return suite.groups.map(({ env, variant, keys }) => ({
    id: JSON.stringify([suite.key, variant]),
    name: [(isOneOfSeveral || !variant) && suite.name, variant].filter(Boolean).join(" "),
    env,
    runs: keys.map((key) => byKey.get(key)).filter((each) => each && isRun(each)),
    total: keys.length,
    isOfSuite: true,
  }));
}

function runLines(runs) {
  const groups = averagesSeeds() ? groupsOfSeeds(runs) : runs.map((run) => [run]);
  return groups.map((members) => ({
    id: members[0].key,
    name: members.length > 1 ? sharedName(members) : members[0].name,
    env: members[0].env,
    runs: members,
    total: members.length,
  }));
}

/**
 * Group the runs that differ only in their seeds. If a seed is there twice, something else differs,
 * such as the environment's code. Then only the runs within each folder can belong together.
 */
export function groupsOfSeeds(runs) {
  const groupBy = (members, keyOf) => [...Map.groupBy(members, keyOf).values()];
  const hasRepeats = (members) => new Set(members.map((each) => each.seed)).size < members.length;
  const folderOf = ({ key }) => key.slice(0, key.lastIndexOf("/") + 1);
  return groupBy(runs, (run) => run.experiment ?? run)
    .flatMap((members) => (hasRepeats(members) ? groupBy(members, folderOf) : [members]))
    .flatMap((members) => (hasRepeats(members) ? members.map((run) => [run]) : [members]));
}

/** Name several runs by what their names begin and end with, as in "sac/seed-*". */
function sharedName(runs) {
  const words = runs.map(({ name }) => name.split(/([^\p{L}]|\p{L}+)/u).filter(Boolean));
  const shortest = Math.min(...words.map((each) => each.length));
  const isShared = (index) => words.every((each) => each.at(index) === words[0].at(index));
  let start = 0;
  while (start < shortest && isShared(start)) start++;
  let end = 0;
  while (start + end < shortest && isShared(-end - 1)) end++;
  const suffix = words[0].slice(words[0].length - end);
  const pattern = [...words[0].slice(0, start), "*", ...suffix].join("");
  return `${pattern} (${runs[0].algo})`;
}
