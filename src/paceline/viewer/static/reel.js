// Which frame of a recording to fetch next, and what is remembered of those before it.

import { ask } from "./api.js";
import { sceneOf, withPictures } from "./scene.js";

const REMEMBERED = 240;

export class Reel {
  /** "live" takes the newest frame, "playing" goes by the clock, and "paused" stays. */
  mode = "live";
  speed = 1;
  frame = {}; // The server's last answer, without the state.
  layer = sceneOf({});
  scene = sceneOf({});
  history = [];
  layerId = null;
  #wanted = null;
  #clock = { number: 0, time: 0 };
  #isAdrift = true; // Whether `history` does not lead up to the next frame.

  constructor(query) {
    this.query = query;
  }

  get isAtEnd() {
    return this.frame.number >= this.frame.end - 1;
  }

  get isMoving() {
    return this.mode === "playing" || (this.mode === "live" && this.frame.writer === "running");
  }

  /** The frame that is shown, or that will be once a seek is answered. */
  get position() {
    return this.#wanted?.number ?? this.frame.number ?? 0;
  }

  /** wanted: `{number}` or `{episode}`. */
  seek(wanted, mode = this.mode === "live" ? "paused" : this.mode) {
    [this.#wanted, this.mode] = [wanted, mode];
  }

  step(count) {
    this.seek({ number: Math.max(0, this.position + count) }, "paused");
  }

  toggle() {
    if (this.isMoving) this.mode = "paused";
    else this.seek({ number: this.isAtEnd ? this.frame.first : this.position }, "playing");
  }

  goLive() {
    [this.#wanted, this.mode, this.#isAdrift] = [null, "live", true];
  }

  setSpeed(speed) {
    this.speed = speed;
    this.#clock = { number: this.position, time: performance.now() };
  }

  #next() {
    if (this.mode !== "playing") return this.mode === "live" ? {} : { hold: 1 };
    const seconds = (performance.now() - this.#clock.time) / 1000;
    return { number: this.#clock.number + Math.floor(seconds * this.frame.fps * this.speed) };
  }

  /** Resolves to `{isNew}`, `{error}` or `{missing}`. */
  async advance() {
    const [wanted, mode] = [this.#wanted, this.mode];
    const query = { ...this.query, ...(wanted ?? this.#next()), known: this.frame.id };
    const answer = await ask("frame", query);
    if (!answer.result) return answer;
    if (answer.result.end === 0) return { missing: true };
    const { state, ...news } = answer.result;
    const frame = { ...this.frame, ...news };
    const isNew = state !== undefined;
    const shown = isNew && (await this.#load(frame, state, wanted));
    if (!wanted && (this.#wanted || mode !== this.mode)) return {}; // The user acted meanwhile.
    if (shown) Object.assign(this, shown);
    if (isNew && mode === this.mode) this.#isAdrift = false;
    this.frame = frame;
    if (wanted) this.#clock = { number: frame.number, time: performance.now() };
    if (wanted === this.#wanted) this.#wanted = null;
    if (this.mode === "playing" && !this.#wanted && this.isAtEnd) this.mode = "live";
    return { isNew };
  }

  async #load(frame, state, wanted) {
    const query = { ...this.query, number: frame.number };
    let [layer, layerId, history] = [this.layer, this.layerId, this.history];
    if (frame.static !== layerId) {
      const { result } = await ask("static", query);
      if (result) [layer, layerId] = [await withPictures(sceneOf(result.state)), result.static];
    }
    const isJump = wanted
      ? frame.number !== this.frame.number + 1
      : frame.number < this.frame.number;
    if (isJump || this.#isAdrift || frame.take !== this.frame.take) {
      const isOvertaken = wanted !== this.#wanted; // While scrubbing, only the last stop needs it.
      const { result = [] } = isOvertaken ? {} : await ask("history", query);
      history = result.map((each) => remembered(each, sceneOf(each.state)));
    }
    const scene = await withPictures(sceneOf(state));
    history = [...history.slice(1 - REMEMBERED), remembered(frame, scene)];
    return { layer, layerId, scene, history };
  }
}

function remembered({ number, episode }, { things, numbers }) {
  return {
    number,
    episode,
    numbers,
    things: new Map(things.map(({ key, x, y }) => [key, { x, y }])),
  };
}
