"""`compare`."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.base.files import write_text
from queuetune.cli.options.common import AsJson, DatabaseUrl, SettingsOptions
from queuetune.cli.options.policies import load_config, simulating
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import notify, print_json, print_table, say
from queuetune.simulator.model.names import BASELINES, FACTORS, FIT, TODAY

if TYPE_CHECKING:
    from queuetune.simulator.analysis.evaluation import Evaluation
    from queuetune.simulator.experiments.comparison import Comparison, Sweep, WaitCheck
    from queuetune.simulator.kernels.rules import Policy

_COLUMNS = ("avg_jct", "p99_jct", "avg_prederr", "avg_schederr", "avg_fairness", "preemptions")


def compare(
    trace: TraceArgument,
    *,
    config: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A WFQ configuration, or a stored one's id. Repeatable."),
    ] = None,
    policy: Annotated[
        list[str] | None, Option(metavar="NAME", help="A baseline. Repeatable. [default: all]")
    ] = None,
    current: Annotated[
        str | None,
        Option(metavar="POLICY", help="What you run today: a baseline or a configuration."),
    ] = None,
    metric: Annotated[str, Option(metavar="NAME", help="What the winner is best at.")] = "avg_jct",
    sweep: Annotated[
        list[str] | None,
        Option(
            metavar="FACTOR[=A,B]",
            help=f"Repeat while varying {', '.join(FACTORS)}, all of those, or a setting of the "
            "site such as limits.user.jobs. Repeatable.",
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="HTML", help="Plot it all in one file.")] = None,
    settings: SettingsOptions,
    reading: TraceOptions,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Set policies side by side, and ask what if.

    Repeat --site to see what other nodes would do. The first is today's.
    """
    from queuetune.traces import read_site
    from queuetune.usecases.compare import compare as run_all

    sweeps, (own_site, others) = _read_sweeps(sweep or []), _split_sites(settings.site or [])
    site_stems = [Path(source).stem for source in others]
    sites = {_short_name(source, site_stems): read_site(source) for source in others}
    today: Policy | None = current
    if current and not _is_baseline(current):
        today = load_config(current, db)
    stems = [Path(source).stem for source in config or []]
    configs = {_config_name(source, stems): load_config(source, db) for source in config or []}
    history = cache(lambda: reading.read(trace))
    cluster, jobs = replace(settings, site=own_site).settings(history), history()
    with simulating():
        result = run_all(
            jobs,
            cluster,
            configs,
            baselines=policy,
            current=today,
            metric=metric,
            sweeps=sweeps,
            sites=sites,
        )
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        _show(result)
    if out:
        from queuetune.dashboards.sweeps import comparison_page

        write_text(out, comparison_page(result, Path(trace).name))
        notify(f"Wrote {out}")


def _config_name(source: str, stems: list[str]) -> str:
    if source.isdigit():
        return f"config {source}"
    stem = Path(source).stem
    return source if stem == "current" or _is_baseline(stem) else _short_name(source, stems)


def _short_name(source: str, stems: list[str]) -> str:
    stem = Path(source).stem
    return source if stems.count(stem) > 1 else stem


def _is_baseline(name: str) -> bool:
    return name == TODAY or any(name in names for names in BASELINES.values())


def _split_sites(sources: list[str]) -> tuple[list[str] | None, list[str]]:
    if FIT in sources[1:]:
        raise InputError("--site fit stands for today's cluster, so give it before other sites.")
    return sources[:1] or None, sources[1:]


def _read_sweeps(texts: list[str]) -> dict[str, list[float] | None]:
    sweeps: dict[str, list[float] | None] = {}
    for text in texts:
        name, _, values = text.partition("=")
        try:
            numbers = [seconds_in(x) or float(x) for x in values.split(",")] if values else None
        except ValueError:
            raise InputError(f"--sweep {text}: give plain numbers, as in load=0.5,0.9.") from None
        if text == "all":
            sweeps = dict.fromkeys(FACTORS) | sweeps
        else:
            sweeps[name if "." in name else name.replace("_", "-")] = numbers
    return sweeps


def _show(result: "Comparison") -> None:
    from queuetune.cli.render.front_tables import figure

    say(f"{result.jobs:,} jobs on {result.settings.gpus:,} GPUs")
    for notice in result.notices:
        say(notice)
    say()
    columns = list(dict.fromkeys([result.metric, *_COLUMNS]))
    if result.settings.predict_on == "exact" and result.metric != "avg_schederr":
        columns.remove("avg_schederr")
    today = result.results[result.current].metrics.get(result.metric) if result.current else None
    rows = []
    for name, figures in result.results.items():
        value = figures.metrics.get(result.metric)
        ratio = [f"{value / today:.2f}x" if value is not None else "–"] if today else []
        cells = [figure(figures, column) for column in columns]
        rows.append([name, cells[0], *ratio, *cells[1:], _stability(figures)])
    print_table(["policy", columns[0], *(["of today"] if today else []), *columns[1:], ""], rows)
    say()
    if result.winner:
        say(f"Best {result.metric}: {result.winner}.")
    for name, figures in result.results.items():
        if not figures.verdict.feasible:
            say(f"{name} is ruled out. {figures.verdict.message}")
    for sweep in result.sweeps:
        _show_sweep(sweep, result.metric)
    if result.waits:
        _show_waits(result.waits, result.trust.policy)
    say(f"\n{result.trust.summary}")


def _stability(figures: "Evaluation") -> str:
    if not figures.verdict.feasible:
        return figures.verdict.state
    return "backlog grew" if figures.verdict.diverges else ""


def _show_sweep(sweep: "Sweep", metric: str) -> None:
    from queuetune.cli.render.front_tables import figure

    say(f"\n{metric} by {sweep.label}; * marks the winner, and brackets a run that diverges")
    rows = []
    for name in sweep.steps[0].results:
        row = [name]
        for step in sweep.steps:
            cell = figure(step.results[name], metric)
            cell = cell if step.results[name].verdict.feasible else f"({cell})"
            row.append(f"* {cell}" if step.winner == name else cell)
        rows.append(row)
    print_table(["policy", *(f"{step.value:g}" for step in sweep.steps)], rows)


def _show_waits(check: "WaitCheck", policy: str | None) -> None:
    from queuetune.simulator.wording import format_duration

    simulated = {f"{name}, simulated": x for name, x in check.simulated.items() if name == policy}
    say(f"\nWaits of the {check.jobs:,} jobs whose real start is known")
    print_table(
        ["", "mean", "p50", "p90", "p99"],
        (
            [name, *map(format_duration, [x.mean, *(x.percentiles[p] for p in (50, 90, 99))])]
            for name, x in {"recorded": check.recorded, **simulated}.items()
        ),
    )
