// A line chart on a canvas, light enough to redraw with every frame.

import { setChildren, h, responsiveCanvas, swatch } from "./dom.js";
import { compact, number, roundTickStep } from "./format.js";
import { themeColours } from "./theme.js";

const MAX_TIP_ROWS = 12;

export class Chart {
  #series = [];
  #axis = {};
  #pointer = null;
  #dragStartX = null;
  #toValue = null;
  #canvas = h("canvas", { role: "img" });
  #latest = h("span.latest");
  #tip = h(".tip", { hidden: true });

  /** `onZoom` is called with the x range that the user dragged over, or null on a double click. */
  constructor(title, onZoom) {
    const head = h(".caption", null, h("h3", { title }, title), this.#latest);
    this.element = h(".chart", null, head, h(".plot", null, this.#canvas, this.#tip));
    this.element.dataset.name = title;
    this.title = title;
    const redraw = responsiveCanvas(this.#canvas, this.#paint.bind(this));
    this.redraw = redraw;
    Object.assign(this.#canvas, {
      onpointermove: (event) => {
        this.#pointer = event.offsetX;
        redraw();
      },
      onpointerleave: () => {
        this.#pointer = null;
        redraw();
      },
    });
    if (!onZoom) return;
    Object.assign(this.#canvas, {
      onpointerdown: (event) => {
        this.#canvas.setPointerCapture(event.pointerId);
        this.#dragStartX = event.offsetX;
      },
      onpointerup: (event) => {
        const ends = [this.#dragStartX ?? event.offsetX, event.offsetX].sort((a, b) => a - b);
        this.#dragStartX = null;
        if (ends[1] - ends[0] > 5 && this.#toValue) onZoom(ends.map(this.#toValue));
        redraw();
      },
      ondblclick: () => onZoom(null),
    });
  }

  /**
   * Draw `series`, a list of `{name, colour, xs, ys}`. A smoothed one also has `raw`, with its own
   * `xs` and `ys`. A mean of seeds has `spreads` and `counts` for each point, and the `total` count.
   * `axis` is `{format, range, step}`, and describes the x axis.
   */
  show(series, axis, headline) {
    this.#series = series.filter((each) => each.xs.length);
    this.#axis = axis;
    this.#latest.textContent = headline;
    const lastX = Math.max(...this.#series.map((each) => (each.raw ?? each).xs.at(-1)));
    const lines = `${this.#series.length} ${this.#series.length === 1 ? "line" : "lines"}`;
    this.#canvas.ariaLabel = `${this.title}: ${lines}, up to ${axis.format(lastX)}`;
    this.redraw();
  }

  #paint(context, width, height) {
    const [series, { format, range, step = roundTickStep }] = [this.#series, this.#axis];
    this.#tip.hidden = true;
    if (!series.length) return;
    const xs =
      range ??
      extent(
        series.map((each) => (each.raw ?? each).xs).flatMap((own) => [own[0], own.at(-1)]),
        0,
      );
    const visible = series.flatMap((each) => valuesWithin(each, xs));
    const ys = extent(visible, 0.06);
    const yTicks = ticks(ys, Math.max(3.5, height / 40), roundTickStep);
    const yLabel = tickFormatter(yTicks, compact);
    const widest = Math.max(20, ...yTicks.map((each) => context.measureText(yLabel(each)).width));
    const box = { left: widest + 9, right: width - 6, top: 5, bottom: height - 19 };
    const toX = (x) => box.left + ((x - xs[0]) / (xs[1] - xs[0])) * (box.right - box.left);
    const toY = (y) => box.bottom - ((y - ys[0]) / (ys[1] - ys[0])) * (box.bottom - box.top);
    this.#toValue = (x) => xs[0] + ((x - box.left) / (box.right - box.left)) * (xs[1] - xs[0]);

    Object.assign(context, { textAlign: "right", textBaseline: "middle" });
    for (const tick of yTicks) {
      context.fillStyle = themeColours.line;
      context.fillRect(box.left, Math.round(toY(tick)), box.right - box.left, 1);
      context.fillStyle = themeColours.muted;
      context.fillText(yLabel(tick), box.left - 7, toY(tick));
    }
    Object.assign(context, {
      textAlign: "center",
      textBaseline: "bottom",
      fillStyle: themeColours.muted,
    });
    const xTicks = ticks(xs, width / 75, step);
    const xLabel = tickFormatter(xTicks, format);
    for (const tick of xTicks) {
      const half = context.measureText(xLabel(tick)).width / 2;
      context.fillText(xLabel(tick), Math.min(toX(tick), width - half), height - 1);
    }

    context.beginPath();
    context.rect(box.left - 3, 0, box.right - box.left + 7, box.bottom + 3);
    context.clip();
    const toPoints = ({ xs, ys }) => xs.map((x, index) => [toX(x), toY(ys[index])]);
    for (const each of series) {
      if (each.raw) line(context, toPoints(each.raw), each.colour, 1, 0.22);
      if (each.spreads) band(context, each, toPoints);
    }
    for (const each of series) {
      for (const { points, isDashed } of stretches(each, toPoints(each))) {
        context.setLineDash(isDashed ? [3, 4] : []);
        line(context, points, each.colour, isDashed ? 1.25 : 1.75, 1);
      }
      // The dot of a mean marks the last point that has the most seeds.
      const end = each.counts?.lastIndexOf(Math.max(...each.counts)) ?? -1;
      dot(context, toX(each.xs.at(end)), toY(each.ys.at(end)), each.colour, 2.5);
    }
    if (this.#pointer !== null) this.#paintPointer(context, box, toX, toY);
  }

  /** Draw the cursor or the dragged range, and a tooltip with each line's nearest point. */
  #paintPointer(context, box, toX, toY) {
    const at = this.#pointer;
    const from = this.#dragStartX;
    Object.assign(context, {
      fillStyle: themeColours.muted,
      globalAlpha: from === null ? 0.6 : 0.15,
    });
    context.fillRect(at, box.top, from === null ? 1 : from - at, box.bottom - box.top);
    context.globalAlpha = 1;
    const wanted = this.#toValue(at);
    const rows = this.#series.map((each) => {
      const gaps = each.xs.map((x) => Math.abs(x - wanted));
      const index = gaps.indexOf(Math.min(...gaps));
      dot(context, toX(each.xs[index]), toY(each.ys[index]), each.colour, 4);
      return { ...each, index, y: each.ys[index] };
    });
    setChildren(
      this.#tip,
      rows
        .sort((a, b) => b.y - a.y)
        .slice(0, MAX_TIP_ROWS)
        .map((row) =>
          h(
            "div",
            null,
            swatch(row.colour),
            rows.length > 1 && h("span.name", null, row.name),
            h("b", null, number(row.y, 5)),
            h("span.note", null, describePoint(row, row.index, this.#axis.format)),
          ),
        ),
      rows.length > MAX_TIP_ROWS &&
        h(".note", null, `${rows.length - MAX_TIP_ROWS} more are lower`),
    );
    const isLeft = at > box.right / 2;
    this.#tip.style.left = isLeft ? "" : `${at + 12}px`;
    this.#tip.style.right = isLeft ? `${box.right - at + 18}px` : "";
    this.#tip.hidden = false;
    // A wide tooltip is moved so that it stays on a narrow screen.
    this.#tip.style.translate = "";
    const { left, right } = this.#tip.getBoundingClientRect();
    this.#tip.style.translate = `${Math.max(-left, Math.min(0, document.body.clientWidth - right))}px`;
  }
}

function describePoint({ xs, raw, spreads, counts, total }, index, format) {
  const where = `at ${format(xs[index])}`;
  if (!counts) return raw ? `smoothed, ${where}` : where;
  const spread = counts[index] > 1 ? `± ${number(spreads[index], 3)} ` : "";
  return `${spread}${where}, ${counts[index]} of ${total} ${total === 1 ? "seed" : "seeds"}`;
}

/** Return the heights that a line and its band reach within a range of x, and just beside it. */
function valuesWithin({ xs, ys, spreads }, [left, right]) {
  return ys.flatMap((y, index) => {
    if (xs[index + 1] < left || xs[index - 1] > right) return [];
    return spreads ? [y - spreads[index], y + spreads[index]] : [y];
  });
}

/** Split a line into stretches. Those in which some of the seeds are missing are dashed. */
function stretches({ counts, total }, points) {
  const result = [];
  for (let index = 1; index < points.length; index++) {
    const isDashed = Boolean(counts) && Math.min(counts[index - 1], counts[index]) < total;
    if (result.at(-1)?.isDashed !== isDashed)
      result.push({ isDashed, points: [points[index - 1]] });
    result.at(-1).points.push(points[index]);
  }
  return result;
}

function band(context, { xs, ys, spreads, colour }, toPoints) {
  const edge = (sign) => toPoints({ xs, ys: ys.map((y, index) => y + sign * spreads[index]) });
  Object.assign(context, { fillStyle: colour, globalAlpha: 0.16 });
  context.beginPath();
  for (const [x, y] of [...edge(1), ...edge(-1).reverse()]) context.lineTo(x, y);
  context.fill();
}

/** Return the lowest and the highest value, moved apart by `margin` times their distance. */
function extent(values, margin) {
  if (!values.length) return [0, 1];
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const isFlat = high - low <= 1e-9 * Math.abs(high);
  const padding = isFlat ? Math.abs(high) * 0.1 || 1 : (high - low) * margin;
  return [low - padding, high + padding];
}

function ticks([low, high], count, stepOf) {
  const step = stepOf((high - low) / count);
  const first = Math.ceil(low / step);
  const length = Math.min(50, Math.floor(high / step) - first + 1) || 0;
  if (length < 2 && count < 8) return ticks([low, high], 1.5 * count, stepOf);
  return Array.from({ length }, (_, index) => (first + index) * step || 0);
}

/** Return `format`, or one with more digits if it would give two ticks the same label. */
function tickFormatter(values, format) {
  const areDistinct = new Set(values.map(format)).size === values.length;
  return areDistinct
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
