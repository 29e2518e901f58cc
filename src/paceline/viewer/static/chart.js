// A line chart on a canvas, light enough to redraw with every frame.

import { fill, h, surface, swatch } from "./dom.js";
import { compact, number, roundStep } from "./format.js";
import { ink } from "./theme.js";

export class Chart {
  #series = [];
  #axis = {};
  #pointer = null;
  #dragFrom = null;
  #toValue = null;
  #canvas = h("canvas", { role: "img" });
  #latest = h("span.latest");
  #tip = h(".tip", { hidden: true });

  /** `onZoom` gets the range that is dragged over, or null on a double click. */
  constructor(title, onZoom) {
    const head = h(".caption", null, h("h3", { title }, title), this.#latest);
    this.element = h(".chart", null, head, h(".plot", null, this.#canvas, this.#tip));
    this.element.dataset.name = title;
    const redraw = (this.redraw = surface(this.#canvas, this.#paint.bind(this)));
    Object.assign(this.#canvas, {
      onpointermove: (event) => ((this.#pointer = event.offsetX), redraw()),
      onpointerleave: () => ((this.#pointer = null), redraw()),
    });
    if (!onZoom) return;
    Object.assign(this.#canvas, {
      onpointerdown: (event) => {
        this.#canvas.setPointerCapture(event.pointerId);
        this.#dragFrom = event.offsetX;
      },
      onpointerup: (event) => {
        const ends = [this.#dragFrom ?? event.offsetX, event.offsetX].sort((a, b) => a - b);
        this.#dragFrom = null;
        if (ends[1] - ends[0] > 5 && this.#toValue) onZoom(ends.map(this.#toValue));
        redraw();
      },
      ondblclick: () => onZoom(null),
    });
  }

  /** series: `[{name, colour, xs, ys, raw}]`. axis: `{format, range, step}`. */
  show(series, axis) {
    [this.#series, this.#axis] = [series.filter((each) => each.xs.length), axis];
    const newest = series.length === 1 ? (series[0].raw ?? series[0].ys).at(-1) : undefined;
    this.#latest.textContent = newest === undefined ? "" : number(newest);
    const reach = Math.max(...this.#series.map((each) => each.xs.at(-1)));
    const lines = `${this.#series.length} ${this.#series.length === 1 ? "line" : "lines"}`;
    this.#canvas.ariaLabel = `${this.element.dataset.name}: ${lines}, up to ${axis.format(reach)}`;
    this.redraw();
  }

  #paint(context, width, height) {
    const [series, { format, range, step = roundStep }] = [this.#series, this.#axis];
    this.#tip.hidden = true;
    if (!series.length) return;
    const xs =
      range ??
      extent(
        series.flatMap((each) => [each.xs[0], each.xs.at(-1)]),
        0,
      );
    const visible = series.flatMap((each) =>
      each.ys.filter((_, i) => (each.xs[i + 1] ?? Infinity) >= xs[0] && !(each.xs[i - 1] > xs[1])),
    );
    const ys = extent(visible, 0.06);
    const yTicks = ticks(ys, Math.max(3.5, height / 40), roundStep);
    const yLabel = labeller(yTicks, compact);
    const widest = Math.max(20, ...yTicks.map((each) => context.measureText(yLabel(each)).width));
    const box = { left: widest + 9, right: width - 6, top: 5, bottom: height - 19 };
    const toX = (x) => box.left + ((x - xs[0]) / (xs[1] - xs[0])) * (box.right - box.left);
    const toY = (y) => box.bottom - ((y - ys[0]) / (ys[1] - ys[0])) * (box.bottom - box.top);
    this.#toValue = (x) => xs[0] + ((x - box.left) / (box.right - box.left)) * (xs[1] - xs[0]);

    Object.assign(context, { textAlign: "right", textBaseline: "middle" });
    for (const tick of yTicks) {
      context.fillStyle = ink.line;
      context.fillRect(box.left, Math.round(toY(tick)), box.right - box.left, 1);
      context.fillStyle = ink.muted;
      context.fillText(yLabel(tick), box.left - 7, toY(tick));
    }
    Object.assign(context, { textAlign: "center", textBaseline: "bottom", fillStyle: ink.muted });
    const xTicks = ticks(xs, width / 75, step);
    const xLabel = labeller(xTicks, format);
    for (const tick of xTicks) {
      const half = context.measureText(xLabel(tick)).width / 2;
      context.fillText(xLabel(tick), Math.min(toX(tick), width - half), height - 1);
    }

    context.beginPath();
    context.rect(box.left - 3, 0, box.right - box.left + 7, box.bottom + 3);
    context.clip();
    for (const each of series) {
      const points = (values) => each.xs.map((x, index) => [toX(x), toY(values[index])]);
      if (each.raw) line(context, points(each.raw), each.colour, 1, 0.22);
      line(context, points(each.ys), each.colour, 1.75, 1);
      dot(context, toX(each.xs.at(-1)), toY(each.ys.at(-1)), each.colour, 2.5);
    }
    if (this.#pointer !== null) this.#point(context, box, toX, toY);
  }

  #point(context, box, toX, toY) {
    const [at, from] = [this.#pointer, this.#dragFrom];
    Object.assign(context, { fillStyle: ink.muted, globalAlpha: from === null ? 0.6 : 0.15 });
    context.fillRect(at, box.top, from === null ? 1 : from - at, box.bottom - box.top);
    context.globalAlpha = 1;
    const wanted = this.#toValue(at);
    const rows = this.#series.map((each) => {
      const gaps = each.xs.map((x) => Math.abs(x - wanted));
      const index = gaps.indexOf(Math.min(...gaps));
      dot(context, toX(each.xs[index]), toY(each.ys[index]), each.colour, 4);
      return { ...each, x: each.xs[index], y: (each.raw ?? each.ys)[index] };
    });
    fill(
      this.#tip,
      rows
        .sort((a, b) => b.y - a.y)
        .slice(0, 12)
        .map((row) =>
          h(
            "div",
            null,
            swatch(row.colour),
            rows.length > 1 && h("span.name", null, row.name),
            h("b", null, number(row.y, 5)),
            h("span.note", null, `at ${this.#axis.format(row.x)}`),
          ),
        ),
    );
    const isLeft = at > box.right / 2;
    this.#tip.style.left = isLeft ? "" : `${at + 12}px`;
    this.#tip.style.right = isLeft ? `${box.right - at + 18}px` : "";
    this.#tip.hidden = false;
  }
}

function extent(values, margin) {
  if (!values.length) return [0, 1];
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const isFlat = high - low <= 1e-9 * Math.abs(high);
  const room = isFlat ? Math.abs(high) * 0.1 || 1 : (high - low) * margin;
  return [low - room, high + room];
}

function ticks([low, high], count, stepOf) {
  const step = stepOf((high - low) / count);
  const first = Math.ceil(low / step);
  const length = Math.min(50, Math.floor(high / step) - first + 1) || 0;
  if (length < 2 && count < 8) return ticks([low, high], 1.5 * count, stepOf);
  return Array.from({ length }, (_, index) => (first + index) * step || 0);
}

/** `format`, unless that would give two ticks one label. */
function labeller(values, format) {
  const isClear = new Set(values.map(format)).size === values.length;
  return isClear
    ? format
    : (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 12 });
}

function line(context, points, strokeStyle, lineWidth, globalAlpha) {
  Object.assign(context, { strokeStyle, lineWidth, globalAlpha });
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
}

function dot(context, x, y, colour, radius) {
  context.fillStyle = colour;
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}
