"""`cluster`, `clusters` and `retune`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import queuetune
from queuetune.base.errors import InputError
from queuetune.base.files import write_text
from queuetune.cli.commands.optimize import print_result
from queuetune.cli.options.clusters import ClusterArgument, Where, seconds_of
from queuetune.cli.options.common import AsJson, Gpus, Limit, Offset
from queuetune.cli.options.groups import given
from queuetune.cli.options.headings import expert, modelling, option
from queuetune.cli.options.search import SearchFlags
from queuetune.cli.options.traces import TraceOptions
from queuetune.cli.render.output import notify, print_json, say
from queuetune.cli.render.progress import watching
from queuetune.simulator.model.names import Mode

_Source = Literal["stated", "limit", "history", "learned"]
# What a user types to take a setting away.
_UNSETS = {"config": "fifo", "checkpoint_interval": 0, "keep_ended": "always"}
_UNSETS |= dict.fromkeys(("site", "target", "watched"), "none")


@dataclass(frozen=True)
class ClusterOptions:
    """The fields of ClusterRequest."""

    gpus: Gpus = None
    config: str | None = option(
        "A point, a file, fifo, or previous to switch back. [at first: fifo]",
        "ID|FILE|fifo|previous",
    )
    mode: Mode | None = modelling("[at first: elastic with speed-up curves, else gang]")
    backend: Literal["advisory", "ray"] | None = option("Who runs the jobs. [at first: advisory]")
    speedups: Path | None = modelling("Speed-up curves.", "FILE")
    estimates: _Source | None = modelling("What jobs are scheduled on. [at first: stated]")
    predict_on: _Source | None = modelling("What predictions use. [at first: stated]")
    restart_cost: float | None = modelling("Seconds that a preempted job owes. [at first: 0]")
    checkpoint_interval: float | None = modelling(
        "Seconds between checkpoints; 0 if nothing is ever lost."
    )
    grace_period: float | None = expert("Ray: seconds from SIGTERM to SIGKILL. [at first: 30]")
    site: str | None = option("Its nodes, caps and priorities.", "FILE|none")
    target: Literal["volcano", "kueue", "slurm", "none"] | None = modelling(
        "Run the configuration under this scheduler's rules. [default: its point's]"
    )
    keep_ended: str | None = expert(
        "Delete ended jobs after this long. [at first: always]", "TIME|always"
    )
    watched: str | None = expert("Only mirror this one's queue. [at first: none]", "SCHEDULER|none")
    private: bool | None = option("Show users only their own jobs. [at first: no]")

    def changes(self) -> dict[str, Any]:
        changes = given(self)
        for name, value in changes.items():
            if name in _UNSETS and value == _UNSETS[name]:
                changes[name] = None
            elif name == "site":
                changes[name] = queuetune.read_site(value)
            elif name == "speedups":
                changes[name] = dict(queuetune.read_speedups(value))
            elif name == "config" and not value.isdecimal() and value != "previous":
                changes[name] = queuetune.read_config(value)
            elif name == "keep_ended":
                changes[name] = seconds_of("--keep-ended", value)
        return changes


def cluster(
    name: ClusterArgument,
    options: ClusterOptions,
    reading: TraceOptions,
    where: Where,
    delete: bool = option("Delete it, with its ended jobs."),
    history: str | None = option("Add these ended jobs, for it to learn from.", "TRACE"),
    history_out: Path | None = option("Write the jobs that it has run, as a trace.", "FILE"),
    token_for: str | None = expert("Print a token that shows this user's own jobs.", "USER"),
    as_json: AsJson = False,
) -> None:
    """Set up, change or show a live cluster.

    The options for choosing and reading a history apply to --history.
    """
    from queuetune.cli.render.cluster_tables import print_accuracy, print_cluster

    read, changes = reading.if_given(history, "--history", options), options.changes()
    if delete and (changes or history or history_out):
        raise InputError("Give --delete alone, or leave it out to change the cluster.")
    if token_for is not None:
        if changes or history or history_out or delete:
            raise InputError("Give --token-for alone, or leave it out to change the cluster.")
        return _print_token(where, name, token_for, as_json)
    past = read().workload if read else None
    service = where.open()
    if delete:
        service.delete(name)
        return print_json({"deleted": name}) if as_json else say(f"Deleted cluster {name}.")
    if changes:
        from queuetune.usecases.live.setup import ClusterRequest

        view = service.set_up(name, ClusterRequest.parse(changes))
    else:
        view = service.get(name)
    if past:
        from queuetune.usecases.live.past_jobs import ended_jobs, in_batches

        if not (view.site and view.site.counted):
            past = past.gpu_jobs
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
    if "config" in changes and view.switch:
        say(f"\nSince its last switch: {' '.join(view.switch.changes)}")
        say(f"To switch back: queuetune cluster {name} --config previous")
    return print_accuracy(accuracy)


def _print_token(where: Where, name: str, user: str, as_json: bool) -> None:
    from queuetune.cli.cluster_client import ClusterClient

    if not where.server:
        raise InputError("Tokens are for a server. Give --server URL, or set QUEUETUNE_SERVER.")
    token = ClusterClient(where.server).token_for(name, user)
    return print_json({"user": user, "token": token}) if as_json else say(token)


def clusters(where: Where, limit: Limit = 50, offset: Offset = 0, as_json: AsJson = False) -> None:
    """List the live clusters."""
    from queuetune.cli.render.cluster_tables import print_clusters

    page = where.open().list(limit, offset)
    if as_json:
        print_json(page)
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
        from queuetune.usecases.live.clusters import Clusters

        database = queuetune.Database(where.db)
        workload, settings, config = Clusters(database).experience(name)
        with watching() as observer:
            front = queuetune.optimize(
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
