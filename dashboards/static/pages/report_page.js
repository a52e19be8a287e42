// A study's report, which has no server to ask: everything comes from the file itself.
import { Problem } from "../common/api.js";
import { readView } from "../study/address.js";
import { pageData } from "../common/dom.js";
import { Sheets } from "../study/sheets.js";
import { Study } from "../study/study.js";

const { id, front, points, sheets, breakdowns, exports, answer, advice, ...made } = pageData();

function held(part, point, what) {
  if (part) return part;
  throw new Problem(
    `This report does not hold ${what}. For one that does, open point ${point} on the study’s ` +
      `page and press Report, or run \`queuetune report ${id} --point ${point}\`.`,
  );
}

const values = answer?.parameters.map(({ name, value }) => [name, value]) ?? [];
const opening = { ...readView(made.address), params: Object.fromEntries(values) };
const answers = new Sheets(sheets, points, front.metrics, { query: opening.query, answer });

const study = new Study({
  opening,
  answer: (address) => answers.answer(readView(address)),
  advice() {
    if (advice.refusal) throw new Problem(advice.refusal);
    return advice;
  },
  point: (point) => held(points[point], point, `point ${point}`),
  breakdown: (point) => held(breakdowns[point], point, "this point's tables and plots"),
  export: (point, to) => held(exports[point]?.[to], point, "this export"),
});

study.setFront(front, made.first_point);
