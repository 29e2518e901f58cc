// Build elements. Text always goes in as text, never as markup.

/** Create an element, as in `h("td.number", {title: "..."}, child)`. The default tag is div. */
export function h(spec, properties, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const { style, ...rest } = properties ?? {};
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  Object.assign(element, rest);
  setChildren(element, ...children);
  return element;
}

/** Replace an element's children. Lists are flattened, and false, null and "" are left out. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((each) => each || each === 0));
}

const lastData = new WeakMap();

/** Rebuild only when `data` has changed, so that hovering and selecting text are not disturbed. */
export function rebuildIfChanged(element, data, build) {
  const text = JSON.stringify(data);
  if (lastData.get(element) !== text) {
    lastData.set(element, text);
    setChildren(element, build());
  }
}

/** Make `elements` the children of `parent`, without moving those that are already in place. */
export function updateChildren(parent, elements) {
  for (const child of [...parent.children]) if (!elements.includes(child)) child.remove();
  elements.forEach((each, index) => {
    if (parent.children[index] !== each) parent.insertBefore(each, parent.children[index] ?? null);
  });
}

const ICONS = {
  play: "M5 3.5v9l7.5-4.5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  back: "M10 4L6 8l4 4",
  forward: "M6 4l4 4-4 4",
  previous: "M4.5 4v8M12 4L7.5 8 12 12z",
  next: "M11.5 4v8M4 4l4.5 4L4 12z",
  fit: "M8 2v3M8 11v3M2 8h3M11 8h3M8 4a4 4 0 1 0 0 8a4 4 0 1 0 0-8",
  expand: "M3 6V3h3M10 3h3v3M13 10v3h-3M6 13H3v-3",
  close: "M4 4l8 8M12 4l-8 8",
  theme: "M13 9.5A5.5 5.5 0 0 1 6.5 3 5.5 5.5 0 1 0 13 9.5z",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  const path = make("path");
  svg.setAttribute("viewBox", "0 0 16 16");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function iconButton(name, title, onclick) {
  return h("button.icon", { title, ariaLabel: title, onclick }, icon(name));
}

export const swatch = (colour) => h("span.swatch", { style: { background: colour } });
export const badge = (state) => h(`span.badge.${state}`, null, state);

export function section(title, ...tools) {
  const body = h("div");
  const head = h(".heading", null, h("h2", null, title), ...tools);
  return { body, element: h("section", { hidden: true }, head, body) };
}

/**
 * Call `paint(context, width, height)`, with sizes in CSS pixels, whenever the canvas is resized.
 * Returns a function that schedules a repaint.
 */
export function responsiveCanvas(canvas, paint) {
  let isQueued = false;
  const redraw = () => {
    if (isQueued) return;
    isQueued = true;
    requestAnimationFrame(() => {
      isQueued = false;
      const width = canvas.clientWidth;
      const height = canvas.clientHeight;
      const ratio = devicePixelRatio;
      if (!width || !height) return;
      canvas.width = Math.round(width * ratio);
      canvas.height = Math.round(height * ratio);
      const context = canvas.getContext("2d");
      context.scale(ratio, ratio);
      context.font = "11px system-ui, sans-serif";
      context.lineJoin = "round";
      paint(context, width, height);
    });
  };
  new ResizeObserver(redraw).observe(canvas);
  canvas.redraw = redraw;
  return redraw;
}

/** Build a report's sections. Each is a text, or a table of `[name, numbers, share, text]` rows. */
export function reportSections(sections) {
  const row = (tag, [name, numbers, , text]) =>
    h(
      "tr",
      null,
      [name, ...numbers.map((each) => each.replace("+/-", "±"))].map((each) => h(tag, null, each)),
      h(`${tag}.text`, null, text),
    );
  const table = ([head, ...rows]) =>
    h(
      "table.times",
      null,
      h("thead", null, row("th", head)),
      h(
        "tbody",
        null,
        rows.map((each) => row("td", each)),
      ),
    );
  return sections.map((each) =>
    typeof each === "string" ? h("p.note", null, each) : h(".scrolls", null, table(each)),
  );
}
