"""`simulate`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from queuetune.base.errors import InputError
from queuetune.base.files import writing
from queuetune.cli.options.common import AsJson, DatabaseUrl, SettingsOptions
from queuetune.cli.options.policies import load_config, simulating
from queuetune.cli.options.traces import TRACE_HELP, TraceOptions
from queuetune.cli.render.output import notify, print_json, print_table, say
from queuetune.simulator.model.names import BASELINES

if TYPE_CHECKING:
    from queuetune.simulator.model.settings import Settings
    from queuetune.usecases.simulate import Simulation

_POLICY_HELP = " ".join(f"{mode.title()}: {', '.join(x)}." for mode, x in BASELINES.items())
_POLICY_HELP += " On a site: today, easy and, but for Volcano, fcfs."


def simulate(
    *,
    trace: Annotated[str | None, Argument(metavar="TRACE", help=TRACE_HELP)] = None,
    policy: Annotated[str | None, Option(metavar="NAME", help=_POLICY_HELP)] = None,
    config: Annotated[
        str | None, Option(metavar="FILE", help="A WFQ configuration, or a stored one's id.")
    ] = None,
    study: Annotated[
        int | None, Option(metavar="ID", help="Use this study's workload, settings and split.")
    ] = None,
    settings: SettingsOptions,
    reading: TraceOptions,
    metric: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also measure, say, p99.9_jct. Repeatable.")
    ] = None,
    predict_all: Annotated[
        bool, Option("--predict-all", help="Predict every job, however slow the baseline.")
    ] = False,
    jobs_out: Annotated[Path | None, Option(metavar="CSV", help="Write each job's times.")] = None,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Run one baseline or configuration."""
    if (policy is None) == (config is None):
        raise InputError(f"Give either --config FILE or --policy NAME. {_POLICY_HELP}")
    from queuetune.usecases import simulate as running

    chosen = load_config(config, db) if config else str(policy).lower()
    if study is not None:
        from queuetune.storage.database import Database
        from queuetune.usecases.searching.studies import get_study

        database = Database(db)
        _require_settings_of(study, get_study(database, study).settings, settings)
        if trace or reading != TraceOptions():
            notify(f"Using the workload stored with study {study}, not reading a trace.")
        with simulating():
            result = running.simulate_study(
                database, study, chosen, metrics=metric or (), predict_all=predict_all
            )
    elif trace is None:
        raise InputError("Give a trace and --gpus N, or --study ID.")
    else:
        history = cache(lambda: reading.read(trace))
        cluster, jobs = settings.settings(history), history()
        with simulating():
            result = running.simulate(
                jobs, cluster, chosen, metrics=metric or (), predict_all=predict_all
            )
    if jobs_out:
        with writing(jobs_out) as file:
            result.write_jobs(file)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        _show(result)


def _require_settings_of(study: int, stored: "Settings", settings: SettingsOptions) -> None:
    if settings.site:
        raise InputError(
            f"Study {study} keeps its own cluster. Leave out --site, or give a trace instead."
        )
    for name, value in settings.given().items():
        if value != getattr(stored, name):
            raise InputError(
                f"Study {study} ran with {name} {getattr(stored, name)}, not {value}. Leave out "
                f"--{name.replace('_', '-')}, or give a trace instead of --study."
            )


def _show(result: "Simulation") -> None:
    from queuetune.simulator.wording import describe_config, describe_limits

    say(f"{result.baseline or 'WFQ'}: {result.jobs:,} jobs on {result.settings.gpus:,} GPUs")
    for notice in result.notices:
        say(notice)
    if result.config:
        sentences = describe_config(result.config, result.settings.target, result.settings.site)
        for queue, words in zip(result.config.queues, sentences, strict=True):
            say(f"  {queue.name}: {words}")
        for sentence in describe_limits(result.config, result.settings.site):
            say(f"  {sentence}")
    _show_part("Searched jobs" if result.holdout else "", result.metrics, result.verdict.message)
    if result.holdout and result.holdout_verdict:
        _show_part("Held-out jobs", result.holdout, result.holdout_verdict.message)
    if result.trust and (result.settings.site or result.trust.verdict != "unknown"):
        say(f"\n{result.trust.summary}")


def _show_part(title: str, metrics: dict[str, float], verdict: str) -> None:
    from queuetune.simulator.analysis.metric_names import PER_JOB, WHOLE_RUN, Metric
    from queuetune.simulator.wording import format_metric

    parsed = [Metric.parse(name) for name in metrics]
    measures = list(dict.fromkeys(metric.measure for metric in parsed if metric.measure))
    say()
    print_table(
        [title, *measures],
        (
            [base, *(format_metric(base, metrics.get(f"{x}_{base}")) for x in measures)]
            for base in PER_JOB
        ),
    )
    say()
    for name, quantity in WHOLE_RUN.items():
        if name in metrics and name != "queues":
            say(f"{quantity.label:<24} {format_metric(name, metrics[name])}")
    say(f"{'stability':<24} {verdict}")
