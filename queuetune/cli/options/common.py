"""Options that several commands share."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from queuetune.base.errors import InputError
from queuetune.cli.render.output import notify
from queuetune.cli.render.progress import working
from queuetune.simulator.model.names import (
    FIT,
    NO_SITE,
    Estimates,
    Mode,
    NoiseModel,
    Target,
    TooWide,
)

if TYPE_CHECKING:
    from queuetune.simulator.model.settings import Settings
    from queuetune.simulator.model.workload import Workload
    from queuetune.traces import Trace

FITTING = "Fitting a site to the recorded starts"
AsJson = Annotated[bool, Option("--json", help="Write only JSON to standard output.")]
DatabaseUrl = Annotated[
    str | None,
    Option(
        "--db",
        envvar="QUEUETUNE_DB",
        metavar="URL",
        help="The database. [default: SQLite in your data folder]",
    ),
]


@dataclass(frozen=True)
class SettingsOptions:
    """The fields of Settings. Their defaults live there."""

    gpus: Annotated[int | None, Option(help="The size of the cluster.")] = None
    site: Annotated[
        list[str] | None,
        Option(
            metavar="FILE|fit|none",
            help="The cluster as it runs today: a site file, one fitted to the history, or one "
            "pool. [default: none; `optimize` fits a gang history with recorded starts]",
        ),
    ] = None
    mode: Annotated[
        Mode | None, Option(help="[default: elastic with speed-up curves, else gang]")
    ] = None
    estimates: Annotated[
        Estimates | None,
        Option(help="What the scheduler knows of run times. [default: limit if any, else exact]"),
    ] = None
    predict_on: Annotated[
        Estimates | None,
        Option(help="What predictions know. [default: --estimates; learned for limits found]"),
    ] = None
    sigma: Annotated[float | None, Option(help="The spread of noisy estimates. [default: 1]")] = (
        None
    )
    noise_model: Annotated[
        NoiseModel | None, Option(help="Where noisy estimates are unbiased. [default: mean]")
    ] = None
    noise_seed: Annotated[int | None, Option(help="Seeds noisy estimates. [default: 0]")] = None
    restart_cost: Annotated[
        float | None, Option(help="Seconds that a preempted job owes. [default: 0]")
    ] = None
    checkpoint_interval: Annotated[
        float | None, Option(help="Seconds between checkpoints. [default: nothing is lost]")
    ] = None
    lease: Annotated[float | None, Option(help="Seconds in a themis lease. [default: 600]")] = None
    too_wide: Annotated[
        TooWide | None, Option(help="For a gang job that could never start. [default: error]")
    ] = None
    target: Annotated[
        Target | None, Option(help="Simulate this scheduler's rules. [default: ideal WFQ]")
    ] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def settings(self, history: "Callable[[], Workload | Trace] | None" = None) -> "Settings":
        """`history` is called only for --site fit."""
        from queuetune.simulator.model.settings import Settings

        given = self.given()
        if self.site in (None, [], [NO_SITE]):
            if self.gpus is None:
                raise InputError(
                    "Give the size of the cluster with --gpus N, or a site with --site. "
                    "`queuetune inspect` suggests a size."
                )
            return Settings.parse(given | {"site": None})
        assert self.site
        if len(self.site) > 1:
            raise InputError("Give --site once. Only `compare` takes several.")
        if self.site != [FIT]:
            from queuetune.traces import read_site

            return Settings.parse(given | {"site": read_site(self.site[0])})
        if history is None:
            raise InputError("--site fit needs a history. Give one, or give a site file.")
        return _fitted(given, history)

    def of_study(self, history: "Callable[[], Workload | Trace]") -> "Settings":
        """The same, but a history that allows it gets a fitted site unless told otherwise."""
        from queuetune.usecases.settings import with_usual_site

        settings = self.settings(history)
        if self.site or with_usual_site(self.given(), history()).get("site") != FIT:
            return settings
        notify(
            "The history has recorded starts, so a site is fitted, under Slurm's rules. For one "
            "pool use --site none; for Kueue or Volcano, a site file or --target."
        )
        return _fitted(self.given(), history)


def _fitted(given: dict[str, Any], history: "Callable[[], Workload | Trace]") -> "Settings":
    from queuetune.simulator.loading import announce_compiling
    from queuetune.simulator.site_wording import describe_site
    from queuetune.usecases.settings import settings_for

    def announced() -> "Workload | Trace":
        jobs = history()
        announce_compiling(notify)
        progress.enter_context(working(FITTING))
        return jobs

    with ExitStack() as progress:
        settings = settings_for(given | {"site": FIT}, announced)
    assert settings.site
    notify("Fitted a site to the earlier jobs:")
    for sentence in describe_site(settings.site):
        notify(f"  {sentence}")
    return settings
