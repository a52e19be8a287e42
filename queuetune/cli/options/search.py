"""The options of commands that search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

import queuetune
from queuetune.base.errors import InputError
from queuetune.cli.options.groups import given
from queuetune.cli.options.headings import expert, option

StudyArgument = Annotated[int, Argument(metavar="STUDY", help="The study's id.")]
PreferenceArgument = Annotated[
    str,
    Argument(
        metavar="[PREFERENCE]",
        help='Such as "p99_wait <= today and worst_user_wait_ratio <= 3 minimize short_wait".',
        show_default=False,
    ),
]
PARAMETERS = option("A parameter's value, such as θ=0.8. Repeatable.", "NAME=VALUE")
WORKERS = expert("Threads to simulate on. [default: one a core]")
RAY = expert("Simulate on this running Ray cluster instead.", "ADDRESS")


@dataclass(frozen=True)
class SearchFlags:
    """The fields of SearchOptions. Their defaults live there."""

    objectives: str | None = option(
        "2 to 4 metrics. [default: avg_jct,avg_schederr,avg_fairness; "
        "on exact run times, avg_prederr for avg_schederr]",
        "LIST",
    )
    vary: str | None = option(
        "What to search: queues, caps, backfill, priority, quotas. [default: all but quotas]",
        "GROUPS",
    )
    evaluations: int | None = option("Configurations to try. [default: 3000, within 120 s]")
    time_limit: float | None = option(
        "How long the search may take, not counting a fit or compiling.", "SECONDS"
    )
    patience: int | None = expert(
        "Stop after this many without gain. [default: 1000; with a budget, 5000]"
    )
    holdout: float | None = expert(
        "The share of latest jobs to check the front on; 0 for none. [default: 0.3]"
    )
    latest_jobs: int | None = expert(
        "Use only this many of the latest jobs. "
        "[default: 500 for each second of the time limit, and at least 60000]"
    )
    warm_up_jobs: int | None = expert(
        "Replay this many jobs before the latest, unscored. "
        "[default: a quarter as many, and at least 2000]"
    )
    seed: int | None = expert("Seeds the search. [default: 0]")
    engine: Literal["nsga2", "optuna"] | None = expert(
        "What proposes configurations. [default: nsga2]"
    )
    generation_size: int | None = expert(
        "Evaluations at once; raise it on a large Ray. [default: 24]"
    )
    max_queues: int | None = expert("The most queues. [default: 8]")
    min_share: float | None = expert("The least share for any queue. [default: 0.001]")
    size_only: bool = expert("Route by size alone, not also by limit, width and scaling.")
    allow_preemption: bool = expert("Gang mode: let queues evict to get their share.")

    def options(self) -> "queuetune.SearchOptions":
        return queuetune.SearchOptions.parse(given(self))


def study_name(trace: str) -> str:
    from queuetune.storage.records import MAX_NAME

    return "standard input" if trace == "-" else Path(trace).name[:MAX_NAME]


def parameter_values(assignments: list[str] | None) -> dict[str, str]:
    parameters = {}
    for assignment in assignments or []:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not name or not value:
            raise InputError(f"Write --param as NAME=VALUE, such as θ=0.8, not {assignment!r}.")
        if name in parameters:
            raise InputError(f"The parameter {name} is given twice. Keep one.")
        parameters[name] = value
    return parameters
