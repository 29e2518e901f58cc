// Format numbers, durations and other values for display.

export const whole = (value) => Math.round(value).toLocaleString("en-US");

export function number(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-3 || size >= 1e12)) {
    return Number(value.toExponential(digits - 1)).toExponential();
  }
  return size >= 10 ** (digits - 1) ? whole(value) : String(Number(value.toPrecision(digits)));
}

/** Format a large number with a suffix, as in 250k or 6.4M. */
export function compact(value) {
  const size = Math.abs(value);
  const [unit, suffix] = size >= 1e9 ? [1e9, "B"] : size >= 1e6 ? [1e6, "M"] : [1e3, "k"];
  return (size >= 1e4 || (size >= 1e3 && size % 100 === 0)) && size < 1e12
    ? Number((value / unit).toPrecision(4)) + suffix
    : number(value);
}

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return "–";
  if (seconds < 60) return `${number(seconds, 3)} s`;
  const total = Math.round(seconds);
  const twoDigits = (value) => String(value % 60).padStart(2, "0");
  const minutes = Math.floor(total / 60);
  const hours = Math.floor(total / 3600);
  return hours
    ? `${hours}:${twoDigits(minutes)}:${twoDigits(total)}`
    : `${minutes}:${twoDigits(total)}`;
}

/** Format any value from a frame in at most 80 characters. */
export function plain(value) {
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : number(value, 5);
  const text = typeof value === "string" ? value : value === null ? "–" : toText(value);
  return text.length > 80 ? `${text.slice(0, 79)}…` : text;
}

const toText = (value) =>
  JSON.stringify(value, (_, each) => (each?.$image ? "an image" : (each?.$unknown ?? each)));

/** Round `size` up to 1, 2 or 5 times a power of ten. */
export function roundTickStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([1, 2, 5].find((each) => each * power >= size) ?? 10);
}
