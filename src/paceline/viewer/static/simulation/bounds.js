// Work out how much room a scene takes, and the camera that shows all of it.

export const EMPTY_BOUNDS = [Infinity, Infinity, -Infinity, -Infinity];
const IMAGE_GAP = 0.03;

/** Return the bounds `[left, bottom, right, top]`, enlarged to hold everything in the scene. */
export function boundsOf({ things = [], shapes = [], images = [] }, [left, bottom, right, top]) {
  const add = (x, y, reach = 0) => {
    left = Math.min(left, x - reach);
    right = Math.max(right, x + reach);
    bottom = Math.min(bottom, y - reach);
    top = Math.max(top, y + reach);
  };
  for (const { x, y, radius, length, width } of things)
    add(x, y, radius ?? (Math.max(length, width) / 2 || 0));
  for (const { points } of shapes) for (const point of points) if (point) add(point[0], point[1]);
  for (const { extent } of images) {
    if (!extent) continue;
    add(extent[0], extent[1]);
    add(extent[2], extent[3]);
  }
  return [left, bottom, right, top];
}

export function cameraThatFits([left, bottom, right, top], width, height, share) {
  const scale = share * Math.min(width / (right - left), height / (top - bottom));
  const middle =
    left <= right ? { x: left / 2 + right / 2, y: bottom / 2 + top / 2 } : { x: 0, y: 0 };
  return { ...middle, scale: scale > 1e-300 && scale < 1e300 ? scale : 40 };
}

/**
 * Give each image an `extent`, so that they are one unit high and lie side by side. There are as
 * many rows as suit a canvas whose width is `aspect` times its height.
 */
export function inRows(images, aspect) {
  const widths = images.map(({ picture }) => picture.width / picture.height);
  const rows = Math.max(1, Math.round(Math.sqrt(widths.reduce((a, b) => a + b, 0) / aspect)));
  const imagesInRow = Math.ceil(images.length / rows);
  let left = 0;
  return images.map((image, index) => {
    if (index % imagesInRow === 0) left = 0;
    const bottom = -Math.floor(index / imagesInRow) * (1 + IMAGE_GAP);
    const extent = [left, bottom, left + widths[index], bottom + 1];
    left = extent[2] + IMAGE_GAP;
    return { ...image, extent };
  });
}
