// Draws Plotly figures in the page's theme.
// A figure is {data, layout}. A colour may be "var(--name)", or "var(--name)/0.3" with opacity,
// and an axis may have a `unit`, which gives it human ticks.
import { element, findAll } from "../common/dom.js";
import { humanTicks } from "./ticks.js";

const figures = new Map();
const THEME_COLOUR = /^var\((--[\w-]+)\)(?:\/([\d.]+))?$/;
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const AXIS = {
  automargin: true,
  gridcolor: "var(--grid)",
  linecolor: "var(--line)",
  ticklabelstandoff: 4,
  zeroline: false,
};
const LAYOUT = {
  paper_bgcolor: "var(--card)/0",
  plot_bgcolor: "var(--card)/0",
  margin: { l: 52, r: 12, t: 8, b: 44 },
  hovermode: "closest",
  hoverlabel: {
    align: "left",
    bgcolor: "var(--card)",
    bordercolor: "var(--edge)",
    font: { color: "var(--ink)" },
  },
  legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
};

export const series = (index) => `var(--series-${index % 8})`;

/** Plotly reads tags in labels, and `%{…}` in hover text. */
export function plainText(text) {
  return String(text).replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function draw(box, figure) {
  const isNew = !figures.has(box);
  figures.set(box, figure);
  const { data, layout } = themed({ data: figure.data, layout: fullLayout(box, figure) });
  Plotly.react(box, data, layout, CONFIG);
  if (isNew) box.on("plotly_relayout", (change) => retick(box, change));
}

/** Draw the figures that the server put in `data-figure` attributes. */
export function drawAll(root) {
  for (const box of figures.keys()) {
    if (box.isConnected) continue;
    Plotly.purge(box);
    figures.delete(box);
  }
  for (const box of findAll("[data-figure]", root)) draw(box, JSON.parse(box.dataset.figure));
}

function fullLayout(box, { data, layout }) {
  const family = getComputedStyle(document.body).fontFamily;
  const full = { ...LAYOUT, font: { family, size: 12, color: "var(--muted)" }, ...layout };
  full.hoverlabel = { ...LAYOUT.hoverlabel, font: { ...LAYOUT.hoverlabel.font, family } };
  for (const letter of "xy") {
    const { unit, floor, title, ...axis } = layout[`${letter}axis`] ?? {};
    const span = axis.range ? shownSpan(axis) : dataSpan(data, letter, axis);
    full[`${letter}axis`] = {
      ...AXIS,
      ...(unit && span && ticksFor(box, letter, span)),
      ...axis,
      title: { text: title, standoff: 10, font: { size: 12 } },
    };
  }
  return full;
}

function ticksFor(box, letter, [low, high]) {
  const { unit, floor, type } = figures.get(box).layout[`${letter}axis`];
  const room = letter === "x" ? box.clientWidth / 85 : box.clientHeight / 45;
  const most = Math.max(4, Math.min(9, Math.floor(room)));
  return humanTicks(unit, low, high, { log: type === "log", floor, most });
}

function shownSpan(axis) {
  const ends = axis.range.map((end) => (axis.type === "log" ? 10 ** end : end));
  return ends.toSorted((a, b) => a - b);
}

function dataSpan(data, letter, axis) {
  const values = data
    .flatMap((trace) => trace[letter] ?? [])
    .filter((value) => value !== null && (axis.type !== "log" || value > 0));
  if (axis.rangemode === "tozero" && axis.type !== "log") values.push(0);
  return values.length ? extent(values) : null;
}

export function extent(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

function retick(box, change) {
  if (!Object.keys(change).some((key) => key.includes("range"))) return;
  const update = {};
  for (const letter of "xy") {
    const name = `${letter}axis`;
    if (!figures.get(box).layout[name]?.unit) continue;
    const { tickvals, ticktext } = ticksFor(box, letter, shownSpan(box.layout[name]));
    Object.assign(update, { [`${name}.tickvals`]: tickvals, [`${name}.ticktext`]: ticktext });
  }
  Plotly.relayout(box, update);
}

const colours = new Map();

/** A copy with theme colours resolved. Only keys that name a colour are read, never labels. */
function themed(value, key = "") {
  if (Array.isArray(value)) return value.map((item) => themed(item, key));
  if (value && typeof value === "object") {
    return Object.fromEntries(
      Object.entries(value).map(([name, item]) => [name, themed(item, name)]),
    );
  }
  const match = typeof value === "string" && key.includes("color") && THEME_COLOUR.exec(value);
  if (!match) return value;
  if (!colours.has(match[1])) colours.set(match[1], channels(match[1]));
  return `rgba(${colours.get(match[1])},${match[2] ?? 1})`;
}

function channels(name) {
  const probe = document.body.appendChild(element("i"));
  probe.style.color = `var(${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color
    .match(/[\d.]+/g)
    .slice(0, 3)
    .join();
}

addEventListener("themechange", () => {
  colours.clear();
  for (const [box, figure] of figures) if (box.isConnected) draw(box, figure);
});
