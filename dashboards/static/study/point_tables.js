// The highlighted points, and the table of the front.
import { button, element, table } from "../common/dom.js";
import { counted } from "../common/format.js";
import {
  changeLine,
  highlightPills,
  note,
  readings,
  redraw,
  rowHeader,
  ruledOutPill,
} from "./widgets.js";

const FIRST_ROWS = 10;

export function showPicks(study, { front, view, advice }) {
  const pick = ({ id, label }) => {
    const point = front.points.find((one) => one.id === id);
    const title = [element("b", {}, label), element("small.muted", {}, `Point ${id}`)];
    return button(
      "card.pick",
      [element("span.spread", {}, title), changeLine(point), readings(front, point, view)],
      () => study.choose(id),
      { "data-key": label, "aria-pressed": String(id === view.point) },
    );
  };
  redraw("#picks", front.highlights.map(pick));
  const jobs = view.part === "holdout" ? "held-out" : "searched";
  const about = `These points span the front, in one replay of the ${jobs} jobs. `;
  redraw("#picks-note", front.highlights.length > 0 && [about, advised(advice)]);
  const trust = front.trust;
  redraw(
    "#warnings",
    front.warnings.map((html) => note(html, !front.highlights.length)),
    trust && note(trust.summary, trust.verdict === "poor"),
  );
}

/** A card that beats today in one replay must not pass for advice. */
function advised(advice) {
  if (!advice) return null;
  if (advice.point) return `The advice is to change to point ${advice.point}.`;
  return element("b", {}, "The advice is to apply none of them.");
}

/** `view.sort` is a metric, with a minus in front if the worst comes first. */
export function showPoints(study, scene) {
  const { front, view } = scene;
  const extra = (front.isOnSite ? ["avg_wait"] : ["p99_jct", "queues"]).filter((name) =>
    front.metrics.has(name),
  );
  const names = [...new Set([...front.objectives, ...extra])];
  const by = names.find((name) => [name, `-${name}`].includes(view.sort)) ?? names[0];
  const sign = view.sort === `-${by}` ? -1 : 1;
  const value = (item) => item[view.part]?.[by];
  const points = front.points
    .filter(scene.matches)
    .toSorted((a, b) => sign * front.order(by, value(a), value(b)));

  const header = (name) => {
    const ascending = front.metrics.get(name).higher === sign < 0;
    const click = () => study.change({ sort: name === by && sign > 0 ? `-${name}` : name });
    return element(
      "th",
      { "aria-sort": name === by && (ascending ? "ascending" : "descending") },
      button("link", front.label(name), click, { "data-key": name }),
    );
  };
  const cells = (item) => {
    const key = item.id ?? item.name;
    const compare = {
      type: "checkbox",
      checked: view.compare.includes(key),
      "aria-label": `Compare ${item.name ?? `point ${key}`}`,
      "data-key": `compare ${key}`,
      change: () => study.toggleCompared(key),
    };
    const figure = (name) =>
      item.name && name === "queues" ? "" : front.figure(item, name, view.part);
    return [
      front.isOnSite && element("td.text.wrap.extra", {}, changeLine(item)),
      names.map((name) => element("td", {}, figure(name))),
      element("td", {}, element("input", compare)),
    ];
  };
  const pointRow = (point) => {
    const { id, feasible } = point;
    const open = button("link", `Point ${id}`, () => study.choose(id), { "data-key": `open ${id}` });
    return element(
      "tr",
      { "aria-current": id === view.point && "true" },
      rowHeader(open, highlightPills(scene, id), !feasible && ruledOutPill()),
      cells(point),
    );
  };
  const baselineRow = (baseline) =>
    element(
      "tr.muted",
      {},
      rowHeader(
        baseline.name,
        element("span.pill", {}, "Baseline"),
        !baseline.feasible && ruledOutPill(),
      ),
      cells(baseline),
    );
  const showsAll = view.rows === "all";
  const toggle = () => study.change({ rows: showsAll ? null : "all" });
  const offer = showsAll ? "Show fewer" : `Show all ${points.length}`;
  const matching = points.length < front.points.length ? `${points.length} of ` : "";
  const rows = points.slice(0, showsAll ? undefined : FIRST_ROWS);
  redraw(
    "#points",
    element(
      "div.spread",
      {},
      element(
        "h2",
        {},
        `The front: ${matching}${counted(front.points.length, "point")}`,
        view.part === "holdout" && ", on the held-out jobs",
      ),
      points.length > FIRST_ROWS && button("button", offer, toggle, { "data-key": "more" }),
    ),
    table(
      [
        element("th", {}, "Point"),
        front.isOnSite && element("th.text.extra", {}, "Change"),
        names.map(header),
        element("th", {}, "Compare"),
      ],
      [rows.map(pointRow), front.baselines.map(baselineRow)],
    ),
    [...rows, ...front.baselines].some((item) =>
      names.some((name) => front.figure(item, name, view.part).startsWith("~")),
    ) && element("p.caption", {}, "~ is from a sample of the jobs."),
  );
}
