// Draw scenes from above. x runs to the right, y up, and a heading is counter-clockwise from x.

import { number, plain, roundStep } from "./format.js";
import { ink, paletteColour } from "./theme.js";

const [DOT_PIXELS, MIN_PIXELS, MAX_LABELS] = [4.5, 1.5, 300];

export class Painter {
  /** camera: `{x, y, scale}`, the point in the middle and the pixels to a unit. */
  constructor(context, width, height, camera, groups) {
    Object.assign(this, { context, width, height, camera, groups });
  }

  at(x, y) {
    const { width, height, camera } = this;
    return [width / 2 + (x - camera.x) * camera.scale, height / 2 - (y - camera.y) * camera.scale];
  }

  colour(thing) {
    if (!this.groups.has(thing.group)) this.groups.set(thing.group, this.groups.size);
    return thing.colour ?? paletteColour(this.groups.get(thing.group));
  }

  /** A grid, and a bar that gives its size. */
  grid() {
    const { context, width, height, camera } = this;
    const step = roundStep(60 / camera.scale);
    const pixels = step * camera.scale;
    const [left, top] = this.at(0, 0).map((each) => ((each % pixels) + pixels) % pixels);
    context.fillStyle = ink.line;
    for (let x = left; x < width; x += pixels) context.fillRect(Math.round(x), 0, 1, height);
    for (let y = top; y < height; y += pixels) context.fillRect(0, Math.round(y), width, 1);
    return () => {
      Object.assign(context, { fillStyle: ink.muted, textAlign: "left", textBaseline: "bottom" });
      context.fillRect(12, height - 13, pixels, 2);
      context.fillText(number(step), 12, height - 16);
    };
  }

  image({ picture, extent: [left, bottom, right, top] }) {
    const [[x, y], [xEnd, yEnd]] = [this.at(left, top), this.at(right, bottom)];
    this.context.imageSmoothingEnabled = xEnd - x < 2 * picture.width;
    this.context.drawImage(picture, x, y, xEnd - x, yEnd - y);
  }

  /** Images that have no place in the world, in a row from the lower right corner. */
  insets(images) {
    let right = this.width - 10;
    for (const { picture } of images) {
      const scale = Math.min(this.height / 3 / picture.height, this.width / 3 / picture.width);
      const [width, height] = [picture.width * scale, picture.height * scale];
      this.context.imageSmoothingEnabled = scale < 2;
      this.context.drawImage(picture, right - width, this.height - 10 - height, width, height);
      right -= width + 8;
    }
  }

  shape({ points, isClosed, isDashed, width, colour }) {
    const { context, camera } = this;
    context.beginPath();
    points.forEach((point, index) => {
      if (point) context[points[index - 1] ? "lineTo" : "moveTo"](...this.at(...point));
    });
    if (isClosed) {
      Object.assign(context, { fillStyle: colour ?? ink.muted, globalAlpha: colour ? 1 : 0.25 });
      context.fill();
      context.globalAlpha = 1;
      return;
    }
    const lineWidth = width ? Math.max(1, width * camera.scale) : 1.25;
    Object.assign(context, { strokeStyle: colour ?? ink.muted, lineWidth });
    context.setLineDash(isDashed ? [12 * lineWidth, 12 * lineWidth] : []);
    context.stroke();
    context.setLineDash([]);
  }

  trail(thing, points) {
    const { context } = this;
    Object.assign(context, { strokeStyle: this.colour(thing), lineWidth: 1.5, globalAlpha: 0.4 });
    context.beginPath();
    for (const point of points) context.lineTo(...this.at(point.x, point.y));
    context.stroke();
    context.globalAlpha = 1;
  }

  /** Half of a thing's length and width on the screen. */
  halves({ length, width, radius }) {
    const sizes = radius ? [radius, radius] : length ? [length / 2, width / 2] : null;
    return (
      sizes?.map((each) => Math.max(MIN_PIXELS, each * this.camera.scale)) ?? [
        DOT_PIXELS,
        DOT_PIXELS,
      ]
    );
  }

  isVisible(thing) {
    const [[x, y], reach] = [this.at(thing.x, thing.y), Math.hypot(...this.halves(thing))];
    return x > -reach && y > -reach && x < this.width + reach && y < this.height + reach;
  }

  thing(thing, isPicked) {
    const { context } = this;
    const [long, wide] = this.halves(thing);
    const outline = (margin) => {
      const corner = thing.length && !thing.radius ? 0.35 * Math.min(long, wide) : long;
      context.beginPath();
      context.roundRect(
        -long - margin,
        -wide - margin,
        2 * (long + margin),
        2 * (wide + margin),
        corner + margin,
      );
    };
    context.save();
    context.translate(...this.at(thing.x, thing.y));
    context.rotate(-(thing.heading ?? 0));
    context.fillStyle = this.colour(thing);
    outline(0);
    context.fill();
    if (thing.heading !== undefined && wide >= 3) {
      const nose = Math.min(long, wide) * 0.5;
      context.fillStyle = "#ffffffd0";
      context.beginPath();
      for (const [back, side] of [
        [0.5, 0],
        [1.6, 1],
        [1.6, -1],
      ])
        context.lineTo(long - back * nose, side * nose);
      context.fill();
    }
    if (isPicked) {
      Object.assign(context, { strokeStyle: ink.accent, lineWidth: 2 });
      outline(3.5);
      context.stroke();
    }
    context.restore();
  }

  labels(things) {
    const { context } = this;
    const style = { fillStyle: ink.text, strokeStyle: ink.stage, lineWidth: 3 };
    Object.assign(context, { ...style, textAlign: "center", textBaseline: "bottom" });
    for (const thing of things.filter((each) => (each.label ?? "") !== "").slice(0, MAX_LABELS)) {
      const [[x, y], [long, wide]] = [this.at(thing.x, thing.y), this.halves(thing)];
      const turn = thing.radius ? 0 : (thing.heading ?? 0);
      const top = y - Math.abs(long * Math.sin(turn)) - Math.abs(wide * Math.cos(turn)) - 4;
      context.strokeText(plain(thing.label), x, top);
      context.fillText(plain(thing.label), x, top);
    }
  }

  /** How far a point on the screen is from a thing's outline; 0 inside it. */
  distance(thing, pointX, pointY) {
    const [[x, y], [long, wide]] = [this.at(thing.x, thing.y), this.halves(thing)];
    const [dx, dy, turn] = [pointX - x, y - pointY, thing.heading ?? 0];
    if (thing.radius) return Math.max(0, Math.hypot(dx, dy) - long);
    const along = Math.abs(dx * Math.cos(turn) + dy * Math.sin(turn));
    const across = Math.abs(dy * Math.cos(turn) - dx * Math.sin(turn));
    return Math.hypot(Math.max(0, along - long), Math.max(0, across - wide));
  }
}
