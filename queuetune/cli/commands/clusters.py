"""`cluster`, `clusters` and `retune`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from queuetune.base.errors import InputError
from queuetune.base.files import write_text
from queuetune.cli.options.clusters import ClusterArgument, Where, seconds_of
from queuetune.cli.options.common import AsJson
from queuetune.cli.options.search import SearchFlags
from queuetune.cli.options.traces import TraceOptions
from queuetune.cli.render.output import notify, print_json, say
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
    site: Annotated[
        str | None, Option(metavar="FILE|none", help="Its nodes, caps and priorities.")
    ] = None
    target: Annotated[
        Literal["volcano", "kueue", "slurm", "none"] | None,
        Option(help="Run the configuration under this scheduler's rules. [default: its point's]"),
    ] = None
    keep_ended: Annotated[
        str | None,
        Option(metavar="TIME|always", help="Delete ended jobs after this long. [at first: always]"),
    ] = None

    watched: Annotated[
        str | None,
        Option(metavar="SCHEDULER|none", help="Only mirror this one's queue. [at first: none]"),
    ] = None

    def given(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if self.checkpoint_interval == 0:
            given["checkpoint_interval"] = None
        given |= {name: None for name in ("target", "watched") if given.get(name) == "none"}
        if keep := self.keep_ended:
            given["keep_ended"] = None if keep == "always" else seconds_of("--keep-ended", keep)
        if self.site:
            from queuetune.traces.sites.site_file import read_site

            given["site"] = None if self.site == "none" else read_site(self.site)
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
    reading: TraceOptions,
    where: Where,
    delete: Annotated[bool, Option("--delete", help="Delete it, with its ended jobs.")] = False,
    history: Annotated[
        str | None, Option(metavar="TRACE", help="Add these ended jobs, for it to learn from.")
    ] = None,
    history_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the jobs that it has run, as a trace.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Set up, change or show a live cluster."""
    from queuetune.cli.render.cluster_tables import print_cluster

    given = options.given()
    if delete and (given or history or history_out):
        raise InputError("Give --delete alone, or leave it out to change the cluster.")
    past = reading.read(history).workload if history else None
    service = where.open()
    if delete:
        service.delete(name)
        return print_json({"deleted": name}) if as_json else say(f"Deleted cluster {name}.")
    if given:
        from queuetune.usecases.live.setup import ClusterRequest

        view = service.set_up(name, ClusterRequest.parse(given))
    else:
        view = service.get(name)
    if past:
        from queuetune.usecases.live.past_jobs import ended_jobs, in_batches

        receipts = [service.add_history(name, batch) for batch in in_batches(ended_jobs(past))]
        notify(f"Added {sum(one.added for one in receipts):,} of the history's {len(past):,} jobs.")
        if skipped := [skip for one in receipts for skip in one.skipped]:
            count = sum(one.skipped_total for one in receipts)
            notify(f"Left out {count:,}, such as {skipped[0].id}. {skipped[0].reason}")
        notify("Learning from them. This takes up to a minute.")
        service.learn(name)
    if history_out:
        write_text(history_out, service.history(name))
    accuracy = service.accuracy(name)
    if as_json:
        scores = accuracy.model_dump(mode="json", exclude={"jobs"})
        return print_json(view.model_dump(mode="json") | {"accuracy": scores})
    print_cluster(view)
    say(f"\n{accuracy.message}")
    return say(accuracy.starts.message) if accuracy.starts else None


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
        from queuetune.usecases.optimize import optimize

        database = Database(where.db)
        workload, settings, config = Clusters(database).experience(name)
        with watching() as observer:
            front = optimize(
                database,
                workload,
                settings,
                options,
                # The cluster says what its rules are, so none are fitted.
                site=None if settings.site else "none",
                name=name,
                warm_start=[config],
                observer=observer,
            )
        print_result(database, front, as_json)
    if not as_json:
        say(f"To run a point live: queuetune cluster {name} --config ID")
