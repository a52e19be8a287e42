// Small displays of a point that several parts of the page share.
import { showProblem } from "../common/api.js";
import { button, element, fill, find, keepingFocus } from "../common/dom.js";
import { capitalized } from "../common/format.js";
import { series } from "../plots/plot.js";

/** Show why a part is missing, and offer to fetch it again if that could help. */
export function showFailure(box, problem, retry) {
  if ((box.problem ?? null) === (problem ?? null)) return;
  box.problem = problem;
  showProblem(box, problem, retry);
  if (problem?.mayPass) box.append(" ", button("link", "Try again", retry));
}

/** The values of `names`, each beside that of the baseline `against` on the same jobs. */
export function readings(front, point, { against, part, names = front.objectives } = {}) {
  const reading = (name) =>
    element(
      "span",
      {},
      element("small", {}, front.label(name).replace("Average", "Avg")),
      element("b", {}, front.figure(point, name, part)),
      against && element("small", {}, `${against.name}: ${front.figure(against, name, part)}`),
    );
  return element("span.readings", {}, names.map(reading));
}

/** The queues, each in its colour. A change of settings alone has none. */
export function queues(point, classes = "") {
  const part = ({ share }, index) =>
    element("span", { style: `--share: ${1000 * share}; --colour: ${series(index)}` });
  const item = ({ sentence }, index) =>
    element("li", {}, element("span.swatch", { style: `--colour: ${series(index)}` }), sentence);
  if (!point.queues.length) return null;
  return [
    element("div.shares", { "aria-hidden": "true" }, point.queues.map(part)),
    element(`ul.sentences${classes}`, {}, point.queues.map(item)),
  ];
}

/** The shares that queues are held to, and each setting beside today's. */
export function limits(point) {
  const item = (sentence) => element("li", {}, sentence);
  return point.limits.length ? element("ul.list.limits", {}, point.limits.map(item)) : null;
}

export const changeLine = ({ change }) => change && element("span.change", {}, capitalized(change));

export function verdictPill(verdict) {
  return element(
    `span.pill.${verdict.feasible ? verdict.state : "bad"}`,
    { title: verdict.message },
    verdict.feasible ? verdict.state : `ruled out: ${verdict.state}`,
  );
}

/** The verdicts on the searched and the held-out jobs, as rows of [label, verdict]. */
export function verdicts({ verdict, holdout_verdict: later }) {
  return later
    ? [
        ["Searched jobs: ", verdict],
        ["Held-out jobs: ", later],
      ]
    : [["Stability: ", verdict]];
}

export const ruledOutPill = (message) => element("span.pill.bad", { title: message }, "Ruled out");

/** What the front and the advice say of a point. */
export function highlightPills({ front, advice }, id) {
  const own = front.highlights.filter((highlight) => highlight.id === id);
  const [tone, verdict] = advice?.point ? ["good", "Advised"] : ["warn", "Not advised"];
  return [
    advice?.candidate === id && element(`span.pill.${tone}`, {}, verdict),
    own.map(({ label }) => element("span.pill.accent", {}, label)),
  ];
}

/** `html` is a message as dashboards/prose.py has escaped and worded it. */
export function note(html, isWarning = false) {
  return Object.assign(element(isWarning ? "p.note.warn" : "p.note"), { innerHTML: html });
}

export function redraw(selector, ...content) {
  const box = find(selector);
  keepingFocus(box, () => fill(box, content));
}

/** The objectives, then the other figures that an operator looks at. */
export function shownMetrics(front, points) {
  const some = (test) => points.some(({ metrics }) => test(metrics));
  const names = [
    ...front.objectives,
    ...(front.isOnSite ? ["avg_wait", "short_wait"] : []),
    ...["avg_jct", "avg_prederr", "p99_jct", "p99_prederr"],
    some((metrics) => metrics.avg_schederr !== metrics.avg_prederr) && "avg_schederr",
    ...["worst_class_jct", "worst_user_fairness", "utilization"],
    some((metrics) => metrics.preemptions > 0) && "preemptions",
    some((metrics) => metrics.wasted_gpu_seconds > 0) && "wasted_gpu_seconds",
  ];
  return [...new Set(names)].filter((name) => front.metrics.has(name));
}

export const rowHeader = (...content) => element("th", { scope: "row" }, content);
