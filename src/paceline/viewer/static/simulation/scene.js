// Turn a frame's state into a scene: things (objects with a position), shapes, images, numbers to
// chart and words to print. Whatever is none of those is named in `unshown`. docs/stream.md gives
// the rules.

import { addShapes, unequalLengths } from "./shapes.js";
import {
  colourOf,
  isImage,
  isNumberList,
  isNumeric,
  isObject,
  isOneColour,
  positive,
} from "./values.js";

export const MAX_NUMBERS = 16;
export const MAX_LABELS = 300;
const MAX_DEPTH = 8;
const MAX_WORDS = 12;
const MAX_CHARTED_LIST = 8;
const MAX_UNPLACED_IMAGES = 16;
const DRAWN_KEYS = ["id", "heading", "length", "width", "radius", "label", "color"];
const isPair = (value) => isNumberList(value) && value.length === 2;
export const hasLabel = (thing) => (thing.label ?? "") !== "";

/** The numbers of the static layer never change, so with `isStatic` they are words, not charts. */
export function sceneOf(state, isStatic = false) {
  const scene = { things: [], shapes: [], images: [], numbers: new Map(), words: new Map() };
  Object.assign(scene, { unshown: new Set(), isStatic });
  const { view, ...rest } = state;
  const hasView = isObject(view) && ("follow" in view || "width" in view);
  if (hasView) {
    const { follow, width, ...others } = view;
    scene.view = { follow: follow ?? undefined, width: positive(width) };
    rest.view = others;
  }
  visitDict(scene, hasView ? rest : state, { path: "", group: "", depth: 0 });
  if (scene.things.filter(hasLabel).length > MAX_LABELS)
    scene.unshown.add(`labels past the first ${MAX_LABELS} in view`);
  return scene;
}

/**
 * Add a value to the scene. In `where`, `path` names the value, as in "road.cars[2]". `group` is
 * that name without its last list indices, and `key` is the value's key or its index in its list.
 */
function visit(scene, value, where) {
  const { path, group, depth } = where;
  const isCharted = isNumeric(value) && !scene.isStatic;
  if (depth > MAX_DEPTH) scene.unshown.add(`${group} (nested too deeply)`);
  else if (Array.isArray(value)) visitList(scene, value, where);
  else if (isImage(value)) addImage(scene, value, group);
  else if (isObject(value) && "$unknown" in value)
    scene.unshown.add(`${group} (${value.$unknown})`);
  else if (isObject(value)) visitDict(scene, value, where);
  else if (isCharted && scene.numbers.size < MAX_NUMBERS) scene.numbers.set(path, value);
  else if (!isCharted && scene.words.size < MAX_WORDS) scene.words.set(path, value);
  else scene.unshown.add(group);
}

const itemOf = ({ path, group, depth }, index) => ({
  path: `${path}[${index}]`,
  group,
  depth: depth + 1,
  key: index,
});

function visitList(scene, list, where) {
  if (list.every(isPair)) {
    list.forEach(([x, y], index) => addThing(scene, { x, y }, itemOf(where, index)));
  } else if (list.every(isNumberList)) {
    scene.unshown.add(`${where.group} (${list.length}×${list[0].length})`);
  } else if (list.some((each) => isObject(each) || Array.isArray(each))) {
    list.forEach((each, index) => each !== null && visit(scene, each, itemOf(where, index)));
  } else if (list.length <= MAX_CHARTED_LIST) {
    list.forEach((each, index) => visit(scene, each, itemOf(where, index)));
  } else {
    scene.unshown.add(`${where.group} (${list.length})`);
  }
}

function visitDict(scene, dict, where) {
  const { path, group, depth } = where;
  const nameOf = (key) => (path ? `${path}.${key}` : key);
  const used = new Set([...addShapes(scene, dict, group), ...addPlacedImage(scene, dict, group)]);
  const fields = withPosition(dict);
  const column = [fields.x, fields.y].find(Array.isArray);
  const isThing = [fields.x, fields.y].every((each) => isNumeric(each) || isNumberList(each));
  if (isThing && column) {
    addRows(scene, fields, column.length, where);
    // A state may hold such columns itself. Its other keys are then visited as usual.
    const isColumn = (value) =>
      Array.isArray(value) && value.length === column.length && !value.some(isObject);
    for (const key in dict) if (isColumn(dict[key])) used.add(key);
  } else if (isThing) {
    addThing(scene, fields, where);
  }
  for (const key in dict) {
    if (used.has(key)) continue;
    // A dict of empty arrays has no thing to click, so its other values are shown by themselves.
    if (column?.length === 0 && DRAWN_KEYS.includes(key)) continue;
    if (depth && isThing && column?.length !== 0)
      addImagesWithin(scene, dict[key], `${group}.${key}`);
    else if (depth && used.has("points")) scene.unshown.add(`${group}.${key}`);
    else visit(scene, dict[key], { path: nameOf(key), group: nameOf(key), depth: depth + 1, key });
  }
}

/** If the dict has a `position` and no `x`, return it with `x` and `y` taken from that. */
function withPosition(dict) {
  const { position } = dict;
  if ("x" in dict || !Array.isArray(position)) return dict;
  const along = (axis) =>
    isNumberList(position) ? position[axis] : position.map((each) => each?.[axis]);
  return { ...dict, x: along(0), y: along(1) };
}

/** Add a thing for each row of a dict of arrays. Any other value is shared by all the rows. */
function addRows(scene, columns, count, where) {
  const name = where.group || "things";
  if (unequalLengths(columns)) {
    scene.unshown.add(`${name} (${unequalLengths(columns)})`);
    return;
  }
  const shared = {};
  const ofEachRow = [];
  for (const [key, value] of Object.entries(columns)) {
    const isList = Array.isArray(value) && !(key === "color" && isOneColour(value));
    if (isList && value.length === count) ofEachRow.push(key);
    else if (isList && DRAWN_KEYS.includes(key))
      scene.unshown.add(`${name}.${key} (${value.length} values for ${count} things)`);
    else shared[key] = value;
  }
  for (let index = 0; index < count; index++) {
    const row = Object.fromEntries(ofEachRow.map((key) => [key, columns[key][index]]));
    addThing(scene, { ...row, ...shared }, itemOf(where, index));
  }
}

function addThing(scene, fields, { path, group, key }) {
  const { x, y, id = null, heading, length, width, radius, color = null, label } = fields;
  const name = group || "things";
  if (!Number.isFinite(x) || !Number.isFinite(y)) {
    scene.unshown.add(`${name} (a position is not a number)`);
    return;
  }
  const colour = colourOf(color);
  if (color !== null && !colour) scene.unshown.add(`${name}.color`);
  const idText = typeof id === "string" ? id : JSON.stringify(id);
  scene.things.push({
    key: id === null ? path || "thing" : `${group} ${idText}`.trim(),
    id: id === null ? undefined : idText,
    place: String(key),
    ...{ group, fields, x, y, label, colour },
    heading: Number.isFinite(heading) ? heading : undefined,
    length: positive(length) ?? positive(width),
    width: positive(width) ?? positive(length),
    radius: positive(radius),
  });
}

/** If the dict has an image and an `extent`, add that image, and return the keys that it took. */
function addPlacedImage(scene, dict, group) {
  if (!("extent" in dict)) return [];
  const key = "image" in dict ? "image" : Object.keys(dict).find((each) => isImage(dict[each]));
  if (key === undefined) return [];
  const { extent } = dict;
  const isValid = extent?.length === 4 && isNumberList(extent) && extent.every(Number.isFinite);
  const isPlaced = isValid && isImage(dict[key]);
  if (isPlaced) addImage(scene, dict[key], group || key, extent);
  else if (dict[key] !== null) scene.unshown.add(group ? `${group}.extent` : "extent");
  return isPlaced || dict[key] === null ? [key, "extent"] : ["extent"];
}

/** Add the images among a thing's properties. Its other properties show when it is clicked. */
function addImagesWithin(scene, value, name) {
  if (typeof value !== "object" || value === null) return;
  if (isImage(value)) {
    addImage(scene, value, name);
    return;
  }
  const used = isObject(value) ? addPlacedImage(scene, value, name) : [];
  for (const key in value) if (!used.includes(key)) addImagesWithin(scene, value[key], name);
}

function addImage(scene, { $image: address }, name, extent) {
  const hasRoom =
    extent || scene.images.filter((each) => !each.extent).length < MAX_UNPLACED_IMAGES;
  if (hasRoom && String(address).startsWith("data:image/"))
    scene.images.push({ address, name, extent });
  else scene.unshown.add(hasRoom ? name : `${name} (past ${MAX_UNPLACED_IMAGES} images)`);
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
  loads.forEach(({ value }, index) => {
    if (!value) scene.unshown.add(`${scene.images[index].name} (a damaged image)`);
  });
  return { ...scene, images: loads.map((each) => each.value).filter(Boolean) };
}
