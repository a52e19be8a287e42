"""Options of the commands for live clusters."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.cli.options.common import DatabaseUrl

if TYPE_CHECKING:
    from queuetune.cli.cluster_client import ClusterClient
    from queuetune.usecases.live.clusters import Clusters

ClusterArgument = Annotated[str, Argument(metavar="CLUSTER", help="The cluster's name.")]
ClusterOption = Annotated[
    str, Option(envvar="QUEUETUNE_CLUSTER", metavar="NAME", help="The live cluster's name.")
]
JobArgument = Annotated[int, Argument(metavar="JOB", help="The job's id.")]


@dataclass(frozen=True)
class Where:
    """A server, or else the database itself."""

    server: Annotated[
        str | None,
        Option(
            envvar="QUEUETUNE_SERVER",
            metavar="URL",
            help="Ask this server, with the token in QUEUETUNE_TOKEN, instead of the database.",
        ),
    ] = None
    db: DatabaseUrl = None

    def open(self, *, compiling: bool = True) -> "Clusters | ClusterClient":
        if self.server:
            from queuetune.cli.cluster_client import ClusterClient

            return ClusterClient(self.server)
        from queuetune.cli.render.output import notify
        from queuetune.simulator.loading import announce_compiling
        from queuetune.storage.database import Database
        from queuetune.usecases.live.clusters import Clusters

        database = Database(self.db)
        if compiling:
            announce_compiling(notify)
        return Clusters(database)


@dataclass(frozen=True)
class DemandOptions:
    """What a job needs, and for how long."""

    gpus: Annotated[float, Option(help="The job's width.")] = 1
    duration: Annotated[
        str | None, Option(metavar="TIME", help="Expected run time at that width, such as 90min.")
    ] = None
    work: Annotated[str | None, Option(metavar="TIME", help="Or expected run time on one GPU.")] = (
        None
    )
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="The longest that it may run.")
    ] = None
    model: Annotated[str, Option(help="Names its speed-up curve.")] = ""
    user: Annotated[str, Option(help="With --name, picks the earlier runs to learn from.")] = ""
    name: Annotated[str, Option(help="The job's name.")] = ""
    account: Annotated[str, Option(help="On a site: its account, or its team's queue.")] = ""
    qos: Annotated[str, Option(help="On a site: its QOS or priority class.")] = ""
    partition: Annotated[str, Option(help="On a site: its partition.")] = ""
    gpu_type: Annotated[str, Option(help="On a site: the GPU type that it needs.")] = ""
    nodes: Annotated[int | None, Option(help="On a site: how many nodes it spreads over.")] = None
    after: Annotated[
        list[int] | None, Option(metavar="JOB", help="Wait for this job to finish. Repeatable.")
    ] = None

    def fields(self) -> dict[str, Any]:
        given = asdict(self)
        for name in ("duration", "work", "time_limit"):
            given[name] = given[name] and seconds_of(f"--{name.replace('_', '-')}", given[name])
        given["dependencies"] = given.pop("after") or ()
        return given


def seconds_of(option: str, text: str) -> float:
    if (seconds := seconds_in(text)) is None:
        raise InputError(
            f"Cannot read {option} {text!r}. Give seconds, or a time such as 90min, 2h or 1:30:00."
        )
    return seconds
