// Points and baselines side by side.
import { button, element, find, table } from "../common/dom.js";
import { capitalized } from "../common/format.js";
import { limits, queues, redraw, rowHeader, shownMetrics, verdictPill, verdicts } from "./widgets.js";

// Each gets a row of its own where the compared points differ in it.
const SETTINGS = {
  backfill: "Backfill",
  reclaim: "Evicts jobs",
  slurm_mapping: "Slurm mapping",
  points: "Priority points",
  min_efficiency: "Least efficiency",
  efficiency_step: "Efficiency step",
};

/** Of `items`, a point has an `id` and a baseline a `name`. */
export function showComparison(study, { front, view }, items) {
  find("#comparison").hidden = !items.length;
  find("#comparison").style.setProperty("--columns", items.length);
  const points = items.filter(({ id }) => id);
  const header = ({ id, name }) =>
    element(
      "th",
      {},
      id ? button("link", `Point ${id}`, () => study.choose(id)) : baselineName(view, name),
      button("button.quiet", "×", () => study.toggleCompared(id ?? name), {
        "aria-label": `Stop comparing ${name ?? `point ${id}`}`,
      }),
    );
  const row = (label, cell) =>
    element("tr", {}, rowHeader(element("span", {}, label)), items.map(cell));
  const words = (label, of, ofToday = "–") =>
    points.length > 0 &&
    row(label, (item) =>
      element("td.wrap", {}, item.id ? of(item) : item.name === "today" ? ofToday : "–"),
    );
  const settingRow = ([name, label]) => {
    const text = ({ config }) => ({ true: "yes", false: "no" })[config[name]] ?? config[name];
    const queued = points.filter((point) => point.queues.length);
    const differs = new Set(queued.map(text)).size > 1;
    const cell = (item) => element("td", {}, (queued.includes(item) ? text(item) : null) ?? "–");
    return differs && row(label, cell);
  };
  const teams = [...front.metrics.values()].filter((one) => front.isOnSite && one.of_some_jobs);
  const metrics = new Set([...shownMetrics(front, items), ...teams.map(({ name }) => name)]);
  const metricRow = (name) => {
    const shown = (value) => front.format(name, value);
    const ranked = front
      .values(name, items)
      .toSorted((a, b) => front.order(name, a, b))
      .map(shown);
    const isBest = (text) => text === ranked[0] && text !== ranked.at(-1);
    return row(front.label(name), (item) =>
      element(
        isBest(shown(item.metrics[name])) ? "td.best" : "td",
        {},
        front.figure(item, name),
        item.holdout && element("small", {}, ` held out: ${front.figure(item, name, "holdout")}`),
      ),
    );
  };
  const stability = (item) =>
    verdicts(item).map(([label, verdict]) =>
      element("div", {}, item.holdout && element("small", {}, label), verdictPill(verdict)),
    );
  const today = front.baseline(view.today);
  const addToday = () => study.toggleCompared(view.today);
  redraw(
    "#comparison",
    element(
      "div.spread",
      {},
      element("h2", {}, "Side by side"),
      today && !items.includes(today) && button("button", "Add today", addToday),
    ),
    items.length === 1 && element("p.muted", {}, "Choose another point, and press Compare."),
    table(
      [element("td"), items.map(header)],
      [
        points.some(limits) && words("Settings", (point) => limits(point) ?? "As today", "As today"),
        words("Queues", (point) => queues(point, ".small") ?? "None added", "None added"),
        words("Rules", ({ rules }) => rules.join(" "), "As today"),
        Object.entries(SETTINGS).map(settingRow),
        [...metrics].map(metricRow),
        row("Stability", (item) => element("td", {}, stability(item))),
      ],
    ),
  );
}

function baselineName({ today }, name) {
  if (name === "today") return "Today";
  return name === today ? `Today: ${name}` : name;
}
