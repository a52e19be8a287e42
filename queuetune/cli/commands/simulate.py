"""`simulate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

import queuetune
from queuetune.base.errors import InputError
from queuetune.base.files import writing
from queuetune.cli.options.common import DATABASE, AsJson, SettingsOptions, load_config
from queuetune.cli.options.groups import given
from queuetune.cli.options.headings import expert, option
from queuetune.cli.options.traces import TRACE_HELP, TraceOptions
from queuetune.cli.render.output import notify, present
from queuetune.cli.render.progress import simulating
from queuetune.simulator.model.names import BASELINES

_POLICY_HELP = " ".join(f"{mode.title()}: {', '.join(x)}." for mode, x in BASELINES.items())
_POLICY_HELP += " On a site: today and easy; fcfs but for Volcano; saf on Slurm."


def simulate(
    *,
    trace: Annotated[str | None, Argument(metavar="TRACE", help=TRACE_HELP)] = None,
    policy: str | None = option(_POLICY_HELP, "NAME"),
    config: str | None = option("A WFQ configuration, or a stored one's id.", "FILE"),
    study: int | None = option("Use this study's workload, settings and split.", "ID"),
    settings: SettingsOptions,
    reading: TraceOptions,
    metric: list[str] | None = expert("Also measure, say, p99.9_jct. Repeatable.", "NAME"),
    predict_all: bool = expert("Predict every job, however slow the baseline."),
    jobs_out: Path | None = option("Write each job's times.", "CSV"),
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Simulate one baseline or change."""
    if (policy is None) == (config is None):
        raise InputError(f"Give either --config FILE or --policy NAME. {_POLICY_HELP}")
    from queuetune.cli.render.run_tables import print_simulation
    from queuetune.usecases import simulate as running

    chosen = load_config(config, db) if config else str(policy).lower()
    if study is not None:
        database = queuetune.Database(db)
        _require_settings_of(study, queuetune.get_study(database, study).settings, settings)
        if trace or reading.in_use():
            notify(f"Using the workload stored with study {study}, not reading a trace.")
        run = partial(running.simulate_study, database, study)
    elif trace is None:
        raise InputError("Give a trace and --gpus N, or --study ID.")
    else:
        history = reading.when_needed(trace)
        cluster = settings.settings(history)
        run = partial(running.simulate, history(), cluster)
    with simulating():
        result = run(chosen, metrics=metric or (), predict_all=predict_all)
    if jobs_out:
        with writing(jobs_out) as file:
            result.write_jobs(file)
    present(result, as_json, print_simulation)


def _require_settings_of(
    study: int, stored: "queuetune.Settings", settings: SettingsOptions
) -> None:
    if settings.site:
        raise InputError(
            f"Study {study} keeps its own cluster. Leave out --site, or give a trace instead."
        )
    for name, value in given(settings).items():
        if value != getattr(stored, name):
            raise InputError(
                f"Study {study} ran with {name} {getattr(stored, name)}, not {value}. Leave out "
                f"--{name.replace('_', '-')}, or give a trace instead of --study."
            )
