// The window on a simulation: its camera, the pointer, and the panel of a picked thing.

import { fill, h, iconButton, surface } from "./dom.js";
import { plain } from "./format.js";
import { Painter } from "./painter.js";

const [TRAIL_FRAMES, TRAIL_POINTS, PICK_PIXELS] = [60, 12_000, 8];
const NOWHERE = [Infinity, Infinity, -Infinity, -Infinity];
const pairs = (entries) =>
  entries.map(([name, value]) => [h("dt", null, name), h("dd", null, plain(value))]);

export class Stage {
  #layers = [];
  #history = [];
  #groups = new Map();
  #bounds = NOWHERE;
  #own = null; // The camera, once the user has moved it.
  #followed = undefined; // A thing's key, or null. Until the user chooses, the scene's `view` does.
  #picked = null;
  #painter = null;
  #canvas = h("canvas");
  #words = h("dl.words");
  #name = h("strong");
  #fields = h("dl");
  #follow = h("button.small", { onclick: () => this.#toggleFollowing() }, "Follow");
  #trails = h(
    "button.small",
    { ariaPressed: "false", onclick: () => this.#toggleTrails() },
    "Trails",
  );
  #inspector = h(
    ".inspector",
    { hidden: true },
    h(".caption", null, this.#name, this.#follow),
    this.#fields,
  );
  #redraw = surface(this.#canvas, this.#paint.bind(this));
  element = h(
    ".stage",
    null,
    this.#canvas,
    this.#words,
    this.#inspector,
    h(
      ".tools",
      null,
      this.#trails,
      iconButton("fit", "Fit the view", () => this.#refit()),
    ),
  );

  constructor() {
    let drag = null;
    Object.assign(this.#canvas, {
      onpointerdown: (event) => {
        this.#canvas.setPointerCapture(event.pointerId);
        drag = { x: event.offsetX, y: event.offsetY, hasMoved: false };
      },
      onpointermove: ({ offsetX: x, offsetY: y }) => {
        if (!drag || !this.#painter || (!drag.hasMoved && Math.hypot(x - drag.x, y - drag.y) < 4))
          return;
        const camera = this.#takeOver();
        [camera.x, camera.y] = [
          camera.x - (x - drag.x) / camera.scale,
          camera.y + (y - drag.y) / camera.scale,
        ];
        [drag, this.#followed] = [{ x, y, hasMoved: true }, null];
      },
      onpointerup: (event) => {
        if (drag && !drag.hasMoved && this.#painter) this.#pick(event.offsetX, event.offsetY);
        drag = null;
      },
      ondblclick: () => this.#refit(),
    });
    this.#canvas.addEventListener("wheel", (event) => this.#zoom(event), { passive: false });
  }

  /** The static layer, the frame's scene, and the earlier frames of this episode. */
  show(layer, scene, history) {
    if (layer !== this.#layers[0] || history.length < 2) this.#bounds = boundsOf(layer, NOWHERE);
    [this.#layers, this.#history] = [[layer, scene], history];
    this.#bounds = boundsOf(scene, this.#bounds);
    fill(this.#words, pairs([...layer.words, ...scene.words]));
    this.#trails.hidden = !scene.things.length;
    this.#redraw();
  }

  get #things() {
    return this.#layers.flatMap((each) => each.things);
  }

  get #view() {
    return this.#layers[1].view ?? this.#layers[0].view ?? {};
  }

  #target() {
    const { follow } = this.#view;
    if (this.#followed !== undefined)
      return this.#things.find((each) => each.key === this.#followed);
    return follow === undefined ? undefined : this.#things.find((each) => each.id === follow);
  }

  #paint(context, width, height) {
    if (!this.#layers.length) return;
    const images = this.#layers.flatMap((each) => each.images);
    let [placed, loose] = [
      images.filter((each) => each.extent),
      images.filter((each) => !each.extent),
    ];
    const hasWorld = this.#bounds[0] <= this.#bounds[2];
    if (!hasWorld) [placed, loose] = [inARow(loose), []];
    const bounds = hasWorld ? this.#bounds : boundsOf({ images: placed }, NOWHERE);
    const camera = this.#own ?? fitted(bounds, width, height, hasWorld ? 0.88 : 1);
    if (!this.#own && this.#view.width) camera.scale = width / this.#view.width;
    const target = this.#target();
    if (target) [camera.x, camera.y] = [target.x, target.y];

    const painter = (this.#painter = new Painter(context, width, height, camera, this.#groups));
    const drawScale = hasWorld && painter.grid();
    for (const each of placed) painter.image(each);
    const shapes = this.#layers.flatMap((each) => each.shapes);
    for (const each of shapes.toSorted((a, b) => b.isClosed - a.isClosed)) painter.shape(each);
    const things = this.#things.filter((each) => painter.isVisible(each));
    if (this.#trails.ariaPressed === "true") {
      const recent = this.#history.slice(
        -Math.min(TRAIL_FRAMES, Math.ceil(TRAIL_POINTS / things.length)),
      );
      for (const each of things) {
        painter.trail(each, recent.map((frame) => frame.things.get(each.key)).filter(Boolean));
      }
    }
    for (const each of things) painter.thing(each, each.key === this.#picked);
    painter.labels(things);
    painter.insets(loose);
    if (drawScale) drawScale();
    this.#inspect(target);
  }

  #inspect(target) {
    const thing = this.#things.find((each) => each.key === this.#picked);
    this.#inspector.hidden = !thing;
    if (!thing) return;
    this.#name.textContent = thing.key;
    this.#follow.ariaPressed = thing === target;
    fill(this.#fields, pairs(Object.entries(thing.fields).slice(0, 24)));
  }

  #takeOver() {
    this.#redraw();
    return (this.#own ??= { ...this.#painter.camera });
  }

  #zoom(event) {
    if (!this.#painter) return;
    // The wheel scrolls the page until the user has clicked here.
    if (!event.ctrlKey && !this.element.closest(":focus-within.player")) return;
    event.preventDefault();
    const [camera, { width, height }] = [this.#takeOver(), this.#painter];
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    const scale = Math.min(1e12, Math.max(1e-12, camera.scale * Math.exp(-pixels / 500)));
    const shift = 1 / camera.scale - 1 / scale;
    camera.x += (event.offsetX - width / 2) * shift;
    camera.y -= (event.offsetY - height / 2) * shift;
    camera.scale = scale;
  }

  #pick(x, y) {
    const near = this.#things
      .map((each) => [this.#painter.distance(each, x, y), each.key])
      .reverse();
    const [distance, key] = near.reduce((a, b) => (b[0] < a[0] ? b : a), [Infinity]);
    this.#picked = distance <= PICK_PIXELS ? key : null;
    this.#redraw();
  }

  #toggleFollowing() {
    this.#followed = this.#follow.ariaPressed === "true" ? null : this.#picked;
    this.#takeOver();
  }

  #toggleTrails() {
    this.#trails.ariaPressed = this.#trails.ariaPressed !== "true";
    this.#redraw();
  }

  #refit() {
    [this.#own, this.#followed] = [null, undefined];
    this.#bounds = this.#layers.reduce((bounds, each) => boundsOf(each, bounds), NOWHERE);
    this.#redraw();
  }
}

/** `[left, bottom, right, top]`, grown to hold a scene. */
function boundsOf({ things = [], shapes = [], images = [] }, [left, bottom, right, top]) {
  const add = (x, y, reach = 0) => {
    [left, right] = [Math.min(left, x - reach), Math.max(right, x + reach)];
    [bottom, top] = [Math.min(bottom, y - reach), Math.max(top, y + reach)];
  };
  for (const { x, y, radius, length, width } of things)
    add(x, y, radius ?? (Math.max(length, width) / 2 || 0));
  for (const { points } of shapes) for (const point of points) if (point) add(point[0], point[1]);
  for (const { extent } of images)
    if (extent) (add(extent[0], extent[1]), add(extent[2], extent[3]));
  return [left, bottom, right, top];
}

function fitted([left, bottom, right, top], width, height, share) {
  const scale = share * Math.min(width / (right - left), height / (top - bottom));
  const middle =
    left <= right ? { x: left / 2 + right / 2, y: bottom / 2 + top / 2 } : { x: 0, y: 0 };
  return { ...middle, scale: scale > 1e-300 && scale < 1e300 ? scale : 40 };
}

/** Give images a place, side by side and one unit high. */
function inARow(images) {
  let left = 0;
  return images.map((each) => {
    const extent = [left, 0, left + each.picture.width / each.picture.height, 1];
    left = extent[2] + 0.03;
    return { ...each, extent };
  });
}
