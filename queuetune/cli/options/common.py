"""Options that several commands share."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from queuetune.base.errors import InputError
from queuetune.simulator.model.names import Estimates, Mode, NoiseModel, Target, TooWide

if TYPE_CHECKING:
    from queuetune.simulator.model.settings import Settings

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
        TooWide | None, Option(help="For a rigid job wider than the cluster. [default: error]")
    ] = None
    target: Annotated[
        Target | None, Option(help="Simulate this scheduler's rules. [default: ideal WFQ]")
    ] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def settings(self) -> "Settings":
        from queuetune.simulator.model.settings import Settings

        if self.gpus is None:
            raise InputError(
                "Give the size of the cluster with --gpus N. `queuetune inspect` suggests one."
            )
        return Settings.parse(self.given())
