// Looks a report's answers up in the sheets of optimizer/preferences/sheet.py. The order of the
// points, and how far each is from each stop of a slider, were all worked out there.
import { Problem } from "../common/api.js";
import { readQuery } from "./bounds.js";

const NEAREST = 3;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const least = (values) => Math.min(...values);

export class Sheets {
  /** `opening` is the {query, answer} that the report was made with, whose sheets come first. */
  constructor(sheets, points, opening) {
    Object.assign(this, { sheets, points, opening });
  }

  /** The nearest value that the report has answers for. */
  snap(query, bound) {
    const [sheet] = this.#read(query, {}).sheets;
    return stopOf(sheet, bound)?.asked.value ?? bound.value;
  }

  answer(query, params) {
    const held = query === this.opening.query && this.opening.answer;
    if (held && held.parameters.every(({ name, value }) => (params[name] ?? value) === value))
      return held;
    const { sheets, bounds } = this.#read(query, params);
    const [asked, onSchederr] = sheets.map((sheet) => this.#lookUp(sheet, bounds));
    const differs = onSchederr?.bounds.some(({ metric }, at) => metric !== bounds[at].metric);
    const given = asked.bounds.filter(({ parameter }) => parameter);
    return {
      ...asked,
      all_required: !held || held.all_required,
      parameters: given.map(({ value }, at) => ({ ...held.parameters[at], value })),
      ...(!asked.best && differs && { schederr: onSchederr, notices: [sheets[1].blame] }),
    };
  }

  #read(query, params) {
    const [first] = this.sheets;
    if (first[0].clause && query === this.opening.query) {
      const moved = (bound) => ({ ...bound, value: params[bound.parameter] ?? bound.value });
      return { sheets: first, bounds: this.opening.answer.bounds.map(moved) };
    }
    const { bounds, goal } = query === this.opening.query ? this.opening.answer : readQuery(query);
    const suits = ([sheet]) =>
      !sheet.clause &&
      spell(sheet.goal) === spell(goal) &&
      bounds.every((bound) => stopOf(sheet, bound));
    const sheets = bounds && this.sheets.find(suits);
    if (!sheets) throw new Problem("This report cannot answer that preference. Ask the server.");
    return { sheets, bounds };
  }

  #lookUp(sheet, bounds) {
    const stops = bounds.map((bound) => stopOf(sheet, bound));
    const clause = sheet.clause ?? { word: "and", parts: [...stops.keys()] };
    const over = (leaf, and, or) => fold(clause, stops.map(leaf), { and, or });
    const rows = sheet.points.map((id, at) => ({
      id,
      at,
      distance: over((stop) => stop.misses[at], sum, least),
    }));
    const matches = rows.filter(({ distance }) => !distance);
    const nearest = matches.length ? [] : rows.toSorted((a, b) => a.distance - b.distance);
    const [best] = matches;
    const isTested = best && this.points[best.id].holdout && over(mark(best, "?"), sum, sum) === 0;
    const joined = (word) => (parts) => `(${parts.join(` ${word} `)})`;
    const condition = over((stop) => stop.text, joined("and"), joined("or")).slice(1, -1);
    return {
      reading: `${condition} ${spell(sheet.goal)}`,
      best: best && this.points[best.id],
      holds_out: isTested ? over(mark(best, "-"), sum, least) === 0 : null,
      match_count: matches.length,
      considered: rows.length,
      front_matches: matches.map(({ id }) => id),
      goal: sheet.goal,
      bounds: stops.map((stop) => stop.read),
      nearest: nearest.slice(0, NEAREST).map(({ id }) => this.points[id]),
      relaxations: [],
      notices: sheet.notices,
    };
  }
}

const spell = ({ direction, metric }) => `${direction} ${metric}`;

/** Gives 1 for a stop at which a point's held-out jobs have this sign, and else 0. */
const mark = (row, sign) => (stop) => Number(stop.holds[row.at] === sign);

function stopOf(sheet, { metric, op, parameter, value }) {
  const isOwn = ({ asked }) =>
    asked.metric === metric && asked.op === op && (asked.parameter ?? null) === (parameter ?? null);
  const gap = ({ asked }) => Math.abs(asked.value - value);
  return sheet.stops.filter(isOwn).toSorted((a, b) => gap(a) - gap(b))[0];
}

function fold({ word, parts }, leaves, words) {
  return words[word](parts.map((part) => (part.word ? fold(part, leaves, words) : leaves[part])));
}
