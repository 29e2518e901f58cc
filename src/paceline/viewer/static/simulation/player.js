// The player of one simulation: its canvas, its controls and the charts of its numbers.

import { poll } from "../api.js";
import { Chart } from "../chart.js";
import { updateChildren, badge, h, icon, iconButton, rebuildIfChanged } from "../dom.js";
import { roundTickStep, whole } from "../format.js";
import { Playback } from "./playback.js";
import { Stage } from "./stage.js";
import { paletteColour } from "../theme.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 10, 100];
const FRAME_AXIS = { format: whole, step: (size) => Math.max(1, roundTickStep(size)) };
const FRAME_MS = 33;
const IDLE_MS = 70;
const FINISHED_MS = 500;
let playerCount = 0;

export class Player {
  #stage = new Stage();
  #charts = new Map();
  #isClosed = false;
  #updatesWithoutFrame = 0;
  #state = h("span");
  #message = h(".message");
  #notDrawn = h("p.note.unshown", { hidden: true });
  #numbers = h(".numbers");
  #position = h("span.position");
  #scrubber = h("input.scrubber", { type: "range", ariaLabel: "Frame" });
  #episode = h("input", { type: "number", ariaLabel: "Episode" });
  #pollNow = poll(() => this.#update());

  /**
   * `query` is `{key}` for a recording. For a policy that the Play button started it is
   * `{key, play}`, and the callbacks `onStop` and `onRestart` are given too.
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
      if (event.target !== this.element || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      userAction(keys[event.key])();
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
      { tabIndex: 0, onkeydown },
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
      this.#numbers,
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
    if (hasFrame) this.#showControls();
    this.#updatesWithoutFrame = isNew ? 0 : this.#updatesWithoutFrame + 1;
    if (error || (hasFrame && !playback.isMoving)) return FINISHED_MS;
    const isIdle = playback.mode === "live" && this.#updatesWithoutFrame > 10;
    return Math.max(isIdle ? IDLE_MS : FRAME_MS, 12 * playerCount);
  }

  #showMessage(text, isProblem) {
    this.#message.hidden = !text;
    const again = () => h("button.small", { onclick: this.onRestart }, "Play again");
    rebuildIfChanged(this.#message, text, () => [
      h(isProblem ? "p.problem" : "p.note", null, text),
      isProblem && this.onRestart && again(),
    ]);
  }

  #showFrame() {
    const { layer, scene, history, frame } = this.playback;
    this.#stage.show(
      layer,
      scene,
      history.filter((each) => each.episode === frame.episode),
    );
    const isDrawn = [layer, scene].some(
      (each) => each.things.length || each.shapes.length || each.images.length || each.words.size,
    );
    this.hasDrawn ||= isDrawn;
    this.#stage.element.hidden = !this.hasDrawn && scene.numbers.size > 0;
    const unshown = [...layer.unshown, ...scene.unshown];
    this.#notDrawn.hidden = !unshown.length;
    this.#notDrawn.textContent = `Not drawn: ${unshown.slice(0, 8).join(", ")}`;
    this.#showNumbers(history);
  }

  #showNumbers(history) {
    const charts = new Map();
    const names = new Set([...history.flatMap((each) => [...each.numbers.keys()])]);
    for (const name of [...names].slice(0, 16)) {
      const known = history.filter((each) => Number.isFinite(each.numbers.get(name)));
      if (!known.length) continue;
      const xs = known.map((each) => each.number);
      const ys = known.map((each) => each.numbers.get(name));
      charts.set(name, this.#charts.get(name) ?? new Chart(name));
      charts.get(name).show([{ colour: paletteColour(0), xs, ys }], FRAME_AXIS);
    }
    this.#charts = charts;
    updateChildren(
      this.#numbers,
      [...charts.values()].map((each) => each.element),
    );
  }

  #showControls() {
    const { frame, mode, isMoving, position } = this.playback;
    this.controls.hidden = false;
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
    this.toggle.title = this.toggle.ariaLabel = isMoving ? "Pause" : "Replay";
    this.live.hidden = frame.writer !== "running";
    this.live.ariaPressed = mode === "live";
    rebuildIfChanged(
      this.#state,
      frame.writer,
      () => !this.playback.query.play && badge(frame.writer),
    );
  }
}
