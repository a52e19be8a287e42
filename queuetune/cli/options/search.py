"""The options of commands that search."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from queuetune.base.errors import InputError

if TYPE_CHECKING:
    from queuetune.optimizer.options import SearchOptions

StudyArgument = Annotated[int, Argument(metavar="STUDY", help="The study's id.")]
Parameters = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="A parameter's value, such as θ=0.8. Repeatable."),
]
Workers = Annotated[int | None, Option(help="Threads to simulate on. [default: one a core]")]
RayAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="Simulate on this running Ray cluster instead.")
]


@dataclass(frozen=True)
class SearchFlags:
    """The fields of SearchOptions. Their defaults live there."""

    objectives: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="2 to 4 metrics. [default: avg_jct,avg_schederr,avg_fairness; "
            "on exact run times, avg_prederr for avg_schederr]",
        ),
    ] = None
    evaluations: Annotated[
        int | None, Option(help="Configurations to try. [default: 3000, within 120 s]")
    ] = None
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="For the whole command.")
    ] = None
    patience: Annotated[
        int | None,
        Option(help="Stop after this many without gain. [default: 1000; with a budget, 5000]"),
    ] = None
    holdout: Annotated[
        float | None,
        Option(help="The share of latest jobs to check the front on; 0 for none. [default: 0.3]"),
    ] = None
    latest_jobs: Annotated[
        int | None,
        Option(
            help="Use only this many of the latest jobs. "
            "[default: 500 for each second of the time limit, and at least 60000]"
        ),
    ] = None
    warm_up_jobs: Annotated[
        int | None,
        Option(
            help="Replay this many jobs before the latest, unscored. "
            "[default: a quarter as many, and at least 2000]"
        ),
    ] = None
    seed: Annotated[int | None, Option(help="Seeds the search. [default: 0]")] = None
    engine: Annotated[
        Literal["nsga2", "optuna"] | None,
        Option(help="What proposes configurations. [default: nsga2]"),
    ] = None
    generation_size: Annotated[
        int | None, Option(help="Evaluations at once; raise it on a large Ray. [default: 24]")
    ] = None
    max_queues: Annotated[int | None, Option(help="The most queues. [default: 8]")] = None
    min_share: Annotated[
        float | None, Option(help="The least share for any queue. [default: 0.001]")
    ] = None
    size_only: Annotated[
        bool, Option("--size-only", help="Route by size alone, not also by width and scaling.")
    ] = False
    allow_preemption: Annotated[
        bool, Option("--allow-preemption", help="Gang mode: let queues evict to get their share.")
    ] = False

    def options(self) -> "SearchOptions":
        from queuetune.optimizer.options import SearchOptions

        given = {name: value for name, value in asdict(self).items() if value is not None}
        return SearchOptions.parse(given)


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
