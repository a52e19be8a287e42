// A study's report, which has no server to ask: everything comes from the file itself.
import { Problem } from "../common/api.js";
import { meets, readQuery } from "../study/bounds.js";
import { pageData } from "../common/dom.js";
import { Study } from "../study/study.js";

const { id, front, first_point: firstPoint, points, breakdowns, exports } = pageData();

function held(part, point, what) {
  if (part) return part;
  throw new Problem(
    `This report does not hold ${what}. To add it: queuetune report ${id} --point ${point}`,
  );
}

/** As the server answers, but among the front alone. */
function answer(query) {
  const bounds = readQuery(query).filter(({ metric }) => study.front.metrics.has(metric));
  const meetsAll = (figures) => bounds.every((bound) => meets(figures, bound));
  const holdsOut = (point) => point.holdout && meetsAll(point.holdout);
  const matches = study.front.points
    .filter((point) => meetsAll(point.metrics))
    .toSorted((a, b) => holdsOut(b) - holdsOut(a) || a.metrics.avg_jct - b.metrics.avg_jct);
  return {
    best: matches[0],
    holds_out: matches.length ? holdsOut(matches[0]) : null,
    match_count: matches.length,
    considered: study.front.points.length,
    front_matches: matches.map((point) => point.id),
    bounds,
    all_required: true,
    ...{ parameters: [], nearest: [], relaxations: [], notices: [] },
  };
}

const study = new Study({
  answer,
  point: (point) => held(points[point], point, `point ${point}`),
  breakdown: (point) => held(breakdowns[point], point, "this point's queues and plots"),
  export: (point, to) => held(exports[point]?.[to], point, "this export"),
});

study.setFront(front, firstPoint);
