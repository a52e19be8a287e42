// Answers the report's sliders by the rules of optimizer/preferences/ranking.py.
// A test holds the two equal.
import { meets } from "./bounds.js";

/** `points` are those that the server may name: stable, and checked on any held-out jobs. */
export function answerAmong(points, bounds) {
  const meetsAll = (figures) => bounds.every((bound) => meets(figures, bound));
  const isMeasured = (figures) => bounds.every(({ metric }) => figures[metric] != null);
  const considered = points.filter((point) => isMeasured(point.metrics));
  const matches = considered
    .filter((point) => meetsAll(point.metrics))
    .toSorted(
      (a, b) =>
        a.metrics.avg_jct - b.metrics.avg_jct ||
        a.metrics.queues - b.metrics.queues ||
        a.id - b.id,
    );
  const [best] = matches;
  return {
    best,
    holds_out: best?.holdout ? meetsAll(best.holdout) : null,
    match_count: matches.length,
    considered: considered.length,
    front_matches: matches.map((point) => point.id),
    bounds,
    all_required: true,
    ...{ parameters: [], nearest: [], relaxations: [], notices: [] },
  };
}
