// The Pareto plot: two metrics as axes, and a third as colour.
// A scene is {front, view, bounds, matches(point), best, marked}; see study.js.
import { allowed } from "../study/bounds.js";
import { plainText } from "./plot.js";
import { Scale } from "./scale.js";

export const BASELINE_COLOUR = "var(--series-1)";
const RAMP = [0, 1, 2].map((step) => [step / 2, `var(--ramp-${step})`]);
const LABEL_SIDES = {
  "top center": [0, 1],
  "bottom center": [0, -1],
  "middle right": [1, 0],
  "middle left": [-1, 0],
};

export function hoverText({ front, view }, item, names) {
  const figures = item[view.part];
  const title = item.name ? plainText(item.name) : `Point ${item.id}`;
  const lines = [...new Set([...names, ...front.objectives])]
    .filter((name) => front.metrics.has(name))
    .map((name) => `${front.label(name)}: <b>${plainText(front.format(name, figures[name]))}</b>`);
  return [`<b>${title}</b>${item.feasible === false ? " (ruled out)" : ""}`, ...lines].join("<br>");
}

export function pairFigure(scene, { width, height }) {
  const { front, view, best, marked } = scene;
  const drawable = (items) =>
    items.filter((item) => item?.[view.part]?.[view.x] != null && item[view.part][view.y] != null);
  const points = drawable(front.points);
  const baselines = drawable(front.baselines);
  const framed = [...points, ...baselines, ...drawable([best, ...marked])];
  const scale = (name, log) =>
    new Scale(
      front.metrics.get(name),
      framed.map((item) => item[view.part][name]),
      log,
    );
  const [x, y] = [scale(view.x, view.xlog), scale(view.y, view.ylog)];

  const trace = (items, name, marker, more = {}) => ({
    type: "scatter",
    mode: "markers",
    name,
    x: items.map((item) => x.place(item[view.part][view.x])),
    y: items.map((item) => y.place(item[view.part][view.y])),
    customdata: items.map((item) => item.id ?? null),
    hoverinfo: more.hoverinfo ?? "text",
    hovertext: more.hoverinfo
      ? null
      : items.map((item) => hoverText(scene, item, [view.x, view.y, view.colour])),
    marker,
    ...more,
  });
  const area = { width: 0.9 * (width - 130), height: 0.9 * (height - 90) };
  const sides = labelSides(baselines, area.width, (one) => [
    x.fraction(one[view.part][view.x]) * area.width,
    y.fraction(one[view.part][view.y]) * area.height,
  ]);
  const baselineTrace = (feasible, name, symbol) => {
    const own = baselines.filter((one) => one.feasible === feasible);
    const marker = {
      color: BASELINE_COLOUR,
      size: 11,
      symbol,
      line: { color: "var(--card)", width: 1.5 },
    };
    return trace(own, name, marker, {
      mode: "markers+text",
      text: own.map((one) => plainText(one.name)),
      textposition: own.map((one) => sides[baselines.indexOf(one)]),
      textfont: { color: "var(--ink)" },
      cliponaxis: false,
      legendrank: 2,
    });
  };
  const line = { color: "var(--card)", width: 0.8 };
  const stable = points.filter((point) => point.feasible);
  const matching = stable.filter(scene.matches);
  const data = [
    trace(
      drawable(front.others),
      "Dominated",
      { color: "var(--cloud)/0.55", size: 4 },
      { hoverinfo: "skip", legendrank: 5 },
    ),
    trace(
      stable.filter((point) => !scene.matches(point)),
      "Outside your bounds",
      { color: "var(--muted)", size: 7, symbol: "circle-open" },
      { legendrank: 4 },
    ),
    trace(
      points.filter((point) => !point.feasible),
      "Ruled out",
      { color: "var(--bad)", size: 8, symbol: "x" },
      { legendrank: 4 },
    ),
    trace(
      matching,
      "Front",
      { size: 9, line, ...colouring(scene, points, matching, width < 500) },
      { legendrank: 1 },
    ),
    baselineTrace(true, "Baselines", "diamond"),
    baselineTrace(false, "Ruled-out baselines", "diamond-open"),
    trace(
      drawable(marked),
      "Chosen",
      { symbol: "circle-open", size: 23, color: "var(--ink)", line: { width: 2 } },
      { hoverinfo: "skip", showlegend: false },
    ),
    trace(
      drawable([best]),
      "Best match",
      {
        symbol: "star",
        size: 17,
        color: "var(--series-2)",
        line: { color: "var(--card)", width: 1 },
      },
      { legendrank: 3 },
    ),
  ];
  const axis = (name, along) => ({
    ...along.axis(0.06),
    title: `${front.label(name)} · ${front.metrics.get(name).higher ? "higher" : "lower"} is better`,
  });
  return {
    data: data.filter((one) => one.x.length),
    layout: {
      xaxis: axis(view.x, x),
      yaxis: axis(view.y, y),
      showlegend: true,
      // Room enough as a rule, which saves Plotly from drawing again after it has measured.
      ...(width >= 700 && {
        margin: { l: 76, r: view.colour === "none" ? 16 : 104, t: 44, b: 52 },
      }),
      shapes: feasibleRegion(scene, x, y),
      uirevision: [view.x, view.y, view.xlog, view.ylog, view.part].join(),
    },
  };
}

function colouring({ front, view }, points, matching, isNarrow) {
  const metric = front.metrics.get(view.colour);
  const value = (point) => point[view.part][view.colour];
  if (!metric || points.some((point) => value(point) == null)) return { color: "var(--series-0)" };
  // One far-off point, such as the one that equals arrival order, would leave the rest one colour.
  const ranked = points.map(value).toSorted((a, b) => (metric.higher ? a - b : b - a));
  const scale = new Scale(metric, ranked.slice(ranked.length / 20), front.suitsLog(metric.name));
  const ticks = scale.ticks(5);
  return {
    color: matching.map((point) => scale.fraction(value(point))),
    cmin: 0,
    cmax: 1,
    colorscale: RAMP,
    reversescale: !metric.higher,
    colorbar: {
      title: {
        text: front.label(metric.name),
        side: isNarrow ? "bottom" : "right",
        font: { size: 12 },
      },
      ...(isNarrow && { orientation: "h", yref: "container", y: 0, yanchor: "bottom", ypad: 0 }),
      thickness: 8,
      len: 0.75,
      outlinewidth: 0,
      tickvals: ticks.tickvals.map((tick) => scale.fraction(tick)),
      ticktext: ticks.ticktext,
    },
  };
}

/** Put each name on the first side where it covers no other name or marker. */
function labelSides(items, width, pixels) {
  const taken = items.map((item) => [...pixels(item), 12]);
  const overlaps = ([x, y, span]) =>
    taken.filter(([a, b, other]) => Math.abs(x - a) < (span + other) / 2 && Math.abs(y - b) < 13)
      .length + (x - span / 2 < -40 || x + span / 2 > width + 40);
  return items.map((item) => {
    const [x, y] = pixels(item);
    const span = 6.5 * item.name.length;
    const choices = Object.entries(LABEL_SIDES).map(([side, [right, up]]) => ({
      side,
      box: [x + right * (span / 2 + 8), y + up * 15, span],
    }));
    const chosen = choices.toSorted((a, b) => overlaps(a.box) - overlaps(b.box))[0];
    taken.push(chosen.box);
    return chosen.side;
  });
}

export const REGION = {
  type: "rect",
  name: "Feasible region",
  layer: "below",
  fillcolor: "var(--series-2)/0.1",
  line: { color: "var(--series-2)/0.7", width: 1, dash: "dot" },
};

function feasibleRegion({ view, bounds }, x, y) {
  if (!bounds.some(({ metric }) => metric === view.x || metric === view.y)) return [];
  const sides = (name, scale) =>
    allowed(bounds, name, scale.value(-1), scale.value(2)).map((value) =>
      scale.log && value <= 0 ? scale.low : value,
    );
  const [[x0, x1], [y0, y1]] = [sides(view.x, x), sides(view.y, y)];
  return x0 < x1 && y0 < y1 ? [{ ...REGION, x0, x1, y0, y1 }] : [];
}
