"""Options of the commands for live clusters."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import queuetune
from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.cli.options.common import DATABASE
from queuetune.cli.options.headings import expert, on_site, option, storage
from queuetune.cli.render.progress import announce_compiling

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

    server: str | None = storage(
        "Ask this server, with the token in QUEUETUNE_TOKEN, instead of the database.",
        "URL",
        envvar="QUEUETUNE_SERVER",
    )
    db: str | None = DATABASE

    def open(self, *, compiling: bool = True) -> "Clusters | ClusterClient":
        if self.server:
            from queuetune.cli.cluster_client import ClusterClient

            return ClusterClient(self.server)
        from queuetune.usecases.live.clusters import Clusters

        database = queuetune.Database(self.db)
        if compiling:
            announce_compiling()
        return Clusters(database)


@dataclass(frozen=True)
class DemandOptions:
    """What a job needs, and for how long."""

    gpus: float = option("How many GPUs the job needs.", default=1)
    duration: str | None = option("Its expected run time, such as 90min.", "TIME")
    work: str | None = expert("In place of --duration: its run time on one GPU.", "TIME")
    time_limit: str | None = option("The longest that the job may run.", "TIME")
    model: str = expert("Names its speed-up curve.", default="")
    user: str = option("With --name, picks the earlier runs to learn from.", default="")
    name: str = option("The job's name.", default="")
    account: str = on_site("Its account, or its team's queue.", default="")
    qos: str = on_site("Its QOS or priority class.", default="")
    partition: str = on_site("Its partition.", default="")
    gpu_type: str = on_site("The GPU type that it needs.", default="")
    nodes: int | None = on_site("How many nodes it spreads over.")
    cpus: float | None = on_site("The CPUs of the whole job.")
    memory: str | None = on_site("The memory of the whole job, such as 64G.", "SIZE")
    after: list[int] | None = option("Wait for this job to finish. Repeatable.", "JOB")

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
