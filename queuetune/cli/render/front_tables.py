"""Fronts and points as tables and sentences. Commands import this only when they print."""

import math
from collections.abc import Mapping, Sequence

from queuetune.base.words import all_of
from queuetune.cli.render.output import paragraph, print_commands, print_table, print_trust, say
from queuetune.optimizer.front import BaselinePoint, Figures, Front, Point
from queuetune.optimizer.parts import size_of
from queuetune.optimizer.preferences.answer import Answer
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.change_wording import change_phrase
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import (
    describe_jobs,
    describe_limits,
    describe_rules,
    describe_weights,
    format_duration,
    format_figure,
    format_metric,
    has_queues,
)
from queuetune.storage.records import Study

_SHOWN_POINTS = 12
_USUAL_METRICS = (
    *("avg_jct", "p99_jct", "avg_wait", "short_wait", "avg_prederr", "avg_schederr"),
    *("avg_fairness", "worst_class_jct", "worst_user_fairness", "utilization", "preemptions"),
)


def print_front(study: Study, front: Front, *, everything: bool = False) -> None:
    say()
    paragraph(_headline(study))
    if not front.front:
        return
    labels: dict[int, str] = {}
    for kind, label in front.labels.items():
        point_id = front.highlights[kind]
        labels[point_id] = f"{labels[point_id]}, {label}" if point_id in labels else label
    shown = front.front if everything else _thinned(front.front, labels)
    say()
    print_figures([*shown, *front.baselines], front.objectives, labels, study.settings.site)
    if len(shown) < len(front.front):
        say(
            f"These are {len(shown)} of the front's {len(front.front)} points. "
            f"`queuetune show {study.id} --all` lists every one."
        )
    for warning in front.warnings:
        say()
        paragraph(warning)
    print_trust(front.trust)


def print_figures(
    rows: Sequence[Point | BaselinePoint],
    metrics: Sequence[str],
    labels: Mapping[int, str],
    site: Site | None,
) -> None:
    """Each metric on the searched jobs, and beside it on the held-out ones.

    On a site, what each point changes follows, since it is too long for a column.
    """
    held_out = any(row.holdout for row in rows)
    flagged = any(map(_stability, rows))
    metrics = [name for name in metrics if name != "queues"]
    headers = ["", "id"] if site else ["", "id", "queues"]
    leading = len(headers)
    for name in metrics:
        # On two lines, so that three objectives fit a terminal.
        headers += ["\n".join(name.rsplit("_", 1)), "held\nout"][: 1 + held_out]
    table = []
    for row in rows:
        if isinstance(row, Point):
            cells = [labels.get(row.id, ""), str(row.id), str(len(row.config.queues))]
        else:
            cells = [f"  {row.name}", "", ""]
        del cells[leading:]
        for name in metrics:
            cells += [format_figure(x, name) for x in (row, row.holdout_evaluation)[: 1 + held_out]]
        table.append([*cells, _stability(row)] if flagged else cells)
    points = [row for row in rows if isinstance(row, Point)]
    if len(points) < len(rows):
        table[len(points) : len(points)] = [[""], ["baselines"]]
    print_table([*headers, "stability"] if flagged else headers, table)
    say()
    if site:
        changes = ([str(point.id), change_phrase(point.config, site)] for point in points)
        print_table(["id", "change"], changes, text_columns=2)
        say()
    if any(cell.startswith("~") for cells in table for cell in cells):
        say("~ is from a sample of the jobs, and ± is its standard error.")
    first_of_each = {_stability(row): row for row in reversed(rows) if _stability(row)}
    for warning, row in sorted(first_of_each.items()):
        who = f"point {row.id}" if isinstance(row, Point) else row.name
        verdict = row.ruled_out or row.verdict
        paragraph(f"{warning.capitalize()} (such as {who}): {verdict.message}")


def print_point(
    point: Point, metrics: Sequence[str], site: Site | None, *, brief: bool = False
) -> None:
    """What it changes, and its figures with their intervals: `metrics`, and unless brief, more."""
    config = point.config
    if has_queues(config, site):
        gets = describe_weights(config, point.target, site)
        queues = [[x.name, describe_jobs(config, i), gets[i]] for i, x in enumerate(config.queues)]
        print_table(["queue", "takes", "gets"], queues, text_columns=2)
        say()
    if not site:
        say(_mode_settings(config))
    for sentence in describe_limits(config, site):
        paragraph(sentence)
    paragraph(" ".join(describe_rules(config, point.target, site)))
    say()
    names = dict.fromkeys([*metrics, *([] if brief else distinct(_USUAL_METRICS, point))])
    headers = ["metric", "searched jobs", "95% interval", "held-out jobs", "95% interval"]
    rows = [
        [
            name,
            format_figure(point, name),
            _interval(name, point.intervals),
            format_figure(point.holdout_evaluation, name),
            _interval(name, point.holdout_intervals),
        ]
        for name in names
        if name in point.metrics and name != "queues"
    ]
    if point.holdout is None:
        headers, rows = ["metric", "value", "95% interval"], [row[:3] for row in rows]
    print_table(headers, rows)
    say()
    if not brief:
        paragraph(f"Stability: {point.verdict.message or point.verdict.state}")
        if point.holdout_verdict and point.holdout_verdict != point.verdict:
            paragraph(f"On the held-out jobs: {point.holdout_verdict.message}")


def print_answer(
    answer: Answer, objectives: Sequence[str], site: Site | None, *, others: bool = True
) -> None:
    asked = list(dict.fromkeys([answer.goal.metric, *(bound.metric for bound in answer.bounds)]))
    say(f"Read as: {answer.reading}\n")
    for notice in answer.notices:
        paragraph(notice)
        say()
    if best := answer.best:
        also = " It also meets the query on the held-out jobs." if answer.holds_out else ""
        say(
            f"{answer.match_count:,} of {answer.considered:,} points match. "
            f"The best is point {best.id}.{also}\n"
        )
        print_point(best, list(dict.fromkeys([*asked, *objectives])), site, brief=True)
    if others and any(match != best for match in answer.matches):
        say("Matches:")
        print_figures(answer.matches, asked, {best.id: "best"} if best else {}, site)
    if answer.nearest and not (answer.schederr and answer.schederr.best):
        say(f"None of {answer.considered:,} points matches. The nearest:\n")
        print_figures(answer.nearest, asked, {}, site)
        for relaxation in answer.relaxations:
            say(relaxation.message)
    if answer.schederr:
        say("\nThe same query on schederr, the part of the error that the queues cause.")
        print_answer(answer.schederr, objectives, site, others=others)


def print_next_steps(study: Study, front: Front) -> None:
    if not front.highlights:
        return
    point = front.highlights["balanced"]
    error = "prederr" if study.settings.predict_on == "exact" else "schederr"
    balanced = next(one for one in front.front if one.id == point)
    # The suggested bound is one that the balanced point meets.
    bound = 5 * max(math.ceil(balanced.metrics.get(f"avg_{error}", 0) / 5), 1)
    steps = {
        f"advise {study.id} --out brief.html": "whether to change, against today",
        f'query {study.id} "{error} <= {bound}%"': "the fastest point within your bounds",
        f"show {study.id} --point {point}": "a point in words and figures",
        f"report {study.id}": "plots, in one HTML file",
    }
    if is_a_change(balanced, study):
        steps[f"export {point} --to {study.scheduler} --out queues"] = "files for your scheduler"
    print_commands("Next:", steps)


def is_a_change(point: Point, study: Study) -> bool:
    return not study.settings.site or size_of(point.config) > 0


def _headline(study: Study) -> str:
    settings, progress = study.settings, study.progress
    rules = f", under {settings.target.title()}'s rules" if settings.target else ""
    text = f"Study {study.id}, {study.name}: {settings.gpus:,} GPUs in {settings.mode} mode{rules}."
    if study.options.preference:
        text += f" It searches for “{study.options.preference}”."
    if study.options.vary:
        text += f" It may vary {all_of(study.options.vary)}."
    if progress:
        text += f" It tried {study.evaluations:,} configurations in "
        text += format_duration(progress.seconds)
        done = study.state == "done" and progress.why_stopped
        text += f", until {done}." if done else "."
    if study.state != "done":
        text += f" It failed: {study.error}" if study.error else f" It is {study.state}."
    return text


def _thinned(points: Sequence[Point], labels: Mapping[int, str]) -> list[Point]:
    """The named points, and others evenly along the front."""
    others = [point.id for point in points if point.id not in labels]
    room = min(_SHOWN_POINTS - len(labels), len(others))
    kept = {others[(2 * rank + 1) * len(others) // (2 * room)] for rank in range(room)}
    return [point for point in points if point.id in kept or point.id in labels]


def distinct(metrics: Sequence[str], *runs: Evaluation) -> list[str]:
    """Without schederr where it only repeats prederr, as it does on exact run times."""
    differs = any(x.metrics.get("avg_schederr") != x.metrics.get("avg_prederr") for x in runs)
    return [name for name in metrics if differs or Metric.parse(name).base != "schederr"]


def _interval(metric: str, intervals: Mapping[str, tuple[float, float]]) -> str:
    return " to ".join(format_metric(metric, end) for end in intervals.get(metric, ()))


def _stability(figures: Figures) -> str:
    """Blank if there is nothing to warn of."""
    if figures.ruled_out:
        return "ruled out" if figures.ruled_out is figures.verdict else "ruled out later"
    return "backlog grew" if figures.verdict.diverges else ""


def _mode_settings(config: Config) -> str:
    data = config.to_dict()
    names = [name for name in data if name not in ("version", "mode", "estimates", "queues")]
    return "Settings: " + ", ".join(f"{name} {str(data[name]).lower()}" for name in names)
