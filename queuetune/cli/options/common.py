"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from typer import Option

import queuetune
from queuetune.base.errors import InputError
from queuetune.cli.options.groups import given
from queuetune.cli.options.headings import modelling, option, storage
from queuetune.cli.render.output import notify
from queuetune.cli.render.progress import simulating
from queuetune.simulator.model.names import (
    FIT,
    NO_SITE,
    Estimates,
    Mode,
    NoiseModel,
    Target,
    TooWide,
)

History = Callable[[], "queuetune.Trace"]
"""Reads a history when it is first needed, so that bad options are refused before that."""

FITTING = "Fitting a site to the recorded starts"
AsJson = Annotated[bool, Option("--json", help="Write only JSON to standard output.")]
Gpus = Annotated[int | None, Option(help="The size of the cluster.")]
Limit = Annotated[int, Option(help="The most to list.")]
Offset = Annotated[int, Option(help="How many to skip first.")]
DATABASE = storage(
    "The database. [default: SQLite in your data folder]", "URL", envvar="QUEUETUNE_DB"
)
INSTALLED = modelling(
    "A point that you have applied, which is then part of today. With no --site, that of its "
    "study is taken.",
    "POINT",
)


@dataclass(frozen=True)
class SettingsOptions:
    """The fields of Settings. Their defaults live there."""

    gpus: Gpus = None
    site: list[str] | None = option(
        "The cluster as it runs today: a site file, one fitted to the history, or one "
        "pool. [default: none; `optimize` fits a gang history with recorded starts]",
        "FILE|fit|none",
    )
    mode: Mode | None = modelling("[default: elastic with speed-up curves, else gang]")
    estimates: Estimates | None = modelling(
        "What the scheduler knows of run times. [default: limit if any, else exact]"
    )
    predict_on: Estimates | None = modelling(
        "What predictions know. [default: --estimates; learned for limits found]"
    )
    sigma: float | None = modelling("The spread of noisy estimates. [default: 1]")
    noise_model: NoiseModel | None = modelling(
        "Where noisy estimates are unbiased. [default: mean]"
    )
    noise_seed: int | None = modelling("Seeds noisy estimates. [default: 0]")
    restart_cost: float | None = modelling("Seconds that a preempted job owes. [default: 0]")
    checkpoint_interval: float | None = modelling(
        "Seconds between checkpoints. [default: nothing is lost]"
    )
    lease: float | None = modelling("Seconds in a themis lease. [default: 600]")
    too_wide: TooWide | None = modelling("For a gang job that could never start. [default: error]")
    target: Target | None = modelling("Simulate this scheduler's rules. [default: ideal WFQ]")

    def settings(
        self, history: History | None = None, installed: int | None = None, db: str | None = None
    ) -> "queuetune.Settings":
        """`installed` and `db` are the values of INSTALLED and DATABASE."""
        site, *others = self.site or [NO_SITE]
        if others:
            raise InputError("Give --site once. Only `compare` takes several.")
        if installed is not None and history:
            from queuetune.usecases.installed import installed_settings

            named = site if site in (FIT, NO_SITE) else queuetune.read_site(site)
            fields = given(self) | {"site": named if self.site else None}
            return installed_settings(queuetune.Database(db), fields, installed, history)
        if site == FIT:
            return self._fitted(history)
        if site == NO_SITE and self.gpus is None:
            raise InputError(
                "Give the size of the cluster with --gpus N, or a site with --site. "
                "`queuetune inspect` suggests a size."
            )
        rules = None if site == NO_SITE else queuetune.read_site(site)
        return queuetune.Settings.parse(given(self) | {"site": rules})

    def of_study(
        self, history: History, installed: int | None = None, db: str | None = None
    ) -> "queuetune.Settings":
        """The same, but a history that allows it gets a fitted site unless told otherwise."""
        from queuetune.usecases.settings import with_usual_site

        settings = self.settings(history, installed, db)
        if self.site or installed or with_usual_site(given(self), history()).get("site") != FIT:
            return settings
        notify(
            "The history has recorded starts, so a site is fitted, under Slurm's rules. For one "
            "pool use --site none; for Kueue or Volcano, a site file or --target."
        )
        return self._fitted(history)

    def _fitted(self, history: History | None) -> "queuetune.Settings":
        from queuetune.simulator.site_wording import describe_site
        from queuetune.usecases.settings import settings_for

        if history is None:
            raise InputError("--site fit needs a history. Give one, or give a site file.")
        with simulating(FITTING):
            settings = settings_for(given(self) | {"site": FIT}, history)
        notify("Fitted a site to the earlier jobs:")
        notify(*(f"  {sentence}" for sentence in describe_site(settings.cluster)))
        return settings


def load_config(source: str, db: str | None) -> "queuetune.Config":
    """A stored configuration by its id, or else a file."""
    if (point := point_id(source)) is None:
        return queuetune.read_config(source)
    return queuetune.get_point(queuetune.Database(db), point).config


def point_id(source: str) -> int | None:
    return int(source[:18]) if source.isascii() and source.isdigit() else None
