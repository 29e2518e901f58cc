// One simulation on the page: its stage, its controls and the charts of its numbers.

import { repeat } from "./api.js";
import { Chart } from "./chart.js";
import { arrange, badge, h, icon, iconButton, refill } from "./dom.js";
import { roundStep, whole } from "./format.js";
import { Reel } from "./reel.js";
import { Stage } from "./stage.js";
import { paletteColour } from "./theme.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 10, 100];
const FRAME_AXIS = { format: whole, step: (size) => Math.max(1, roundStep(size)) };
const [FRAME_MS, IDLE_MS, FINISHED_MS] = [33, 70, 500];
let playerCount = 0;

export class Player {
  #stage = new Stage();
  #charts = new Map();
  #isClosed = false;
  #quietTurns = 0;
  #state = h("span");
  #message = h(".message");
  #unshown = h("p.note.unshown", { hidden: true });
  #numbers = h(".numbers");
  #position = h("span.position");
  #scrubber = h("input.scrubber", { type: "range", ariaLabel: "Frame" });
  #episode = h("input", { type: "number", ariaLabel: "Episode" });
  #hurry = repeat(() => this.#turn());

  /** query: `{key}`, with `play` for a run's Play, which also has `onStop` and `onRestart`. */
  constructor(title, query, waiting, { onStop, onRestart } = {}) {
    const reel = (this.reel = new Reel(query));
    const act = (action) => (event) => {
      action(event);
      this.#showControls();
      this.#hurry();
    };
    const toEpisode = (episode) => reel.seek({ episode: Math.max(1, Math.round(episode) || 1) });
    Object.assign(this, { waiting, onRestart });
    this.toggle = iconButton(
      "pause",
      "Pause",
      act(() => reel.toggle()),
    );
    this.live = h("button.small.live", { onclick: act(() => reel.goLive()) }, "Live");
    this.#scrubber.oninput = act(() => reel.seek({ number: Number(this.#scrubber.value) }));
    this.#episode.onchange = act(() => (toEpisode(this.#episode.value), this.element.focus()));
    this.episodes = h(
      ".episodes",
      null,
      iconButton(
        "previous",
        "Previous episode",
        act(() => toEpisode(reel.frame.episode - 1)),
      ),
      h("label", null, "Episode", this.#episode),
      iconButton(
        "next",
        "Next episode",
        act(() => toEpisode(reel.frame.episode + 1)),
      ),
    );
    const speed = h(
      "select",
      { ariaLabel: "Speed", onchange: act(() => reel.setSpeed(Number(speed.value))) },
      SPEEDS.map((each) => h("option", { value: each, selected: each === 1 }, `${each}×`)),
    );
    const keys = {
      " ": () => reel.toggle(),
      ArrowLeft: () => reel.step(-1),
      ArrowRight: () => reel.step(1),
    };
    const onkeydown = (event) => {
      if (event.target !== this.element || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      act(keys[event.key])();
    };
    this.controls = h(
      ".controls",
      { hidden: true },
      this.#scrubber,
      iconButton("back", "Step back", act(keys.ArrowLeft)),
      this.toggle,
      iconButton("forward", "Step forward", act(keys.ArrowRight)),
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
      this.#unshown,
      this.controls,
      this.#numbers,
    );
    this.#say(waiting);
    playerCount++;
  }

  close() {
    this.#isClosed = true;
    playerCount--;
  }

  async #turn() {
    if (this.#isClosed) return null;
    const { reel } = this;
    const { isNew, error } = await reel.advance();
    const hasFrame = reel.frame.number !== undefined;
    this.#say(error ?? (hasFrame ? "" : this.waiting), error);
    if (isNew) this.#showFrame();
    if (hasFrame) this.#showControls();
    this.#quietTurns = isNew ? 0 : this.#quietTurns + 1;
    if (error || (hasFrame && !reel.isMoving)) return FINISHED_MS;
    const isIdle = reel.mode === "live" && this.#quietTurns > 10;
    return Math.max(isIdle ? IDLE_MS : FRAME_MS, 12 * playerCount);
  }

  #say(text, isProblem) {
    this.#message.hidden = !text;
    const again = () => h("button.small", { onclick: this.onRestart }, "Play again");
    refill(this.#message, text, () => [
      h(isProblem ? "p.problem" : "p.note", null, text),
      isProblem && this.onRestart && again(),
    ]);
  }

  #showFrame() {
    const { layer, scene, history, frame } = this.reel;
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
    this.#unshown.hidden = !unshown.length;
    this.#unshown.textContent = `Not drawn: ${unshown.slice(0, 8).join(", ")}`;
    this.#showNumbers(history);
  }

  #showNumbers(history) {
    const charts = new Map();
    const names = new Set([...history.flatMap((each) => [...each.numbers.keys()])]);
    for (const name of [...names].slice(0, 16)) {
      const known = history.filter((each) => Number.isFinite(each.numbers.get(name)));
      if (!known.length) continue;
      const [xs, ys] = [
        known.map((each) => each.number),
        known.map((each) => each.numbers.get(name)),
      ];
      charts.set(name, this.#charts.get(name) ?? new Chart(name));
      charts.get(name).show([{ colour: paletteColour(0), xs, ys }], FRAME_AXIS);
    }
    this.#charts = charts;
    arrange(
      this.#numbers,
      [...charts.values()].map((each) => each.element),
    );
  }

  #showControls() {
    const { frame, mode, isMoving, position } = this.reel;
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
    refill(this.toggle, isMoving, () => icon(isMoving ? "pause" : "play"));
    this.toggle.title = this.toggle.ariaLabel = isMoving ? "Pause" : "Replay";
    this.live.hidden = frame.writer !== "running";
    this.live.ariaPressed = mode === "live";
    refill(this.#state, frame.writer, () => !this.reel.query.play && badge(frame.writer));
  }
}
