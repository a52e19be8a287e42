"""Simulations and comparisons as tables. Commands import this only when they run."""

from queuetune.base.words import format_times
from queuetune.cli.render.front_tables import distinct
from queuetune.cli.render.output import paragraph, print_table, say
from queuetune.optimizer.advice import summary
from queuetune.optimizer.advice.phrases import interval_in_words
from queuetune.simulator.analysis.evaluation import Evaluation, Verdict
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metric_names import PER_JOB, WHOLE_RUN, Metric
from queuetune.simulator.experiments.capacity import Capacity
from queuetune.simulator.experiments.comparison import Comparison, Sweep, WaitCheck, WhatIf
from queuetune.simulator.wording import (
    YARDSTICKS,
    describe_config,
    describe_limits,
    format_change,
    format_duration,
    format_figure,
    format_metric,
    has_queues,
)
from queuetune.usecases.simulate import Simulation

_COLUMNS = ("avg_jct", "p99_jct", "avg_prederr", "avg_schederr", "avg_fairness", "preemptions")


def print_simulation(result: Simulation) -> None:
    queued = result.config and has_queues(result.config, result.settings.site)
    name = result.baseline or ("WFQ" if queued else "The change")
    say(f"{name}: {result.jobs:,} jobs on {result.settings.gpus:,} GPUs")
    for notice in result.notices:
        say(notice)
    if result.config:
        sentences = describe_config(result.config, result.settings.target, result.settings.site)
        for queue, words in zip(result.config.queues, sentences, strict=False):
            say(f"  {queue.name}: {words}")
        for sentence in describe_limits(result.config, result.settings.site):
            say(f"  {sentence}")
    bases = distinct(list(PER_JOB), result)
    _show_part("Searched jobs" if result.holdout else "", bases, result.metrics, result.verdict)
    if result.holdout and result.holdout_verdict:
        _show_part("Held-out jobs", bases, result.holdout, result.holdout_verdict)
    if result.trust and (result.settings.site or result.trust.verdict != "unknown"):
        say(f"\n{result.trust.summary}")


def _show_part(title: str, bases: list[str], metrics: dict[str, float], verdict: Verdict) -> None:
    parsed = [Metric.parse(name) for name in metrics]
    measures = list(
        dict.fromkeys(metric.measure or "" for metric in parsed if metric.base in PER_JOB)
    )
    say()
    rows = ([x, *(format_metric(x, metrics.get(f"{of}_{x}")) for of in measures)] for x in bases)
    print_table([title, *measures], rows)
    say()
    if some := [metric.name for metric in parsed if metric.of_some_jobs]:
        print_table(["some jobs", "wait"], ([x, format_metric(x, metrics[x])] for x in some))
        say()
    for name, quantity in WHOLE_RUN.items():
        if name in metrics and name != "queues":
            say(f"{quantity.label:<24} {format_metric(name, metrics[name])}")
    say(f"{'stability':<24} {verdict.message}")


def print_comparison(result: Comparison) -> None:
    say(f"{result.jobs:,} jobs on {result.settings.gpus:,} GPUs")
    said_below = {text for each in result.what_ifs.values() for text in each.notices}
    for notice in result.notices:
        if notice not in said_below:
            say(notice)
    say()
    columns = list(dict.fromkeys([result.metric, *distinct(_COLUMNS, *result.results.values())]))
    today = result.results[result.current].metrics.get(result.metric) if result.current else None
    rows = []
    for name, figures in result.results.items():
        if result.shuts_out(name):
            rows.append([name, *["–"] * (len(columns) + bool(today)), "shuts jobs out"])
            continue
        value = figures.metrics.get(result.metric)
        ratio = [format_times(value / today) if value is not None else "–"] if today else []
        cells = [format_figure(figures, column) for column in columns]
        rows.append([name, cells[0], *ratio, *cells[1:], _stability(figures)])
    print_table(["policy", columns[0], *(["of today"] if today else []), *columns[1:], ""], rows)
    say()
    if result.winner:
        caveat = ", which no stock scheduler runs" * (result.winner in YARDSTICKS)
        aside = not result.settings.pooled and not YARDSTICKS.isdisjoint(result.results)
        say(f"Best {result.metric}{', yardsticks aside' * aside}: {result.winner}{caveat}.")
    for name, figures in result.results.items():
        if not figures.verdict.feasible and name not in result.what_ifs:
            say(f"{name} is ruled out. {figures.verdict.message}")
    if result.replicas > 1:
        paragraph(summary.about_replicas(result))
    if result.what_ifs and result.trust.verdict == "poor":
        say(f"\n{summary.DISTRUST}")
    for name, what_if in result.what_ifs.items():
        _show_what_if(f"{name}, against {result.against}", what_if)
    if result.capacity:
        _show_capacity(result.capacity)
    for sweep in result.sweeps:
        _show_sweep(sweep, result.metric)
    if result.waits:
        _show_waits(result.waits, result.trust.policy)
    say(f"\n{result.about_trust}")


def _show_what_if(title: str, what_if: WhatIf) -> None:
    say(f"\nWhat if: {title}")
    for text in filter(None, (what_if.changes, what_if.headline, *what_if.notices)):
        paragraph(text)
    if not what_if.gain:
        return
    columns = ["today", "new", "change"]
    say()
    print_table(["", *columns, "95% interval"], [row[:5] for row in summary.gain_rows(what_if)])
    say()
    paragraph(summary.about_groups(what_if))
    tables = {"gain most": summary.gainer_rows(what_if), "worst hit": summary.loser_rows(what_if)}
    for first, rows in tables.items():
        if rows:
            say()
            print_table([first, "jobs", *columns, "at least"], rows)


def _show_capacity(capacity: Capacity) -> None:
    def cells(gain: PairedGain | None) -> list[str]:
        if gain is None:
            return ["–"] * 3
        return [format_duration(gain.point), format_change(gain.ratio), interval_in_words(gain)]

    say(f"\nMore {capacity.unit}s")
    paragraph(capacity.nodes_needed.summary)
    rows = [[f"{x.added:,} more", *cells(x.avg_wait), *cells(x.p90_wait)] for x in capacity.steps]
    for step in capacity.steps[:1]:
        mean, p90 = (
            format_metric("wait", x.today if x else None) for x in (step.avg_wait, step.p90_wait)
        )
        rows.insert(0, [f"today's {capacity.today:,}", mean, "", "", p90, "", ""])
    beside = ["change", "95% interval"]
    say()
    print_table([f"{capacity.unit}s", "mean wait", *beside, "p90 wait", *beside], rows)
    say()
    paragraph(" ".join(capacity.notes))


def _stability(figures: Evaluation) -> str:
    if not figures.verdict.feasible:
        return figures.verdict.state
    return "backlog grew" if figures.verdict.diverges else ""


def _show_sweep(sweep: Sweep, metric: str) -> None:
    say(f"\n{metric} by {sweep.label}; * marks the winner, and brackets a run that diverges")
    rows = []
    for name in sweep.steps[0].results:
        row = [name]
        for step in sweep.steps:
            cell = format_figure(step.results[name], metric)
            cell = cell if step.results[name].verdict.feasible else f"({cell})"
            row.append(f"* {cell}" if step.winner == name else cell)
        rows.append(row)
    print_table(["policy", *(f"{step.value:g}" for step in sweep.steps)], rows)


def _show_waits(check: WaitCheck, policy: str | None) -> None:
    simulated = {f"{name}, simulated": x for name, x in check.simulated.items() if name == policy}
    say(f"\nWaits of the {check.jobs:,} jobs whose real start is known")
    print_table(
        ["", "mean", "p50", "p90", "p99"],
        (
            [name, *map(format_duration, [x.mean, *(x.percentiles[p] for p in (50, 90, 99))])]
            for name, x in {"recorded": check.recorded, **simulated}.items()
        ),
    )
