// Decide which frame of a recording to fetch next, and fetch it.

import { callApi } from "../api.js";
import { History } from "./history.js";
import { sceneOf, withDecodedImages } from "./scene.js";

export class Playback {
  /** "live" shows the newest frame, "playing" replays by the clock, and "paused" stays put. */
  mode = "live";
  speed = 1;
  frame = {}; // This is the server's last response, without the state.
  layer = sceneOf({});
  scene = sceneOf({});
  layerId = null;
  #lastMode = "live"; // This is the mode in which the shown frame was fetched.
  #seekTarget = null;
  #clock = { number: 0, time: 0 };

  constructor(query) {
    this.query = query;
    this.history = new History(query);
  }

  get isAtEnd() {
    return this.position >= this.frame.end - 1;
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
    else if (this.isAtEnd && this.frame.writer === "running") this.goLive();
    else this.seek({ number: this.isAtEnd ? this.frame.first : this.position }, "playing");
  }

  goLive() {
    this.#seekTarget = null;
    this.mode = "live";
  }

  setSpeed(speed) {
    this.speed = speed;
    this.#clock = { number: this.position, time: performance.now() };
  }

  #nextQuery() {
    if (this.mode === "live") return {};
    if (this.mode === "paused") return { hold: 1, number: this.frame.number };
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
    if (answer.result.end === 0) return this.#clear();
    const { state, ...frameInfo } = answer.result;
    const frame = { ...this.frame, ...frameInfo };
    const isNew = state !== undefined;
    const shown = isNew && (await this.#load(frame, state));
    if (!target && (this.#seekTarget || mode !== this.mode)) return {}; // The user acted meanwhile.
    if (shown) {
      Object.assign(this, shown);
      if (frame.take !== this.frame.take) this.history.clear();
      this.history.add(frame, shown.scene, mode !== "live" || this.#lastMode !== "live");
      this.#lastMode = mode;
    }
    this.frame = frame;
    if (target) this.#clock = { number: frame.number, time: performance.now() };
    if (target === this.#seekTarget) this.#seekTarget = null;
    if (this.mode === "playing" && !this.#seekTarget && this.isAtEnd) this.mode = "live";
    return { isNew };
  }

  /** Fetch the frames before this one that were skipped. Resolves to true if there were any. */
  async fillHistory() {
    // While the user drags the slider, only the last position needs its history.
    if (this.#seekTarget) return false;
    return this.history.fill(this.mode === "live" && this.isMoving);
  }

  /** The recording has no frames, so any that is shown belongs to one that was deleted. */
  #clear() {
    const isNew = this.frame.number !== undefined;
    Object.assign(this, { frame: {}, layer: sceneOf({}), scene: sceneOf({}), layerId: null });
    this.history.clear();
    this.goLive();
    return { isNew };
  }

  /** Build a frame's scene, and fetch its static layer if that has changed. */
  async #load(frame, state) {
    let { layer, layerId } = this;
    if (frame.static !== layerId) {
      const { result, error } = await callApi("static", { ...this.query, number: frame.number });
      if (result) {
        layer = await withDecodedImages(sceneOf(result.state, true));
        layerId = result.static;
      } else if (error) {
        layer = sceneOf({}, true);
        layer.unshown.add(`the static layer (${error})`);
        layerId = frame.static;
      }
    }
    return { layer, layerId, scene: await withDecodedImages(sceneOf(state)) };
  }
}
