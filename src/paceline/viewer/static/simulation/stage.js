// The canvas that shows a simulation: its camera, panning and zooming, and the inspector panel.

import { setChildren, h, iconButton, responsiveCanvas } from "../dom.js";
import { plain } from "../format.js";
import { EMPTY_BOUNDS, boundsOf, cameraThatFits, inRows } from "./bounds.js";
import { Painter } from "./painter.js";

const TRAIL_FRAMES = 60;
const TRAIL_POINTS = 12_000;
const PICK_PIXELS = 8;
const MAX_FIELDS = 200;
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
  #usesView = true; // This is false after Fit, which overrides the scene's `view`.
  #lastFollowed = null; // The camera stays here while the thing that `view` follows is missing.
  #take = null;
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
  #viewButton = h(
    "button.small",
    { title: "Use the view that the simulation asks for", onclick: () => this.#resetCamera(true) },
    "View",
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
      this.#viewButton,
      iconButton("fit", "Fit the view", () => this.#resetCamera(false)),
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
      ondblclick: () => this.#resetCamera(false),
    });
    this.#canvas.addEventListener("wheel", (event) => this.#zoom(event), { passive: false });
  }

  /** Show the static layer and a frame's scene. `history` has this episode's earlier frames. */
  show(layer, scene, history, take) {
    if (take !== this.#take) this.#lastFollowed = null;
    if (layer !== this.#layers[0] || history.length < 2 || take !== this.#take)
      this.#bounds = boundsOf(layer, EMPTY_BOUNDS);
    this.#take = take;
    this.#layers = [layer, scene];
    this.#history = history;
    this.#bounds = boundsOf(scene, this.#bounds);
    setChildren(this.#words, definitionList([...layer.words, ...scene.words]));
    this.#trails.hidden = !scene.things.length;
    this.#viewButton.hidden = !(scene.view ?? layer.view);
    this.#redraw();
  }

  get #things() {
    return this.#layers.flatMap((each) => each.things);
  }

  get #view() {
    return this.#layers[1].view ?? this.#layers[0].view ?? {};
  }

  /** The names of what the scene asks for and cannot get. */
  get unshown() {
    const { follow } = this.#view;
    const isMissing = follow !== undefined && !this.#thingThatViewFollows();
    return isMissing ? [`view.follow (no thing is ${plain(follow)})`] : [];
  }

  /** An id counts before a key or a place in a list, and the frame before the static layer. */
  #thingThatViewFollows() {
    const { follow } = this.#view;
    if (follow === undefined) return undefined;
    const wanted = typeof follow === "string" ? follow : JSON.stringify(follow);
    const things = this.#layers.toReversed().flatMap((each) => each.things);
    return (
      things.find((each) => each.id === wanted) ??
      things.find((each) => each.id === undefined && [each.place, each.key].includes(wanted))
    );
  }

  #followedThing() {
    if (this.#followed !== undefined)
      return this.#things.find((each) => each.key === this.#followed);
    return this.#usesView ? this.#thingThatViewFollows() : undefined;
  }

  /** Return the camera that fits the bounds, as far as the scene's `view` does not say otherwise. */
  #automaticCamera(bounds, width, height, share) {
    const camera = cameraThatFits(bounds, width, height, share);
    const view = this.#usesView ? this.#view : {};
    if (view.follow !== undefined) {
      this.#lastFollowed = this.#thingThatViewFollows() ?? this.#lastFollowed;
      if (!this.#lastFollowed) return camera;
      Object.assign(camera, { x: this.#lastFollowed.x, y: this.#lastFollowed.y });
    }
    return view.width ? { ...camera, scale: width / view.width } : camera;
  }

  #paint(context, width, height) {
    if (!this.#layers.length) return;
    const unplaced = this.#layers.flatMap((each) => each.images.filter(({ extent }) => !extent));
    const hasWorld = this.#bounds[0] <= this.#bounds[2];
    // If nothing has a position, the images fill the canvas.
    const tiles = hasWorld ? [] : inRows(unplaced, width / height);
    const bounds = hasWorld ? this.#bounds : boundsOf({ images: tiles }, EMPTY_BOUNDS);
    const camera =
      this.#userCamera ?? this.#automaticCamera(bounds, width, height, hasWorld ? 0.88 : 1);
    const target = this.#followedThing();
    if (target) Object.assign(camera, { x: target.x, y: target.y });
    this.#viewButton.ariaPressed = this.#usesView && !this.#userCamera;

    const painter = new Painter(context, width, height, camera, this.#groups);
    this.#painter = painter;
    if (hasWorld) {
      const drawScale = painter.grid();
      for (const layer of this.#layers) this.#paintLayer(painter, layer);
      painter.insets(unplaced);
      drawScale();
    } else {
      for (const each of tiles) painter.image(each);
    }
    this.#inspect(target);
  }

  /** Within a layer, the order from the bottom up is images, polygons, lines, trails and things. */
  #paintLayer(painter, { images, shapes, things, isStatic }) {
    for (const each of images) if (each.extent) painter.image(each);
    for (const each of shapes.toSorted((a, b) => b.isClosed - a.isClosed)) painter.shape(each);
    const visible = things.filter((each) => painter.isVisible(each));
    if (!isStatic && this.#trails.ariaPressed === "true") {
      const recent = this.#history.slice(
        -Math.min(TRAIL_FRAMES, Math.ceil(TRAIL_POINTS / visible.length)),
      );
      for (const each of visible) {
        painter.trail(each, recent.map((frame) => frame.things.get(each.key)).filter(Boolean));
      }
    }
    for (const each of visible) painter.thing(each, each.key === this.#picked);
    painter.labels(visible);
  }

  #inspect(target) {
    const thing = this.#things.find((each) => each.key === this.#picked);
    this.#inspector.hidden = !thing;
    if (!thing) return;
    this.#name.textContent = thing.key;
    this.#follow.ariaPressed = thing === target;
    setChildren(this.#fields, definitionList(Object.entries(thing.fields).slice(0, MAX_FIELDS)));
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

  #resetCamera(usesView) {
    this.#usesView = usesView;
    this.#userCamera = null;
    this.#followed = undefined;
    this.#bounds = this.#layers.reduce((bounds, each) => boundsOf(each, bounds), EMPTY_BOUNDS);
    this.#redraw();
  }
}
