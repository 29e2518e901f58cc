// Read a frame's state as things, shapes, images, numbers and words. docs/stream.md has the rules.

const [MAX_DEPTH, MAX_NUMBERS, MAX_WORDS, MAX_CHARTED_LIST] = [8, 16, 12, 8];
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const isNumeric = (value) => typeof value === "number" || value === null;
const isPoint = (value) => Number.isFinite(value?.[0]) && Number.isFinite(value?.[1]);
const positive = (value) => (Number.isFinite(value) && value > 0 ? value : undefined);

export function sceneOf(state) {
  const scene = { things: [], shapes: [], images: [], numbers: new Map(), words: new Map() };
  const { view, ...rest } = state;
  if (isObject(view)) scene.view = { follow: view.follow, width: positive(view.width) };
  visit(scene, scene.view ? rest : state, "", "", 0);
  return scene;
}

/** `path` names the value. `group` is the path without its place in a list. */
function visit(scene, value, path, group, depth) {
  if (depth > MAX_DEPTH) return;
  if (Array.isArray(value)) {
    if (
      !isObject(value.find(Boolean)) &&
      !Array.isArray(value[0]) &&
      value.length > MAX_CHARTED_LIST
    )
      return;
    value.forEach((each, index) => {
      const isNested = typeof each === "object" && each !== null;
      if (isNested || path === group) visit(scene, each, `${path}[${index}]`, group, depth + 1);
    });
  } else if (isObject(value)) {
    visitObject(scene, value, path, group, depth);
  } else if (isNumeric(value)) {
    if (scene.numbers.size < MAX_NUMBERS) scene.numbers.set(path, value);
  } else if (scene.words.size < MAX_WORDS) {
    scene.words.set(path, value);
  }
}

function visitObject(scene, value, path, group, depth) {
  if (typeof value.$image === "string") return addImage(scene, value);
  const own = new Set();
  if (Array.isArray(value.points)) {
    addShape(scene, value, Boolean(value.closed));
    if (depth) return;
    own.add("points");
  }
  if (isNumeric(value.x) && isNumeric(value.y)) {
    addThing(scene, value, path, group);
    if (depth) return;
  } else if (Array.isArray(value.x) && Array.isArray(value.y)) {
    value.x.forEach((_, index) => addThing(scene, rowOf(value, index), `${path}[${index}]`, group));
    if (depth) return;
    for (const key in value) if (value[key]?.length === value.x.length) own.add(key);
  }
  if (typeof value.image?.$image === "string" && Array.isArray(value.extent)) {
    addImage(scene, value.image, value.extent);
    own.add("image").add("extent");
  }
  for (const [key, each] of Object.entries(value)) {
    const name = path ? `${path}.${key}` : key;
    if ((key === "lines" || key === "polygons") && Array.isArray(each)) {
      for (const shape of isPoint(each[0]) ? [each] : each) {
        addShape(scene, Array.isArray(shape) ? { points: shape } : shape, key === "polygons");
      }
    } else if (!own.has(key)) {
      visit(scene, each, name, name, depth + 1);
    }
  }
}

/** One thing of a dict of arrays. A value that is no array of their length is shared by all. */
function rowOf(columns, index) {
  return Object.fromEntries(
    Object.entries(columns).map(([key, each]) => {
      const isOneColour = key === "color" && typeof each?.[0] === "number";
      const isColumn = Array.isArray(each) && each.length === columns.x.length && !isOneColour;
      return [key, isColumn ? each[index] : each];
    }),
  );
}

function addThing(scene, fields, path, group) {
  const { x, y, id, heading, length, width, radius, color, label } = fields;
  if (!Number.isFinite(x) || !Number.isFinite(y)) return;
  scene.things.push({
    key:
      id === undefined || id === null
        ? path || "thing"
        : `${group} ${JSON.stringify(id).replace(/^"|"$/g, "")}`.trim(),
    group,
    fields,
    x,
    y,
    id,
    label,
    heading: Number.isFinite(heading) ? heading : undefined,
    length: positive(length) ?? positive(width),
    width: positive(width) ?? positive(length),
    radius: positive(radius),
    colour: colourOf(color),
  });
}

function addShape(scene, shape, isClosed) {
  if (!Array.isArray(shape?.points)) return;
  scene.shapes.push({
    points: shape.points.map((each) => (isPoint(each) ? each : null)),
    isClosed,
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

function colourOf(value) {
  if (typeof value === "string") return CSS.supports("color", value) ? value : undefined;
  if (!Array.isArray(value) || value.length < 3 || !value.every(Number.isFinite)) return undefined;
  const scale = value.every((each) => each <= 1) ? 255 : 1;
  const [red, green, blue] = value.map((each) => each * scale);
  const alpha = value[3] > 1 ? value[3] / 255 : (value[3] ?? 1);
  return `rgb(${red} ${green} ${blue} / ${alpha})`;
}

/** Decode the scene's images. One that is damaged is left out, and said to be. */
export async function withPictures(scene) {
  const loads = await Promise.allSettled(
    scene.images.map(async (each) => {
      const picture = Object.assign(new Image(), { src: each.address });
      await picture.decode();
      return { ...each, picture };
    }),
  );
  const images = loads.map((each) => each.value).filter(Boolean);
  if (images.length < loads.length) scene.words.set("image", "cannot be shown");
  return { ...scene, images };
}
