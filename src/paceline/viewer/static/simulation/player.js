// The player of one simulation: its canvas, its controls and the charts of its numbers.

import { poll } from "../api.js";
import { badge, h, icon, iconButton, rebuildIfChanged } from "../dom.js";
import { whole } from "../format.js";
import { Numbers } from "./numbers.js";
import { Playback } from "./playback.js";
import { Stage } from "./stage.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 10, 100];
const MAX_NAMES_NOT_DRAWN = 24;
const SKIPS_FRAMES = "The simulation is too fast to chart every frame. Pause it to see them all.";
const FRAME_MS = 33;
const IDLE_MS = 70;
const FINISHED_MS = 500;
let playerCount = 0;

export class Player {
  #stage = new Stage();
  #isClosed = false;
  #updatesWithoutFrame = 0;
  #state = h("span");
  #message = h(".message");
  #notDrawn = h("p.note.unshown", { hidden: true });
  #skips = h("p.note.skips", { hidden: true }, SKIPS_FRAMES);
  #numbers = new Numbers();
  #position = h("span.position");
  #scrubber = h("input.scrubber", { type: "range", ariaLabel: "Frame" });
  #episode = h("input", { type: "number", ariaLabel: "Episode" });
  #pollNow = poll(() => this.#update());

  /**
   * `query` is `{key}` for a recording. For a policy that the Play button started it is
   * `{key, play, tab}`, and the callbacks `onStop` and `onRestart` are given too.
   */
  constructor(title, query, waitingText, { onStop, onRestart } = {}) {
    const playback = new Playback(query);
    this.playback = playback;
    const userAction = (action) => (event) => {
      action(event);
      this.#showControls();
      this.#pollNow();
    };
    const toEpisode = (episode) =>
      playback.seek({ episode: Math.max(1, Math.round(episode) || 1) });
    Object.assign(this, { waitingText, onRestart });
    this.toggle = iconButton(
      "pause",
      "Pause",
      userAction(() => playback.toggle()),
    );
    this.live = h("button.small.live", { onclick: userAction(() => playback.goLive()) }, "Live");
    this.#scrubber.oninput = userAction(() =>
      playback.seek({ number: Number(this.#scrubber.value) }),
    );
    this.#episode.onchange = userAction(() => {
      toEpisode(this.#episode.value);
      this.element.focus();
    });
    this.episodes = h(
      ".episodes",
      null,
      iconButton(
        "previous",
        "Previous episode",
        userAction(() => toEpisode(playback.frame.episode - 1)),
      ),
      h("label", null, "Episode", this.#episode),
      iconButton(
        "next",
        "Next episode",
        userAction(() => toEpisode(playback.frame.episode + 1)),
      ),
    );
    const speed = h(
      "select",
      { ariaLabel: "Speed", onchange: userAction(() => playback.setSpeed(Number(speed.value))) },
      SPEEDS.map((each) => h("option", { value: each, selected: each === 1 }, `${each}×`)),
    );
    const keys = {
      " ": () => playback.toggle(),
      ArrowLeft: () => playback.step(-1),
      ArrowRight: () => playback.step(1),
    };
    const onkeydown = (event) => {
      const { key, target, altKey, metaKey } = event;
      const isForTarget = target === this.#episode || (key === " " && target.matches("button"));
      if (isForTarget || altKey || metaKey || !Object.hasOwn(keys, key)) return;
      event.preventDefault();
      userAction(keys[key])();
    };
    // A button that was clicked with the mouse gives up the focus, or space would press it again.
    const onclick = ({ detail: clicks, target }) => {
      const button = target.closest("button");
      if (clicks && (button || !target.isConnected)) this.element.focus({ preventScroll: true });
    };
    this.controls = h(
      ".controls",
      { hidden: true },
      this.#scrubber,
      iconButton("back", "Step back", userAction(keys.ArrowLeft)),
      this.toggle,
      iconButton("forward", "Step forward", userAction(keys.ArrowRight)),
      speed,
      this.#position,
      this.episodes,
      this.live,
    );
    this.#stage.element.append(this.#message);
    this.element = h(
      ".card.player",
      { tabIndex: 0, onkeydown, onclick },
      h(
        ".caption",
        null,
        h("h3", null, title),
        this.#state,
        iconButton("expand", "Full screen", () =>
          document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen(),
        ),
        onStop && iconButton("close", "Stop", onStop),
      ),
      this.#stage.element,
      this.#notDrawn,
      this.controls,
      this.#numbers.element,
      this.#skips,
    );
    this.#showMessage(waitingText);
    playerCount++;
  }

  close() {
    this.#isClosed = true;
    playerCount--;
  }

  /** Fetch and show the next frame. Returns the milliseconds until the next update. */
  async #update() {
    if (this.#isClosed) return null;
    const { playback } = this;
    const { isNew, error } = await playback.advance();
    const hasFrame = playback.frame.number !== undefined;
    this.#showMessage(error ?? (hasFrame ? "" : this.waitingText), error);
    if (isNew) this.#showFrame();
    this.#showControls();
    if (!error && (await playback.fillHistory())) this.#showFrame();
    this.#skips.hidden = !(
      playback.history.hasGaps &&
      playback.mode === "live" &&
      playback.scene.numbers.size
    );
    this.#updatesWithoutFrame = isNew ? 0 : this.#updatesWithoutFrame + 1;
    if (error || (hasFrame && !playback.isMoving)) return FINISHED_MS;
    const isIdle = playback.mode === "live" && this.#updatesWithoutFrame > 10;
    return Math.max(isIdle ? IDLE_MS : FRAME_MS, 12 * playerCount);
  }

  #showMessage(text, isProblem) {
    this.#message.hidden = !text;
    if (text) this.#stage.element.hidden = false; // The message lies on the stage.
    const again = () => h("button.small", { onclick: this.onRestart }, "Play again");
    rebuildIfChanged(this.#message, text, () => [
      h(isProblem ? "p.problem" : "p.note", null, text),
      isProblem && this.onRestart && again(),
    ]);
  }

  #showFrame() {
    const { layer, scene, history, frame } = this.playback;
    const ofThisEpisode = history.frames.filter((each) => each.episode === frame.episode);
    this.#stage.show(layer, scene, ofThisEpisode, frame.take);
    const isDrawn = [layer, scene].some(
      (each) => each.things.length || each.shapes.length || each.images.length || each.words.size,
    );
    this.hasDrawn ||= isDrawn;
    this.#stage.element.hidden = !this.hasDrawn && scene.numbers.size > 0;
    const uncharted = this.#numbers.show(history.frames);
    const names = [
      ...new Set([...layer.unshown, ...scene.unshown, ...uncharted, ...this.#stage.unshown]),
    ];
    const more = names.splice(MAX_NAMES_NOT_DRAWN).length;
    this.#notDrawn.hidden = !names.length;
    this.#notDrawn.textContent = `Not drawn: ${names.join(", ")}${more ? `, and ${whole(more)} more` : ""}`;
  }

  #showControls() {
    const { frame, mode, isMoving, position } = this.playback;
    this.controls.hidden = frame.number === undefined;
    if (this.controls.hidden) return;
    Object.assign(this.#scrubber, { min: frame.first, max: frame.end - 1, value: position });
    const share = (position - frame.first) / (frame.end - 1 - frame.first);
    this.#scrubber.style.setProperty("--share", `${100 * (Number.isFinite(share) ? share : 1)}%`);
    const gone = frame.number < frame.first ? ", since deleted" : "";
    this.#position.textContent = `${whole(frame.number)} / ${whole(frame.end - 1)}${gone}`;
    this.episodes.hidden = frame.episodes[1] < 2;
    this.episodes.lastChild.disabled = frame.episode >= frame.episodes[1];
    if (document.activeElement !== this.#episode) {
      Object.assign(this.#episode, {
        min: frame.episodes[0],
        max: frame.episodes[1],
        value: frame.episode,
      });
    }
    rebuildIfChanged(this.toggle, isMoving, () => icon(isMoving ? "pause" : "play"));
    this.toggle.title = this.toggle.ariaLabel = isMoving
      ? "Pause"
      : frame.writer === "running"
        ? "Resume"
        : "Replay";
    this.live.hidden = frame.writer !== "running";
    this.live.ariaPressed = mode === "live";
    rebuildIfChanged(
      this.#state,
      frame.writer,
      () => !this.playback.query.play && badge(frame.writer),
    );
  }
}
