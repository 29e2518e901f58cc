// Turn a frame's state into a scene: things (objects with a position), shapes, images, numbers to
// chart and words to print. docs/stream.md gives the rules.

import { paletteColour } from "../theme.js";

const MAX_DEPTH = 8;
const MAX_NUMBERS = 16;
const MAX_WORDS = 12;
const MAX_CHARTED_LIST = 8;
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const isNumeric = (value) => typeof value === "number" || value === null;
const isNumberList = (value) => Array.isArray(value) && value.every(isNumeric);
const isPair = (value) => isNumberList(value) && value.length === 2;
const positive = (value) => (Number.isFinite(value) && value > 0 ? value : undefined);

export function sceneOf(state) {
  const scene = { things: [], shapes: [], images: [], numbers: new Map(), words: new Map() };
  scene.unshown = new Set();
  const { view, ...rest } = state;
  if (isObject(view)) scene.view = { follow: view.follow, width: positive(view.width) };
  visit(scene, scene.view ? rest : state, { path: "", group: "", depth: 0 });
  return scene;
}

/**
 * Add a value to the scene. In `where`, `path` names the value, as in "road.cars[2]". `group` is
 * that name without its last list indices, and `key` is the value's key in its dict.
 */
function visit(scene, value, where) {
  const { path, group, depth } = where;
  if (depth > MAX_DEPTH) scene.unshown.add(group);
  else if (Array.isArray(value)) visitList(scene, value, where);
  else if (isObject(value)) visitObject(scene, value, where);
  else if (isNumeric(value) && scene.numbers.size < MAX_NUMBERS) scene.numbers.set(path, value);
  else if (!isNumeric(value) && scene.words.size < MAX_WORDS) scene.words.set(path, value);
  else scene.unshown.add(group);
}

function visitList(scene, list, { path, group, depth }) {
  const at = (index) => ({ path: `${path}[${index}]`, group, depth: depth + 1 });
  if (list.every(isPair)) {
    list.forEach(([x, y], index) => addThing(scene, { x, y }, at(index)));
  } else if (list.every(isNumberList)) {
    scene.unshown.add(`${group} (${list.length}×${list[0].length})`);
  } else if (list.some((each) => isObject(each) || Array.isArray(each))) {
    list.forEach((each, index) => each !== null && visit(scene, each, at(index)));
  } else if (list.length <= MAX_CHARTED_LIST) {
    list.forEach((each, index) => visit(scene, each, at(index)));
  } else {
    scene.unshown.add(`${group} (${list.length})`);
  }
}

function visitObject(scene, value, where) {
  if (typeof value.$image === "string") return addImage(scene, value);
  const { path, group, depth } = where;
  const used = new Set(addShapes(scene, value));
  const fields = withPosition(value);
  const column = [fields.x, fields.y].find(Array.isArray);
  const isThing = [fields.x, fields.y].every((each) => isNumeric(each) || isNumberList(each));
  if (isThing && column) {
    column.forEach((_, index) =>
      addThing(scene, rowOf(fields, index, column.length), { path: `${path}[${index}]`, group }),
    );
    for (const key in value) if (value[key]?.length === column.length) used.add(key);
  } else if (isThing) {
    addThing(scene, fields, where);
  }
  if (depth && (isThing || used.has("points"))) return; // The other keys are its properties.
  if (typeof value.image?.$image === "string" && Array.isArray(value.extent)) {
    addImage(scene, value.image, value.extent);
    used.add("image").add("extent");
  }
  for (const [key, each] of Object.entries(value)) {
    const name = path ? `${path}.${key}` : key;
    if (!used.has(key)) visit(scene, each, { path: name, group: name, depth: depth + 1, key });
  }
}

/** If the value has a `position` and no `x`, return it with `x` and `y` taken from that. */
function withPosition(value) {
  const { position } = value;
  if ("x" in value || !Array.isArray(position)) return value;
  const along = (axis) =>
    isNumberList(position) ? position[axis] : position.map((each) => each?.[axis]);
  return { ...value, x: along(0), y: along(1) };
}

/** Return one row of a dict of arrays. A value that is not an array of `count` is shared by all. */
function rowOf(columns, index, count) {
  return Object.fromEntries(
    Object.entries(columns).map(([key, each]) => {
      const isShared = !Array.isArray(each) || each.length !== count;
      return [key, isShared || (key === "color" && isRgb(each)) ? each : each[index]];
    }),
  );
}

function addThing(scene, fields, { path, group, key }) {
  const { x, y, id, heading, length, width, radius, color, label } = fields;
  if (!Number.isFinite(x) || !Number.isFinite(y)) return;
  const name = typeof id === "string" ? id : JSON.stringify(id);
  scene.things.push({
    key: (id ?? null) === null ? path || "thing" : `${group} ${name}`.trim(),
    id: id ?? key,
    ...{ group, fields, x, y, label },
    heading: Number.isFinite(heading) ? heading : undefined,
    length: positive(length) ?? positive(width),
    width: positive(width) ?? positive(length),
    radius: positive(radius),
    colour: colourOf(color),
  });
}

/** Add the value's lines and polygons to the scene, and return the keys that held them. */
function addShapes(scene, value) {
  const keys = ["points", "lines", "polygons"].filter((key) => Array.isArray(value[key]));
  for (const key of keys) {
    const list = value[key];
    const isOne = key === "points" || isNumberList(list[0]) || isNumeric(list[0]?.x);
    // If a thing has `points`, its `width` is the thing's own, and not the width of the line.
    const style = key === "points" && ("x" in value ? { color: value.color } : value);
    for (const each of isOne ? [{ ...style, points: list }] : list) {
      addShape(scene, Array.isArray(each) ? { points: each } : each, key === "polygons");
    }
  }
  return keys;
}

function addShape(scene, shape, isPolygon) {
  if (!Array.isArray(shape?.points)) return;
  const points = shape.points.map((each) => (isObject(each) ? [each.x, each.y] : each));
  scene.shapes.push({
    points: points.map((each) =>
      Number.isFinite(each?.[0]) && Number.isFinite(each[1]) ? each : null,
    ),
    isClosed: isPolygon || Boolean(shape.closed),
    isDashed: Boolean(shape.dashed),
    width: positive(shape.width),
    colour: colourOf(shape.color),
  });
}

function addImage(scene, { $image: address }, extent) {
  if (!address.startsWith("data:image/")) return;
  const isPlaced = extent?.length === 4 && extent.every(Number.isFinite);
  scene.images.push({ address, extent: isPlaced ? extent : undefined });
}

function isRgb(value) {
  return isNumberList(value) && (value.length === 3 || value.length === 4);
}

function colourOf(value) {
  if (typeof value === "string") return CSS.supports("color", value) ? value : undefined;
  if (Number.isInteger(value) || typeof value === "boolean") return paletteColour(Math.abs(value));
  if (!isRgb(value)) return undefined;
  const scale = value.every((each) => each <= 1) ? 255 : 1;
  const [red, green, blue] = value.map((each) => each * scale);
  const alpha = value[3] > 1 ? value[3] / 255 : (value[3] ?? 1);
  return `rgb(${red} ${green} ${blue} / ${alpha})`;
}

/** Decode the scene's images. A damaged one is left out, and is listed as not drawn. */
export async function withDecodedImages(scene) {
  const loads = await Promise.allSettled(
    scene.images.map(async (each) => {
      const picture = Object.assign(new Image(), { src: each.address });
      await picture.decode();
      return { ...each, picture };
    }),
  );
  const images = loads.map((each) => each.value).filter(Boolean);
  if (images.length < loads.length) scene.unshown.add("a damaged image");
  return { ...scene, images };
}
