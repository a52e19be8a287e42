// Every objective at once: one vertical axis each, better upwards, and one line for each point.
// Plotly's own parallel coordinates need WebGL and eval, which the pages' policy forbids.
import { allowed } from "../study/bounds.js";
import { BASELINE_COLOUR, REGION, byStanding, hoverText } from "./pair_figure.js";
import { labelWidth } from "./labels.js";
import { plainText } from "./plot.js";
import { Scale } from "./scale.js";

export function parallelFigure(scene, { width }) {
  const { front, view, best, marked, bounds } = scene;
  const names = [...new Set([...front.objectives, ...bounds.map((bound) => bound.metric)])].filter(
    (name) => front.metrics.has(name),
  );
  const drawable = (items) => items.filter((item) => item?.[view.part]);
  const framed = drawable([...front.points, ...front.baselines, best, ...marked]);
  const axes = names.map((name) => {
    const values = framed.map((item) => item[view.part][name]).filter((value) => value != null);
    const metric = front.metrics.get(name);
    const scale = new Scale(metric, values, front.suitsLog(name));
    const height = (value) => (metric.higher ? scale.fraction(value) : 1 - scale.fraction(value));
    return { metric, scale, height };
  });

  // A null after each point breaks the line, so that all lines are one trace.
  const along = (items, cell) =>
    items.flatMap((item) => [...axes.map((axis, at) => cell(item, axis, at)), null]);
  const trace = (items, name, color, thickness, more = {}) => ({
    type: "scatter",
    mode: "lines+markers",
    name,
    x: along(items, (item, axis, at) => at),
    y: along(items, (item, { metric, height }) => {
      const value = item[view.part][metric.name];
      return value == null ? null : height(value);
    }),
    customdata: along(items, (item) => item.id ?? null),
    hoverinfo: "text",
    hovertext: along(items, (item) => hoverText(scene, item, names)),
    line: { color, width: thickness },
    marker: { color, size: 3 + thickness },
    ...more,
  });
  const { matching, outside, ruledOut } = byStanding(scene, drawable(front.points));
  const baselines = drawable(front.baselines);
  const data = [
    trace(outside, "Outside your bounds", "var(--cloud)/0.5", 1, { legendrank: 4 }),
    trace(ruledOut, "Ruled out", "var(--bad)/0.3", 1, { legendrank: 4 }),
    trace(matching, "Front", "var(--series-0)/0.45", 1, { legendrank: 1 }),
    trace(baselines, "Baselines", BASELINE_COLOUR, 1.5, {
      line: { color: BASELINE_COLOUR, width: 1.5, dash: "dash" },
      marker: { color: BASELINE_COLOUR, size: 9, symbol: "diamond" },
      legendrank: 2,
    }),
    trace(drawable(marked), "Chosen", "var(--ink)", 2.5, { legendrank: 5 }),
    trace(drawable([best]), "Best match", "var(--series-2)", 3, { legendrank: 3 }),
  ];
  // In pixels: room for the first axis's ticks, and for the baselines' names after the last.
  const [before, after] = [50, 8 + Math.max(42, ...baselines.map(({ name }) => labelWidth(name)))];
  const step = (width - 8 - before - after) / (axes.length - 1);
  return {
    data: data.filter((one) => one.x.length),
    layout: {
      margin: { l: 4, r: 4, t: 8, b: 44 },
      showlegend: true,
      xaxis: {
        range: [-before / step, axes.length - 1 + after / step],
        tickvals: names.map((name, at) => at),
        ticktext: names.map((name) =>
          wrapped(front.label(name), step),
        ),
        tickfont: { color: "var(--ink)" },
        tickangle: 0,
        showline: false,
        gridcolor: "var(--edge)",
        fixedrange: true,
      },
      yaxis: { range: [-0.04, 1.04], visible: false, automargin: false, fixedrange: true },
      annotations: [...axes.flatMap(tickLabels), ...baselineNames(baselines, axes, view.part)],
      shapes: axes.flatMap((axis, at) => feasibleBand(axis, at, bounds)),
    },
  };
}

function wrapped(label, width) {
  const lines = [];
  for (const word of label.split(" ")) {
    const longer = lines.length && `${lines.at(-1)} ${word}`;
    if (longer && labelWidth(longer) < width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines.join("<br>");
}

function tickLabels({ scale, height }, at) {
  const ticks = scale.ticks(6);
  return ticks.tickvals.map((value, index) => ({
    x: at,
    y: height(value),
    text: ticks.ticktext[index],
    xanchor: "right",
    xshift: -7,
    showarrow: false,
    bgcolor: "var(--card)/0.85",
  }));
}

/** Names beside the last axis, pushed apart where they would overlap. */
function baselineNames(baselines, axes, part) {
  const { metric, height } = axes.at(-1);
  // A line of text, as a share of an axis. Names go down from their markers, but not below it.
  const LINE = 0.045;
  let ceiling = Infinity;
  return baselines
    .filter((one) => one[part][metric.name] != null)
    .map((one) => [one.name, height(one[part][metric.name])])
    .toSorted((a, b) => b[1] - a[1])
    .map(([name, y], at, all) => ({
      x: axes.length - 1,
      y: (ceiling = Math.max(Math.min(y, ceiling - LINE), LINE * (all.length - 1 - at))),
      text: plainText(name),
      font: { color: "var(--ink)" },
      xanchor: "left",
      xshift: 7,
      showarrow: false,
    }));
}

function feasibleBand({ metric, scale, height }, at, bounds) {
  if (!bounds.some((bound) => bound.metric === metric.name)) return [];
  const [low, high] = allowed(bounds, metric.name, scale.low, scale.high);
  const band = {
    xsizemode: "pixel",
    xanchor: at,
    x0: -7,
    x1: 7,
    y0: height(low),
    y1: height(high),
  };
  return low <= high
    ? [{ ...REGION, ...band, layer: "above", fillcolor: "var(--series-2)/0.25" }]
    : [];
}
