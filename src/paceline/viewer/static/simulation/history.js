// The frames that lead up to the one that is shown, for its charts and trails.

import { callApi } from "../api.js";
import { sceneOf } from "./scene.js";

const HISTORY_FRAMES = 240;

export class History {
  /** Each is `{number, episode, numbers, things}`. They are in order, and end at the shown frame. */
  frames = [];
  /** This is the first frame number that may be missing, or null if none is. */
  #missingFrom = null;

  constructor(query) {
    this.query = query;
  }

  /** Whether some frames between the first and the last are missing. */
  get hasGaps() {
    return this.frames.at(-1)?.number - this.frames[0]?.number >= this.frames.length;
  }

  clear() {
    this.frames = [];
    this.#missingFrom = null;
  }

  /** Add the frame that is now shown. After a jump, the frames from before it are dropped. */
  add(frame, scene, isJump) {
    const last = this.frames.at(-1);
    const leadsUpToIt = last && last.number < frame.number;
    if (!leadsUpToIt || (isJump && frame.number - last.number > HISTORY_FRAMES)) {
      this.frames = [];
      this.#missingFrom = 0;
    } else if (last.number + 1 < frame.number) {
      this.#missingFrom ??= last.number + 1;
    }
    this.frames = [...this.frames.slice(1 - HISTORY_FRAMES), entryOf(frame, scene)];
  }

  /**
   * Fetch the frames that were skipped, and resolve to true if that added any.
   *
   * While `isLive`, only those since the last frame shown are fetched, and only if they are few and
   * small. Any gaps that this leaves are filled once the picture stands still.
   */
  async fill(isLive) {
    if (this.#missingFrom === null) return false;
    const { number } = this.frames.at(-1);
    const isPartial = isLive && this.frames.length > 1;
    const first = isPartial ? this.frames.at(-2).number + 1 : this.#missingFrom;
    if (isPartial && (first === number || number - first > HISTORY_FRAMES)) return false;
    const live = isPartial ? 1 : undefined;
    const { result } = await callApi("history", { ...this.query, number, first, live });
    if (!result || (isPartial && !result.length)) return false;
    const reachesBack = result[0]?.number === first;
    const earlier = reachesBack ? this.frames.filter((each) => each.number < first) : [];
    const fetched = result.map((each) => entryOf(each, sceneOf(each.state)));
    this.frames = [...earlier, ...fetched, this.frames.at(-1)].slice(-HISTORY_FRAMES);
    if (first === this.#missingFrom) this.#missingFrom = null;
    return true;
  }
}

function entryOf({ number, episode }, { things, numbers }) {
  return {
    number,
    episode,
    numbers,
    things: new Map(things.map(({ key, x, y }) => [key, { x, y }])),
  };
}
