// Read the lines and polygons of a frame. docs/stream.md gives the forms that they may take.

import { colourOf, isNumberList, isNumeric, isObject, positive } from "./values.js";

const SHAPE_KEYS = ["points", "x", "y", "closed", "dashed", "width", "color"];

/** Add the shapes that a dict holds to the scene, and return the keys that held them. */
export function addShapes(scene, dict, group) {
  const nameOf = (key) => (group ? `${group}.${key}` : key);
  const used = [];
  if (Array.isArray(dict.points) && pointsOf(dict.points)) {
    // If a thing has `points`, its `width` is the thing's own, and not the width of the line.
    const isThing = "x" in dict || "position" in dict;
    const style = isThing ? { color: dict.color, closed: dict.closed } : dict;
    addShape(scene, pointsOf(dict.points), style, group);
    used.push(...(isThing ? ["points"] : SHAPE_KEYS.filter((key) => key !== "x" && key !== "y")));
  }
  for (const key of ["lines", "polygons"]) {
    const shapes = shapesIn(dict[key]);
    if (!shapes) continue;
    for (const shape of shapes) addListedShape(scene, shape, key === "polygons", nameOf(key));
    used.push(key);
  }
  return used;
}

/** Return the shapes of a list or a dict of them, or of just one. Numbers alone are no shapes. */
function shapesIn(value) {
  if (!(Array.isArray(value) || isObject(value)) || isNumberList(value)) return null;
  if (pointsOf(value) || "points" in value || "x" in value) return [value];
  const shapes = Object.values(value);
  return shapes.some((each) => !isNumeric(each)) ? shapes : null;
}

function addListedShape(scene, shape, isPolygon, name) {
  if (shape === null || shape.length === 0 || shape.points?.length === 0) return;
  const points = pointsOf(shape) ?? pointsOf(shape.points);
  if (!points) {
    scene.unshown.add(`${name} (${unequalLengths(shape) ?? "an item is no shape"})`);
    return;
  }
  const style = isObject(shape) ? shape : {};
  addShape(scene, points, { ...style, closed: isPolygon || style.closed }, name);
  for (const key in style) if (!SHAPE_KEYS.includes(key)) scene.unshown.add(`${name}.${key}`);
}

/** Describe a dict's `x` and `y` if they are arrays that differ in length. */
export function unequalLengths({ x, y }) {
  const isUnequal = Array.isArray(x) && Array.isArray(y) && x.length !== y.length;
  return isUnequal ? `x has ${x.length} values and y has ${y.length}` : null;
}

/**
 * Return a shape's points, with null for each gap, or return null if the value is no list of
 * points. A point is two or three numbers, or a dict with `x` and `y`. The value may also be the
 * arrays of all x and all y, in a dict or, if they are too long to be points, in a list.
 */
function pointsOf(value) {
  let points = value;
  const isTwoRows = Array.isArray(value) && value.length === 2 && value[0]?.length > 4;
  const [xs, ys] = isTwoRows ? value : [value?.x, value?.y];
  if (isNumberList(xs) && isNumberList(ys) && xs.length === ys.length)
    points = xs.map((x, index) => [x, ys[index]]);
  if (!Array.isArray(points) || isNumberList(points)) return null;
  const pairs = points.map((each) => (isObject(each) ? [each.x, each.y] : (each ?? [null, null])));
  if (!pairs.every((each) => isNumberList(each) && [2, 3].includes(each.length))) return null;
  return pairs.map(([x, y]) => (x === null || y === null ? null : [x, y]));
}

function addShape(scene, points, { closed, dashed, width, color }, name) {
  const count = points.filter(Boolean).length;
  if (count < 2) scene.unshown.add(`${name || "points"} (a shape has fewer than 2 points)`);
  if ((color ?? null) !== null && !colourOf(color)) scene.unshown.add(`${name}.color`);
  scene.shapes.push({
    points,
    isClosed: Boolean(closed) && count > 2,
    isDashed: Boolean(dashed),
    width: positive(width),
    colour: colourOf(color),
  });
}
