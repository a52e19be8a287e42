// A preference's answer in words.
import { button, element } from "../common/dom.js";
import { counted, formatNumber } from "../common/format.js";
import { changeLine, note, readings } from "./widgets.js";

export function describeAnswer(study, scene, answer) {
  const link = (id, text = `point ${id}`) =>
    button("link", text, () => study.choose(id), { "data-key": `${text} ${id}` });
  const parts = { ...scene, study, link };
  const notes = ({ notices }) =>
    notices
      .filter((notice) => !scene.front.warnings.includes(notice))
      .map((notice) => note(notice));
  const outcome = (one) => [
    (one.by_advice ? advised : one.best ? match : noMatch)(parts, one),
    notes(one),
    element("p.caption", {}, `Read as: ${one.reading}`),
  ];
  if (!answer.schederr) return outcome(answer);
  const heading = "The same on schederr, the part of the error that the queues cause:";
  return [notes(answer), element("p", {}, heading), outcome(answer.schederr)];
}

/** A report that has been moved from its own question looks only among the points that it holds. */
const among = ({ considered, is_partial }) =>
  is_partial ? `the ${counted(considered, "point")} in this report` : counted(considered, "point");

function match({ study, front, link }, answer) {
  const { best, match_count, holds_out } = answer;
  const holds = holds_out
    ? element("p.good", {}, "✓ It also meets this on the held-out jobs.")
    : element("p.bad", {}, "✗ It misses this on the held-out jobs.");
  return element(
    "div.answer",
    {},
    element("b", {}, "★ Best match: ", link(best.id)),
    changeLine(study.withWords(best)),
    readings(front, best, { names: asked(front, answer, front.objectives) }),
    holds_out !== null && holds,
    element("p.muted", {}, `Matches: ${formatNumber(match_count)} of ${among(answer)}.`),
  );
}

function noMatch({ front, link }, answer) {
  const { considered, relaxations, nearest } = answer;
  const figures = (point) =>
    asked(front, answer).map((name) => `${front.metrics.get(name).label} ${front.figure(point, name)}`);
  const near = (point) => element("li", {}, link(point.id), `: ${figures(point).join(", ")}`);
  const item = ({ message, point }) => element("li", {}, `${message} `, link(point, "Show it"));
  if (!considered)
    return element("div.answer.none", {}, element("b", {}, "No point can be recommended."));
  return element(
    "div.answer.none",
    {},
    element("b", {}, `None of ${among(answer)} matches.`),
    relaxations.length > 0 && element("ul.list", {}, relaxations.map(item)),
    nearest.length > 0 && ["Nearest:", element("ul.list.nearest", {}, nearest.map(near))],
  );
}

/** A loss is measured beside today's policy, which only the advice does. */
function advised({ study, advice, best, link }) {
  const box = (kind, ...content) => element(`div.answer${kind}`, {}, content);
  const why = element("p.muted", {}, "Who loses is measured by the advice, at the top of the page.");
  if (study.advice.lookup.isPending)
    return box(".none", element("b.busy", {}, "Measuring who loses…"), why);
  if (!advice) {
    const when = study.isGrowing ? " until the study has stopped" : "";
    return box(".none", element("b", {}, `There is no answer${when}.`), why);
  }
  if (advice.point)
    return box("", element("b", {}, "★ Advised: ", link(advice.point)), best && changeLine(best), why);
  const isSure = advice.recommendation === "keep";
  return box(
    ".none",
    element("b", {}, isSure ? "Keep what runs today." : "Unsure, so change nothing yet."),
    advice.candidate && element("span", {}, "Turned down: ", link(advice.candidate)),
    why,
  );
}

/** The metrics that an answer's preference names, and then `others`. */
function asked(front, { bounds, goal }, others = []) {
  const names = new Set([...bounds.map(({ metric }) => metric), goal?.metric, ...others]);
  return [...names].filter((name) => front.metrics.has(name));
}
