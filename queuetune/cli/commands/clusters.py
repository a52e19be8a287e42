"""`cluster`, `clusters` and `retune`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from queuetune.base.errors import InputError
from queuetune.cli.options.clusters import ClusterArgument, Where
from queuetune.cli.options.common import AsJson
from queuetune.cli.options.search import SearchFlags
from queuetune.cli.render.output import print_json, say
from queuetune.cli.render.progress import watching
from queuetune.simulator.model.names import Mode

_Source = Literal["stated", "limit", "history", "learned"]


@dataclass(frozen=True)
class ClusterOptions:
    """The fields of ClusterRequest."""

    gpus: Annotated[int | None, Option(help="The size of the cluster.")] = None
    config: Annotated[
        str | None,
        Option(metavar="ID|FILE|fifo", help="A point or a file. [at first: fifo]"),
    ] = None
    mode: Annotated[
        Mode | None, Option(help="[at first: elastic with speed-up curves, else gang]")
    ] = None
    backend: Annotated[
        Literal["advisory", "ray"] | None, Option(help="Who runs the jobs. [at first: advisory]")
    ] = None
    speedups: Annotated[Path | None, Option(metavar="FILE", help="Speed-up curves.")] = None
    estimates: Annotated[
        _Source | None, Option(help="What jobs are scheduled on. [at first: stated]")
    ] = None
    predict_on: Annotated[
        _Source | None, Option(help="What predictions use. [at first: stated]")
    ] = None
    restart_cost: Annotated[
        float | None, Option(help="Seconds that a preempted job owes. [at first: 0]")
    ] = None
    checkpoint_interval: Annotated[
        float | None, Option(help="Seconds between checkpoints; 0 if nothing is ever lost.")
    ] = None
    grace_period: Annotated[
        float | None, Option(help="Ray: seconds from SIGTERM to SIGKILL. [at first: 30]")
    ] = None

    def given(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if self.checkpoint_interval == 0:
            given["checkpoint_interval"] = None
        if self.speedups:
            from queuetune.traces import read_speedups

            given["speedups"] = dict(read_speedups(self.speedups))
        if self.config == "fifo":
            given["config"] = None
        elif self.config is not None and not self.config.isdecimal():
            from queuetune.traces import read_config

            given["config"] = read_config(self.config)
        return given


def cluster(
    name: ClusterArgument,
    options: ClusterOptions,
    where: Where,
    delete: Annotated[bool, Option("--delete", help="Delete it, with its ended jobs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Set up, change or show a live cluster."""
    from queuetune.cli.render.cluster_tables import print_cluster

    given = options.given()
    if delete and given:
        raise InputError("Give --delete alone, or leave it out to change the cluster.")
    service = where.open()
    if delete:
        service.delete(name)
        return print_json({"deleted": name}) if as_json else say(f"Deleted cluster {name}.")
    if given:
        from queuetune.usecases.live.setup import ClusterRequest

        view = service.set_up(name, ClusterRequest.parse(given))
    else:
        view = service.get(name)
    accuracy = service.accuracy(name)
    if as_json:
        scores = accuracy.model_dump(mode="json", exclude={"jobs"})
        return print_json(view.model_dump(mode="json") | {"accuracy": scores})
    print_cluster(view)
    return say(f"\n{accuracy.message}")


def clusters(
    where: Where,
    limit: Annotated[int, Option(help="The most to list.")] = 50,
    offset: Annotated[int, Option(help="How many to skip.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List the live clusters."""
    from queuetune.cli.render.cluster_tables import print_clusters

    page = where.open().list(limit, offset)
    if as_json:
        print_json(page.model_dump(mode="json"))
    elif page.total:
        print_clusters(page.items)
    else:
        say("There is no cluster yet. Set one up with: queuetune cluster NAME --gpus N")


def retune(
    name: ClusterArgument, search: SearchFlags, where: Where, as_json: AsJson = False
) -> None:
    """Search again, on a live cluster's finished jobs."""
    options = search.options()
    if where.server:
        study = where.open().retune(name, options)
        if as_json:
            print_json({"study": study.id, "state": study.state})
        else:
            say(f"Queued study {study.id}: {where.server.rstrip('/')}/studies/{study.id}")
    else:
        from queuetune.cli.commands.optimize import print_result
        from queuetune.storage.database import Database
        from queuetune.usecases.live.clusters import Clusters
        from queuetune.usecases.searching.optimize import optimize

        database = Database(where.db)
        workload, settings, config = Clusters(database).experience(name)
        with watching() as observer:
            front = optimize(
                database,
                workload,
                settings,
                options,
                name=name,
                warm_start=[config],
                observer=observer,
            )
        print_result(database, front, as_json)
    if not as_json:
        say(f"To run a point live: queuetune cluster {name} --config ID")
