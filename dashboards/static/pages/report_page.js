// A study's report, which has no server to ask: everything comes from the file itself.
import { Problem } from "../common/api.js";
import { readView } from "../study/address.js";
import { readQuery } from "../study/bounds.js";
import { pageData } from "../common/dom.js";
import { answerAmong } from "../study/ranking.js";
import { Study } from "../study/study.js";

const { id, front, points, candidates, breakdowns, exports, ...opening } = pageData();

function held(part, point, what) {
  if (part) return part;
  throw new Problem(
    `This report does not hold ${what}. To add it: queuetune report ${id} --point ${point}`,
  );
}

function answer(query) {
  // The server answered the preference that the report was made with. Sliders go on from its bounds.
  if (opening.answer && query === readView(opening.view).query)
    return { ...opening.answer, parameters: [], goal: null };
  const bounds = readQuery(query).filter(({ metric }) => study.front.metrics.has(metric));
  const checked = candidates.map((id) => points[id]);
  return answerAmong(checked, bounds);
}

const study = new Study({
  view: opening.view,
  answer,
  point: (point) => held(points[point], point, `point ${point}`),
  breakdown: (point) => held(breakdowns[point], point, "this point's queues and plots"),
  export: (point, to) => held(exports[point]?.[to], point, "this export"),
});

study.setFront(front, opening.first_point);
