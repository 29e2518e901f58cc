// The section that holds a player for each selected recording, and for each policy being played.

import { OfflineError, callApi } from "../api.js";
import { updateChildren, h, section } from "../dom.js";
import { Player } from "./player.js";

const MAX_RECORDINGS = 24;
// Tabs share the server's players. It stops one when the last tab that showed it has left.
const tab = String(Math.random());

export class Simulations {
  #players = new Map();
  #playing = new Map();
  #entries = [];
  #grid = h(".players");
  #error = h("p.problem", { hidden: true });
  #leftOut = h(
    "p.notice",
    { hidden: true },
    `Only the first ${MAX_RECORDINGS} recordings are shown.`,
  );

  constructor() {
    const { element, body } = section("Simulations");
    body.append(this.#error, this.#leftOut, this.#grid);
    this.element = element;
    addEventListener("pagehide", () => this.#playing.forEach((_, key) => this.#release(key)));
  }

  async play({ key }) {
    const { error } = await callApi("play", { key, tab }, "POST");
    Object.assign(this.#error, { hidden: !error, textContent: error ?? "" });
    // The time is part of the player's id, so pressing Play again makes a new player.
    if (!error) this.#playing.set(key, performance.now());
    this.update(this.#entries);
  }

  #stop(key) {
    this.#release(key);
    this.update(this.#entries);
  }

  #release(key) {
    this.#playing.delete(key);
    callApi("stop", { key, tab }, "POST").catch((error) => {
      // If the request is lost, the server stops the player by itself a little later.
      if (!(error instanceof OfflineError)) throw error;
    });
  }

  update(entries) {
    const keys = (each) => JSON.stringify(each.map(({ key }) => key));
    this.#error.hidden ||= keys(entries) !== keys(this.#entries);
    this.#entries = entries;
    for (const key of this.#playing.keys())
      if (!entries.some((each) => each.key === key)) this.#release(key);
    const recordings = entries.filter((each) => each.kinds.includes("recording"));
    this.#leftOut.hidden = !recordings.splice(MAX_RECORDINGS).length;
    const players = new Map();
    const keep = (id, ...parts) => players.set(id, this.#players.get(id) ?? new Player(...parts));
    for (const entry of entries) {
      const { key, name } = entry;
      if (this.#playing.has(key)) {
        const waiting =
          "Starting a copy of the environment. While training uses every core, that takes a while.";
        keep(
          `${this.#playing.get(key)} ${key}`,
          `${name}: the newest policy`,
          { key, play: 1, tab },
          waiting,
          { onStop: () => this.#stop(key), onRestart: () => this.play({ key }) },
        );
      }
      if (recordings.includes(entry))
        keep(`frames ${key}`, name, { key }, "No frame has been sent yet.");
    }
    for (const [id, player] of this.#players) if (!players.has(id)) player.close();
    this.#players = players;
    this.element.hidden = !players.size && this.#error.hidden;
    updateChildren(
      this.#grid,
      [...players.values()].map((each) => each.element),
    );
  }
}
