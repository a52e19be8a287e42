// Bounds such as {metric: "avg_jct", op: "<=", value: 3600}, and the query text that says them.
import { DAY, HOUR, MINUTE, rounded } from "../common/format.js";

const SPANS = { d: DAY, h: HOUR, min: MINUTE, s: 1 };
const SIGNS = { "<=": "≤", ">=": "≥" };
const GOAL = / ?\b((?:minimize|maximize) \S+)$/;
const WRITTEN = /^(\S+) ([≤≥]) (-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(d|h|min|s|%)?$/;

export function meets(figures, { metric, op, value }) {
  const actual = figures[metric];
  if (actual == null) return false;
  if (actual === value) return op.includes("=") && op !== "!=";
  return op === "!=" || op.startsWith(actual < value ? "<" : ">");
}

/** The lowest and highest value of a metric that the bounds allow, within `low` and `high`. */
export function allowed(bounds, name, low, high) {
  const limits = (sign) =>
    bounds.filter(({ metric, op }) => metric === name && op[0] === sign).map(({ value }) => value);
  return [Math.max(low, ...limits(">")), Math.min(high, ...limits("<"))];
}

/** Three digits in a human unit, rounded to the loose side so that no match is lost. */
export function readable(metric, value) {
  if (metric.unit === "count") return Math.round(value);
  if (value <= 0) return 0;
  const [, span] = unitOf(metric, value);
  const step = 10 ** (Math.floor(Math.log10(value / span)) - 2);
  return rounded((metric.higher ? Math.floor : Math.ceil)(value / span / step) * step * span, 12);
}

export function writeBound(metric, op, value) {
  const [unit, span] = unitOf(metric, value);
  return `${metric.name} ${SIGNS[op] ?? op} ${rounded(value / span, 9)}${unit}`;
}

export const writeQuery = (terms, goal = "") => `${terms.join(" and ")} ${goal}`.trim();

/** An answer's bounds, each with the `term` that asks for it again. */
export const termsOf = ({ bounds, terms }) => bounds.map((one, at) => ({ ...one, term: terms[at] }));

/**
 * The {bounds, goal} of a text that the sliders wrote: of their own terms, and those of `answer`.
 * Any other text gives null, since the whole language is the server's to read.
 */
export function readQuery(metrics, text, answer) {
  const known = answer ? termsOf(answer) : [];
  const read = (term) => known.find((one) => one.term === term) ?? readBound(metrics, term);
  const bounds = text.replace(GOAL, "").split(" and ").filter(Boolean).map(read);
  return bounds.every(Boolean) ? { bounds, goal: GOAL.exec(text)?.[1] ?? "" } : null;
}

function readBound(metrics, term) {
  const [, name, sign, number, unit = ""] = WRITTEN.exec(term) ?? [];
  const metric = metrics.get(name);
  const units = { percent: ["%"], seconds: Object.keys(SPANS) }[metric?.unit] ?? [""];
  if (!metric || !units.includes(unit)) return null;
  const op = Object.keys(SIGNS).find((one) => SIGNS[one] === sign);
  return { metric: name, op, value: rounded(Number(number) * (SPANS[unit] ?? 1), 14), term };
}

function unitOf(metric, value) {
  if (metric?.unit === "percent") return ["%", 1];
  if (metric?.unit !== "seconds") return ["", 1];
  return Object.entries(SPANS).find(([, span]) => value >= 2 * span) ?? ["s", 1];
}
