// Draw scenes from above. x runs to the right, y up, and a heading is counter-clockwise from x.

import { number, plain, roundTickStep } from "../format.js";
import { themeColours, paletteColour } from "../theme.js";
import { MAX_LABELS, hasLabel } from "./scene.js";

const DOT_PIXELS = 4.5;
const MIN_PIXELS = 1.5;

export class Painter {
  /** `camera` is `{x, y, scale}`: the world point at the centre, and the pixels per world unit. */
  constructor(context, width, height, camera, groups) {
    Object.assign(this, { context, width, height, camera, groups });
  }

  /** Convert world coordinates to pixels. */
  toScreen(x, y) {
    const { width, height, camera } = this;
    return [width / 2 + (x - camera.x) * camera.scale, height / 2 - (y - camera.y) * camera.scale];
  }

  colour(thing) {
    if (!this.groups.has(thing.group)) this.groups.set(thing.group, this.groups.size);
    return thing.colour ?? paletteColour(this.groups.get(thing.group));
  }

  /** Draw the grid. Returns a function that draws its scale bar, to be called last. */
  grid() {
    const { context, width, height, camera } = this;
    const step = roundTickStep(60 / camera.scale);
    const pixels = step * camera.scale;
    const [left, top] = this.toScreen(0, 0).map((each) => ((each % pixels) + pixels) % pixels);
    context.fillStyle = themeColours.line;
    for (let x = left; x < width; x += pixels) context.fillRect(Math.round(x), 0, 1, height);
    for (let y = top; y < height; y += pixels) context.fillRect(0, Math.round(y), width, 1);
    return () => {
      Object.assign(context, {
        fillStyle: themeColours.muted,
        textAlign: "left",
        textBaseline: "bottom",
      });
      context.fillRect(12, height - 13, pixels, 2);
      context.fillText(number(step), 12, height - 16);
    };
  }

  image({ picture, extent: [left, bottom, right, top] }) {
    const [x, y] = this.toScreen(left, top);
    const [xEnd, yEnd] = this.toScreen(right, bottom);
    this.context.imageSmoothingEnabled = xEnd - x < 2 * picture.width;
    this.context.drawImage(picture, x, y, xEnd - x, yEnd - y);
  }

  /** Draw the images that have no `extent`, in a row that starts at the lower right corner. */
  insets(images) {
    let right = this.width - 10;
    const maxWidth = Math.min(this.width / 3, (this.width - 12) / images.length - 8);
    for (const { picture } of images) {
      const scale = Math.min(this.height / 3 / picture.height, maxWidth / picture.width);
      const width = picture.width * scale;
      const height = picture.height * scale;
      this.context.imageSmoothingEnabled = scale < 2;
      this.context.drawImage(picture, right - width, this.height - 10 - height, width, height);
      right -= width + 8;
    }
  }

  shape({ points, isClosed, isDashed, width, colour }) {
    const { context, camera } = this;
    context.beginPath();
    points.forEach((point, index) => {
      if (point) context[points[index - 1] ? "lineTo" : "moveTo"](...this.toScreen(...point));
    });
    if (isClosed) {
      Object.assign(context, {
        fillStyle: colour ?? themeColours.muted,
        globalAlpha: colour ? 1 : 0.25,
      });
      context.fill();
      context.globalAlpha = 1;
      return;
    }
    const lineWidth = width ? Math.max(1, width * camera.scale) : 1.25;
    Object.assign(context, { strokeStyle: colour ?? themeColours.muted, lineWidth });
    context.setLineDash(isDashed ? [12 * lineWidth, 12 * lineWidth] : []);
    context.stroke();
    context.setLineDash([]);
  }

  trail(thing, points) {
    const { context } = this;
    Object.assign(context, { strokeStyle: this.colour(thing), lineWidth: 1.5, globalAlpha: 0.4 });
    context.beginPath();
    for (const point of points) context.lineTo(...this.toScreen(point.x, point.y));
    context.stroke();
    context.globalAlpha = 1;
  }

  /** Return half of a thing's length and half of its width, in pixels. */
  halfSize({ length, width, radius }) {
    const sizes = radius ? [radius, radius] : length ? [length / 2, width / 2] : null;
    return (
      sizes?.map((each) => Math.max(MIN_PIXELS, each * this.camera.scale)) ?? [
        DOT_PIXELS,
        DOT_PIXELS,
      ]
    );
  }

  isVisible(thing) {
    const [x, y] = this.toScreen(thing.x, thing.y);
    const reach = Math.hypot(...this.halfSize(thing));
    return x > -reach && y > -reach && x < this.width + reach && y < this.height + reach;
  }

  thing(thing, isPicked) {
    const { context } = this;
    const [halfLength, halfWidth] = this.halfSize(thing);
    const outline = (margin) => {
      const corner =
        thing.length && !thing.radius ? 0.35 * Math.min(halfLength, halfWidth) : halfLength;
      context.beginPath();
      context.roundRect(
        -halfLength - margin,
        -halfWidth - margin,
        2 * (halfLength + margin),
        2 * (halfWidth + margin),
        corner + margin,
      );
    };
    context.save();
    context.translate(...this.toScreen(thing.x, thing.y));
    context.rotate(-(thing.heading ?? 0));
    context.fillStyle = this.colour(thing);
    outline(0);
    context.fill();
    if (thing.heading !== undefined && halfWidth >= 3) {
      // A white arrowhead shows the heading.
      const nose = Math.min(halfLength, halfWidth) * 0.5;
      context.fillStyle = "#ffffffd0";
      context.beginPath();
      for (const [back, side] of [
        [0.5, 0],
        [1.6, 1],
        [1.6, -1],
      ])
        context.lineTo(halfLength - back * nose, side * nose);
      context.fill();
    }
    if (isPicked) {
      Object.assign(context, { strokeStyle: themeColours.accent, lineWidth: 2 });
      outline(3.5);
      context.stroke();
    }
    context.restore();
  }

  labels(things) {
    const { context } = this;
    const style = { fillStyle: themeColours.text, strokeStyle: themeColours.stage, lineWidth: 3 };
    Object.assign(context, { ...style, textAlign: "center", textBaseline: "bottom" });
    for (const thing of things.filter(hasLabel).slice(0, MAX_LABELS)) {
      const [x, y] = this.toScreen(thing.x, thing.y);
      const [halfLength, halfWidth] = this.halfSize(thing);
      const angle = thing.radius ? 0 : (thing.heading ?? 0);
      const top =
        y - Math.abs(halfLength * Math.sin(angle)) - Math.abs(halfWidth * Math.cos(angle)) - 4;
      context.strokeText(plain(thing.label), x, top);
      context.fillText(plain(thing.label), x, top);
    }
  }

  /** Return the pixels from a point on the screen to a thing's outline, or 0 if it is inside. */
  distance(thing, pointX, pointY) {
    const [x, y] = this.toScreen(thing.x, thing.y);
    const [halfLength, halfWidth] = this.halfSize(thing);
    const dx = pointX - x;
    const dy = y - pointY;
    const angle = thing.heading ?? 0;
    if (thing.radius) return Math.max(0, Math.hypot(dx, dy) - halfLength);
    const along = Math.abs(dx * Math.cos(angle) + dy * Math.sin(angle));
    const across = Math.abs(dy * Math.cos(angle) - dx * Math.sin(angle));
    return Math.hypot(Math.max(0, along - halfLength), Math.max(0, across - halfWidth));
  }
}
