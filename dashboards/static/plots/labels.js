// Names beside markers, placed so that they cover neither each other nor the edge of the plot.
import { plainText } from "./plot.js";

const LINE = 16;
const MARKER = 12;
const SIDES = [
  ["top center", 0, 1],
  ["bottom center", 0, -1],
  ["middle right", 1, 0],
  ["middle left", -1, 0],
  ["top right", 1, 1],
  ["top left", -1, 1],
  ["bottom right", 1, -1],
  ["bottom left", -1, -1],
];
const ruler = document.createElement("canvas").getContext("2d");

export function labelWidth(name) {
  ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(name).width + 4;
}

/** For markers {name, x, y}, in pixels from the area's bottom left: Plotly's {text, side}. */
export function placeLabels(markers, area) {
  const frame = { x: area.width / 2, y: area.height / 2, ...area };
  const diamonds = markers.map(({ x, y }) => ({ x, y, width: MARKER, height: MARKER }));
  const placed = [];
  // The second round lets early names make way for later ones.
  for (const [index, marker] of [...markers.entries(), ...markers.entries()]) {
    const others = [...diamonds, ...placed.filter((_, at) => at !== index)];
    const cost = (box) =>
      others.reduce((sum, other) => sum + overlap(box, other), box.away) +
      3 * (box.width * box.height - overlap(box, frame));
    const boxes = choices(marker, markers.length);
    placed[index] = boxes.reduce((best, box) => (cost(box) < cost(best) - 0.5 ? box : best));
  }
  return placed;
}

/** Where markers coincide, blank lines stack their names above or below them. */
function choices({ name, x, y }, most) {
  const width = labelWidth(name);
  return Array.from({ length: most }, (_, away) =>
    SIDES.filter(([, , up]) => up || !away).map(([side, right, up]) => {
      const lines = [plainText(name), ...Array(away).fill("\u00a0")];
      return {
        side,
        away,
        text: (up > 0 ? lines : lines.toReversed()).join("<br>"),
        x: x + right * (width / 2 + MARKER / 2),
        y: y + up * (away + 1) * LINE,
        width,
        height: LINE,
      };
    }),
  ).flat();
}

function overlap(a, b) {
  const along = (centre, size) =>
    Math.min(a[centre] + a[size] / 2, b[centre] + b[size] / 2) -
    Math.max(a[centre] - a[size] / 2, b[centre] - b[size] / 2);
  return Math.max(0, along("x", "width")) * Math.max(0, along("y", "height"));
}
