// The canvas that shows a simulation: its camera, panning and zooming, and the inspector panel.

import { setChildren, h, iconButton, responsiveCanvas } from "../dom.js";
import { plain } from "../format.js";
import { Painter } from "./painter.js";

const TRAIL_FRAMES = 60;
const TRAIL_POINTS = 12_000;
const PICK_PIXELS = 8;
const EMPTY_BOUNDS = [Infinity, Infinity, -Infinity, -Infinity];
const definitionList = (entries) =>
  entries.map(([name, value]) => [h("dt", null, name), h("dd", null, plain(value))]);

export class Stage {
  #layers = [];
  #history = [];
  #groups = new Map();
  #bounds = EMPTY_BOUNDS;
  #userCamera = null; // This is null until the user pans or zooms.
  // This is the key of the thing that the camera follows, or null for none. While it is undefined,
  // the user has not chosen, and the scene's `view` decides.
  #followed = undefined;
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
  #redraw = responsiveCanvas(this.#canvas, this.#paint.bind(this));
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
        const camera = this.#useUserCamera();
        camera.x = camera.x - (x - drag.x) / camera.scale;
        camera.y = camera.y + (y - drag.y) / camera.scale;
        drag = { x, y, hasMoved: true };
        this.#followed = null;
      },
      onpointerup: (event) => {
        if (drag && !drag.hasMoved && this.#painter) this.#pick(event.offsetX, event.offsetY);
        drag = null;
      },
      ondblclick: () => this.#refit(),
    });
    this.#canvas.addEventListener("wheel", (event) => this.#zoom(event), { passive: false });
  }

  /** Show the static layer and a frame's scene. `history` has this episode's earlier frames. */
  show(layer, scene, history) {
    if (layer !== this.#layers[0] || history.length < 2)
      this.#bounds = boundsOf(layer, EMPTY_BOUNDS);
    this.#layers = [layer, scene];
    this.#history = history;
    this.#bounds = boundsOf(scene, this.#bounds);
    setChildren(this.#words, definitionList([...layer.words, ...scene.words]));
    this.#trails.hidden = !scene.things.length;
    this.#redraw();
  }

  get #things() {
    return this.#layers.flatMap((each) => each.things);
  }

  get #view() {
    return this.#layers[1].view ?? this.#layers[0].view ?? {};
  }

  #followedThing() {
    const { follow } = this.#view;
    if (this.#followed !== undefined)
      return this.#things.find((each) => each.key === this.#followed);
    return follow === undefined ? undefined : this.#things.find((each) => each.id === follow);
  }

  #paint(context, width, height) {
    if (!this.#layers.length) return;
    const images = this.#layers.flatMap((each) => each.images);
    let placed = images.filter((each) => each.extent);
    let unplaced = images.filter((each) => !each.extent);
    const hasWorld = this.#bounds[0] <= this.#bounds[2];
    if (!hasWorld) {
      // If nothing has a position, the images fill the canvas.
      placed = inARow(unplaced);
      unplaced = [];
    }
    const bounds = hasWorld ? this.#bounds : boundsOf({ images: placed }, EMPTY_BOUNDS);
    const camera = this.#userCamera ?? cameraThatFits(bounds, width, height, hasWorld ? 0.88 : 1);
    if (!this.#userCamera && this.#view.width) camera.scale = width / this.#view.width;
    const target = this.#followedThing();
    if (target) [camera.x, camera.y] = [target.x, target.y];

    const painter = new Painter(context, width, height, camera, this.#groups);
    this.#painter = painter;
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
    painter.insets(unplaced);
    if (drawScale) drawScale();
    this.#inspect(target);
  }

  #inspect(target) {
    const thing = this.#things.find((each) => each.key === this.#picked);
    this.#inspector.hidden = !thing;
    if (!thing) return;
    this.#name.textContent = thing.key;
    this.#follow.ariaPressed = thing === target;
    setChildren(this.#fields, definitionList(Object.entries(thing.fields).slice(0, 24)));
  }

  /** Stop fitting the view automatically, and return the camera for the caller to change. */
  #useUserCamera() {
    this.#redraw();
    return (this.#userCamera ??= { ...this.#painter.camera });
  }

  #zoom(event) {
    if (!this.#painter) return;
    // The wheel scrolls the page until the user has clicked here.
    if (!event.ctrlKey && !this.element.closest(":focus-within.player")) return;
    event.preventDefault();
    const camera = this.#useUserCamera();
    const { width, height } = this.#painter;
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
    this.#useUserCamera();
  }

  #toggleTrails() {
    this.#trails.ariaPressed = this.#trails.ariaPressed !== "true";
    this.#redraw();
  }

  #refit() {
    this.#userCamera = null;
    this.#followed = undefined;
    this.#bounds = this.#layers.reduce((bounds, each) => boundsOf(each, bounds), EMPTY_BOUNDS);
    this.#redraw();
  }
}

/** Return the bounds `[left, bottom, right, top]`, enlarged to hold everything in the scene. */
function boundsOf({ things = [], shapes = [], images = [] }, [left, bottom, right, top]) {
  const add = (x, y, reach = 0) => {
    left = Math.min(left, x - reach);
    right = Math.max(right, x + reach);
    bottom = Math.min(bottom, y - reach);
    top = Math.max(top, y + reach);
  };
  for (const { x, y, radius, length, width } of things)
    add(x, y, radius ?? (Math.max(length, width) / 2 || 0));
  for (const { points } of shapes) for (const point of points) if (point) add(point[0], point[1]);
  for (const { extent } of images) {
    if (!extent) continue;
    add(extent[0], extent[1]);
    add(extent[2], extent[3]);
  }
  return [left, bottom, right, top];
}

function cameraThatFits([left, bottom, right, top], width, height, share) {
  const scale = share * Math.min(width / (right - left), height / (top - bottom));
  const middle =
    left <= right ? { x: left / 2 + right / 2, y: bottom / 2 + top / 2 } : { x: 0, y: 0 };
  return { ...middle, scale: scale > 1e-300 && scale < 1e300 ? scale : 40 };
}

/** Give each image an `extent`, so that they lie side by side and are one unit high. */
function inARow(images) {
  let left = 0;
  return images.map((each) => {
    const extent = [left, 0, left + each.picture.width / each.picture.height, 1];
    left = extent[2] + 0.03;
    return { ...each, extent };
  });
}
