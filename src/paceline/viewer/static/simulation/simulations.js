// The section that holds a player for each selected recording, and for each policy being played.

import { callApi } from "../api.js";
import { updateChildren, h, section } from "../dom.js";
import { Player } from "./player.js";

export class Simulations {
  #players = new Map();
  #playing = new Map();
  #entries = [];
  #grid = h(".players");
  #error = h("p.problem", { hidden: true });

  constructor() {
    const { element, body } = section("Simulations");
    body.append(this.#error, this.#grid);
    this.element = element;
  }

  async play({ key }) {
    const { error } = await callApi("play", { key }, "POST");
    Object.assign(this.#error, { hidden: !error, textContent: error ?? "" });
    // The time is part of the player's id, so pressing Play again makes a new player.
    if (!error) this.#playing.set(key, performance.now());
    this.update(this.#entries);
  }

  async #stop(key) {
    this.#playing.delete(key);
    this.update(this.#entries);
    await callApi("stop", { key }, "POST");
  }

  update(entries) {
    const keys = (each) => JSON.stringify(each.map(({ key }) => key));
    this.#error.hidden ||= keys(entries) !== keys(this.#entries);
    this.#entries = entries;
    for (const key of this.#playing.keys()) {
      // The server stops playing a policy by itself, once no page is showing it.
      if (!entries.some((each) => each.key === key)) this.#playing.delete(key);
    }
    const players = new Map();
    const keep = (id, ...parts) => players.set(id, this.#players.get(id) ?? new Player(...parts));
    for (const { key, name, kinds } of entries) {
      if (this.#playing.has(key)) {
        const waiting = "Starting a copy of the environment…";
        keep(
          `${this.#playing.get(key)} ${key}`,
          `${name}: the newest policy`,
          { key, play: 1 },
          waiting,
          { onStop: () => this.#stop(key), onRestart: () => this.play({ key }) },
        );
      }
      if (kinds.includes("recording"))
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
