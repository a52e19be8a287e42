// A report's answers, from the sheets of optimizer/preferences/sheet.py. They hold the points in
// the server's order, so the first that meets the bounds is the server's point.
import { Problem } from "../common/api.js";
import { meets, readQuery, readable, termsOf, writeBound } from "./bounds.js";
import { formatValue } from "../common/format.js";

const NEAREST = 3;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const ALL = { and: (parts) => parts.every(Boolean), or: (parts) => parts.some(Boolean) };
const DISTANCE = { and: sum, or: (parts) => Math.min(...parts) };
const joined = (word) => (parts) => `(${parts.join(` ${word} `)})`;
const TEXT = { and: joined("and"), or: joined("or") };

export class Sheets {
  /** `opening` is the {query, answer} that the report was made with, whose sheets come first. */
  constructor(sheets, points, metrics, opening) {
    Object.assign(this, { sheets, points, opening });
    this.metrics = new Map(metrics.map((metric) => [metric.name, metric]));
  }

  answer({ query, params }) {
    const held = query === this.opening.query && this.opening.answer;
    if (held && held.parameters.every(({ name, value }) => (params[name] ?? value) === value))
      return held;
    const { sheets, bounds, goal } = this.#read(query, params, held);
    const [asked, onSchederr] = sheets.map((sheet) => this.#lookUp(sheet, bounds));
    const blame = !asked.best && onSchederr && this.#blame(sheets[0], bounds, onSchederr);
    const moved = (one) => ({ ...one, value: params[one.name] ?? one.value });
    return {
      ...asked,
      all_required: !held || held.all_required,
      terms: bounds.map(({ term }) => term),
      goal_term: goal,
      parameters: held ? held.parameters.map(moved) : [],
      ...(blame && { schederr: onSchederr, notices: [blame] }),
    };
  }

  #read(query, params, held) {
    if (held && !held.by_advice) {
      const moved = (bound) => ({ ...bound, value: params[bound.parameter] ?? bound.value });
      return { sheets: this.sheets[0], bounds: termsOf(held).map(moved), goal: held.goal_term };
    }
    const written = readQuery(this.metrics, query, this.opening.answer);
    const suits = ([{ clause, goal, sliders, fixed }]) =>
      !clause &&
      spell(goal) === (written.goal || "minimize avg_jct") &&
      fixed.every((term) => written.bounds.some((bound) => bound.term === term)) &&
      written.bounds.every(
        ({ term, metric, op }) => fixed.includes(term) || sliders.includes(metric + op[0]),
      );
    const sheets = written && this.sheets.find(suits);
    if (!sheets)
      throw new Problem("This report cannot answer that preference. Ask on the study’s page.");
    return { sheets, ...written };
  }

  #lookUp(sheet, asked) {
    const bounds = asked.map((bound) => ({
      ...bound,
      metric: sheet.read_as[bound.metric],
      ...sheet.relative[bound.term],
    }));
    const clause = sheet.clause ?? { word: "and", parts: [...bounds.keys()] };
    const over = (leaf, words) => fold(clause, bounds.map(leaf), words);
    const names = [...new Set([sheet.goal.metric, ...bounds.map(({ metric }) => metric)])];
    const rows = rowsOf(sheet, names);
    const matches = rows.filter((row) => over((bound) => passes(row, bound), ALL));
    const best = this.points[matches[0]?.id];
    const isTested = best?.holdout && names.every((name) => name in best.holdout);
    const holds = (bound) => meets(best.holdout, { ...bound, value: bound.later ?? bound.value });
    const condition = over((bound) => bound.text ?? this.#write(bound), TEXT).slice(1, -1);
    return {
      reading: `${condition} ${spell(sheet.goal)}`.trim(),
      best,
      holds_out: isTested ? over(holds, ALL) : null,
      match_count: matches.length,
      considered: rows.length,
      is_partial: true,
      front_matches: matches.map(({ id }) => id),
      goal: sheet.goal,
      bounds,
      ...(best ? { nearest: [], relaxations: [] } : this.#misses(rows, bounds, over)),
      notices: sheet.notices,
    };
  }

  /** As optimizer/preferences/misses.py has it. */
  #misses(rows, bounds, over) {
    const distance = (row) => over((bound) => miss(row, bound), DISTANCE);
    const jct = ({ id }) => this.points[id].metrics.avg_jct;
    const ranked = rows.toSorted((a, b) => distance(a) - distance(b) || jct(a) - jct(b));
    const leads = bounds
      .filter(({ op }) => op !== "!=")
      .map((bound) => {
        const others = rows.filter((row) => over((one) => one === bound || passes(row, one), ALL));
        const gap = ({ measured }) => Math.abs(measured[bound.metric] - bound.value);
        return { bound, row: others.toSorted((a, b) => gap(a) - gap(b) || a.id - b.id)[0] };
      })
      .filter(({ row }) => row);
    // The server suggests the points that the search has settled, and those that it then measures.
    const measured = leads.length ? leads.map(({ row }) => row) : ranked.slice(0, 1);
    const nearest = ranked.filter((row) => row.isSettled || measured.includes(row));
    return {
      nearest: nearest.slice(0, NEAREST).map(({ id }) => this.points[id]),
      relaxations: leads.map(({ bound, row }) => ({
        point: row.id,
        message: `With ${this.#admitting(bound, row)}, point ${row.id} would match.`,
      })),
    };
  }

  #admitting({ metric: name, op }, { stored, measured }) {
    if (op === "=") return this.#write({ metric: name, op, value: measured[name] });
    const higher = op[0] === ">";
    const worse = (higher ? Math.min : Math.max)(stored[name], measured[name]);
    const value = readable({ ...this.metrics.get(name), higher }, worse);
    return this.#write({ metric: name, op: `${op[0]}=`, value });
  }

  #write({ metric, op, value }) {
    return writeBound(this.metrics.get(metric), op, value);
  }

  /** A sentence if wrong estimates leave no match, as optimizer/preferences/notices.py has it. */
  #blame({ errors }, bounds, onSchederr) {
    const blamed = bounds.find(({ metric, op, value }) => {
      const error = op[0] === "<" && errors[metric];
      return error && value < error.blurred && (value < error.lowest || onSchederr.best);
    });
    if (!blamed) return null;
    const lowest = formatValue("percent", errors[blamed.metric].lowest);
    const said = `With these run-time estimates the lowest ${blamed.metric} is ${lowest}.`;
    return `${said} Improve the estimates, and choose the queues by schederr.`;
  }
}

/** The points that have these figures, as the search stored them and as measured since. */
function rowsOf({ points, figures, checked, exact }, names) {
  const isPredicted = names.some((name) => figures[name].predicted);
  const row = (id, at) => {
    const own = (kind) => Object.fromEntries(names.map((name) => [name, figures[name][kind][at]]));
    const isSettled = checked[at] && (exact[at] || !isPredicted);
    return { id, stored: own("stored"), measured: own("measured"), isSettled };
  };
  return points.map(row).filter(({ stored }) => names.every((name) => stored[name] !== null));
}

const passes = ({ stored, measured }, bound) => meets(stored, bound) && meets(measured, bound);

function miss({ measured }, bound) {
  if (meets(measured, bound)) return 0;
  const gap = Math.abs(measured[bound.metric] - bound.value);
  return Math.log1p(gap / Math.max(Math.abs(bound.value), 0.01)) + 1e-12;
}

const spell = ({ direction, metric }) => `${direction} ${metric}`;

function fold({ word, parts }, leaves, words) {
  return words[word](parts.map((part) => (part.word ? fold(part, leaves, words) : leaves[part])));
}
