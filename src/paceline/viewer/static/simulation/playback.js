// Decide which frame of a recording to fetch next, and keep a history of the frames before it.

import { callApi } from "../api.js";
import { sceneOf, withDecodedImages } from "./scene.js";

const HISTORY_FRAMES = 240;

export class Playback {
  /** "live" shows the newest frame, "playing" replays by the clock, and "paused" stays put. */
  mode = "live";
  speed = 1;
  frame = {}; // This is the server's last response, without the state.
  layer = sceneOf({});
  scene = sceneOf({});
  history = [];
  layerId = null;
  #seekTarget = null;
  #clock = { number: 0, time: 0 };
  #needsHistory = true; // This is true when `history` does not lead up to the next frame.

  constructor(query) {
    this.query = query;
  }

  get isAtEnd() {
    return this.frame.number >= this.frame.end - 1;
  }

  get isMoving() {
    return this.mode === "playing" || (this.mode === "live" && this.frame.writer === "running");
  }

  /** The frame that is shown, or that will be once the server has answered a seek. */
  get position() {
    return this.#seekTarget?.number ?? this.frame.number ?? 0;
  }

  /** Go to `target`, which is `{number}` or `{episode}`. */
  seek(target, mode = this.mode === "live" ? "paused" : this.mode) {
    this.#seekTarget = target;
    this.mode = mode;
  }

  step(count) {
    this.seek({ number: Math.max(0, this.position + count) }, "paused");
  }

  toggle() {
    if (this.isMoving) this.mode = "paused";
    else this.seek({ number: this.isAtEnd ? this.frame.first : this.position }, "playing");
  }

  goLive() {
    this.#seekTarget = null;
    this.mode = "live";
    this.#needsHistory = true;
  }

  setSpeed(speed) {
    this.speed = speed;
    this.#clock = { number: this.position, time: performance.now() };
  }

  #nextQuery() {
    if (this.mode !== "playing") return this.mode === "live" ? {} : { hold: 1 };
    const seconds = (performance.now() - this.#clock.time) / 1000;
    return { number: this.#clock.number + Math.floor(seconds * this.frame.fps * this.speed) };
  }

  /** Fetch the next frame. Resolves to `{isNew}`, `{error}` or `{missing}`. */
  async advance() {
    const target = this.#seekTarget;
    const mode = this.mode;
    const query = { ...this.query, ...(target ?? this.#nextQuery()), known: this.frame.id };
    const answer = await callApi("frame", query);
    if (!answer.result) return answer;
    if (answer.result.end === 0) return { missing: true };
    const { state, ...frameInfo } = answer.result;
    const frame = { ...this.frame, ...frameInfo };
    const isNew = state !== undefined;
    const shown = isNew && (await this.#load(frame, state, target));
    if (!target && (this.#seekTarget || mode !== this.mode)) return {}; // The user acted meanwhile.
    if (shown) Object.assign(this, shown);
    if (isNew && mode === this.mode) this.#needsHistory = false;
    this.frame = frame;
    if (target) this.#clock = { number: frame.number, time: performance.now() };
    if (target === this.#seekTarget) this.#seekTarget = null;
    if (this.mode === "playing" && !this.#seekTarget && this.isAtEnd) this.mode = "live";
    return { isNew };
  }

  /** Build a frame's scene, and fetch its static layer and its history if they have changed. */
  async #load(frame, state, target) {
    const query = { ...this.query, number: frame.number };
    let layer = this.layer;
    let layerId = this.layerId;
    let history = this.history;
    if (frame.static !== layerId) {
      const { result } = await callApi("static", query);
      if (result)
        [layer, layerId] = [await withDecodedImages(sceneOf(result.state)), result.static];
    }
    const isJump = target
      ? frame.number !== this.frame.number + 1
      : frame.number < this.frame.number;
    if (isJump || this.#needsHistory || frame.take !== this.frame.take) {
      // While the user drags the slider, only the last position needs its history.
      const hasNewerSeek = target !== this.#seekTarget;
      const { result = [] } = hasNewerSeek ? {} : await callApi("history", query);
      history = result.map((each) => historyEntry(each, sceneOf(each.state)));
    }
    const scene = await withDecodedImages(sceneOf(state));
    history = [...history.slice(1 - HISTORY_FRAMES), historyEntry(frame, scene)];
    return { layer, layerId, scene, history };
  }
}

function historyEntry({ number, episode }, { things, numbers }) {
  return {
    number,
    episode,
    numbers,
    things: new Map(things.map(({ key, x, y }) => [key, { x, y }])),
  };
}
