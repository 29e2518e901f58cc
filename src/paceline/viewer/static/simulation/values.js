// Tell apart the kinds of value that a frame holds. NaN and infinity arrive as null.

import { PALETTE_SIZE, paletteColour } from "../theme.js";

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);
export const isNumeric = (value) => typeof value === "number" || value === null;
export const isNumberList = (value) => Array.isArray(value) && value.every(isNumeric);
export const isImage = (value) => isObject(value) && "$image" in value;
export const positive = (value) => (Number.isFinite(value) && value > 0 ? value : undefined);

const isRgb = (value) => isNumberList(value) && (value.length === 3 || value.length === 4);

/**
 * Whether the `color` of three or four things is one colour for them all, and not one for each.
 * Small whole numbers pick from the palette if, as a colour, they would be nearly black or unseen.
 */
export function isOneColour(value) {
  if (!isRgb(value)) return false;
  const arePlaces = value.every((each) => Number.isInteger(each) && each < PALETTE_SIZE);
  return !arePlaces || (value.every((each) => each <= 1) && value[3] !== 0);
}

export function colourOf(value) {
  if (typeof value === "string") return CSS.supports("color", value) ? value : undefined;
  if (Number.isInteger(value) || typeof value === "boolean") return paletteColour(Math.abs(value));
  if (!isRgb(value)) return undefined;
  const scale = value.every((each) => each <= 1) ? 255 : 1;
  const [red, green, blue] = value.map((each) => each * scale);
  const alpha = value[3] > 1 ? value[3] / 255 : (value[3] ?? 1);
  return `rgb(${red} ${green} ${blue} / ${alpha})`;
}
