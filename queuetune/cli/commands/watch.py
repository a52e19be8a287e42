"""`watch slurm`, `watch kueue` and `eta`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from queuetune.base.errors import InputError
from queuetune.cli.options.clusters import ClusterOption, Where, seconds_of
from queuetune.cli.options.common import AsJson
from queuetune.cli.render.output import notify, print_json, say

if TYPE_CHECKING:
    from queuetune.scheduler.views import Receipt
    from queuetune.usecases.live.watching import QueueSource


@dataclass(frozen=True)
class WatchOptions:
    cluster: ClusterOption
    once: Annotated[bool, Option("--once", help="Poll once, and stop.")] = False
    interval: Annotated[str, Option(metavar="TIME", help="Between polls.")] = "30s"
    history: Annotated[
        str, Option(metavar="TIME", help="How far back to read ended jobs at first.")
    ] = "30d"
    timeout: Annotated[
        str, Option(metavar="TIME", help="How long the scheduler may take to answer.")
    ] = "2min"
    site: Annotated[
        Path | None, Option(metavar="FILE", help="Use this site, not the scheduler's settings.")
    ] = None
    gpus: Annotated[
        int | None, Option(min=1, help="Or take the cluster for one pool of this size.")
    ] = None

    @property
    def patience(self) -> float:
        if not 0 < (seconds := seconds_of("--timeout", self.timeout)) <= 86_400:
            raise InputError("Give a --timeout above 0 and up to a day.")
        return seconds


def slurm(
    options: WatchOptions,
    where: Where,
    partition: Annotated[
        list[str] | None, Option(metavar="NAME", help="Follow only this one. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Mirror Slurm's queue. Run it on a login node; it only reads."""
    from queuetune.traces.queues.squeue import SlurmQueue

    _watch(SlurmQueue(partition or (), options.patience), options, where, as_json)


def kueue(
    options: WatchOptions,
    where: Where,
    context: Annotated[
        str | None, Option(metavar="NAME", help="Of the kubeconfig. [default: its current one]")
    ] = None,
    gpu_resource: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also count this as GPUs. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Mirror Kueue's Workloads, and keep those that Kubernetes deletes. It only reads."""
    from queuetune.traces.queues.kueue_workloads import KueueQueue

    _watch(KueueQueue(context, gpu_resource or (), options.patience), options, where, as_json)


def _watch(source: "QueueSource", options: WatchOptions, where: Where, as_json: bool) -> None:
    import logging
    import signal
    from contextlib import suppress

    from queuetune.base.logs import configure_logs
    from queuetune.traces.sites.site_file import read_site
    from queuetune.usecases.live.watching import Watcher

    configure_logs()
    watcher = Watcher(
        where.open(),
        options.cluster,
        source,
        interval=seconds_of("--interval", options.interval),
        history=seconds_of("--history", options.history),
        site=read_site(options.site) if options.site else None,
        gpus=options.gpus,
    )

    def describe(receipt: "Receipt") -> str:
        return (
            f"Cluster {options.cluster} has {receipt.unfinished:,} unfinished: "
            f"{receipt.added:,} added, {receipt.changed:,} changed."
        )

    def polled(receipt: "Receipt") -> None:
        if as_json:
            print(receipt.model_dump_json(), flush=True)
        elif options.once:
            say(describe(receipt))
        elif receipt.added or receipt.changed:
            logging.getLogger(__name__).info(describe(receipt))

    if options.once:
        polled(watcher.poll_once())
        return
    # Each poll is stored whole or not at all, so there is nothing to tidy up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        watcher.run(polled)


def eta(
    cluster: ClusterOption,
    where: Where,
    job: Annotated[
        str | None, Argument(metavar="[JOB]", help="The scheduler's own id of a job or an array.")
    ] = None,
    user: Annotated[
        str | None, Option(metavar="NAME", help="This user's unfinished jobs. [default: all]")
    ] = None,
    limit: Annotated[int, Option(help="The most to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Say when jobs will start and finish, and why they wait."""
    from queuetune.cli.render.cluster_tables import print_eta

    answer = where.open(compiling=False).eta(cluster, job, user, limit)
    if answer.freshness and answer.freshness.notice:
        notify(answer.freshness.notice)
    if as_json:
        print_json(answer.model_dump(mode="json"))
    elif answer.jobs:
        print_eta(answer)
    else:
        say(f"{f'User {user}' if user else f'Cluster {cluster}'} has no unfinished GPU jobs.")
