// The light and dark themes, and the colours that canvases draw with.

const PALETTE = [
  "#3b82f6",
  "#f97316",
  "#10b981",
  "#e8459b",
  "#8b5cf6",
  "#eab308",
  "#06b6d4",
  "#ef4444",
  "#84cc16",
  "#a8764f",
  "#64748b",
  "#d946ef",
];
export const PALETTE_SIZE = PALETTE.length;
export const paletteColour = (index) => PALETTE[index % PALETTE_SIZE];

/** The current theme's colours, copied from the stylesheet because a canvas cannot use CSS. */
export const themeColours = {};
const system = matchMedia("(prefers-color-scheme: dark)");

function apply() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
  const style = getComputedStyle(root);
  for (const name of ["text", "muted", "line", "card", "stage", "accent"]) {
    themeColours[name] = style.getPropertyValue(`--${name}`).trim();
  }
  for (const canvas of document.querySelectorAll("canvas")) canvas.redraw?.();
}

export function toggleTheme() {
  const toDark = document.documentElement.dataset.theme !== "dark";
  if (toDark === system.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", toDark ? "dark" : "light");
  apply();
}

system.addEventListener("change", apply);
apply();
