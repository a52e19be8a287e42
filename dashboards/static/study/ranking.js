// Answers the report's sliders by the rules of optimizer/preferences/ranking.py.
// A test holds the two equal.
import { meets } from "./bounds.js";

/** `points` are those that the server may name: stable, and checked on any held-out jobs. */
export function answerAmong(points, bounds, metrics) {
  const meetsAll = (figures) => bounds.every((bound) => meets(figures, bound));
  const isMeasured = (figures) => bounds.every(({ metric }) => figures[metric] != null);
  const predicts = bounds.some(({ metric }) => metrics.get(metric).predicted);
  const holds = (point) => !point.holdout || meetsAll(point.holdout);
  const group = (point) => 2 * !holds(point) + (predicts && !point.settled);
  const considered = points.filter((point) => [point.metrics, point.holdout ?? point.metrics].every(isMeasured));
  const matches = considered
    .filter((point) => meetsAll(point.metrics))
    .toSorted(
      (a, b) =>
        group(a) - group(b) ||
        a.metrics.avg_jct - b.metrics.avg_jct ||
        a.metrics.queues - b.metrics.queues ||
        a.id - b.id,
    );
  const [best] = matches;
  return {
    best,
    holds_out: best?.holdout ? holds(best) : null,
    match_count: matches.length,
    considered: considered.length,
    front_matches: matches.map((point) => point.id),
    bounds,
    all_required: true,
    ...{ parameters: [], nearest: [], relaxations: [], notices: [] },
  };
}
