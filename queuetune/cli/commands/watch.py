"""`watch slurm` and `watch kueue`."""

import logging
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import queuetune
from queuetune.base.errors import InputError
from queuetune.cli.options.clusters import ClusterOption, Where, seconds_of
from queuetune.cli.options.common import AsJson
from queuetune.cli.options.headings import expert, option
from queuetune.cli.render.output import say

if TYPE_CHECKING:
    from queuetune.scheduler.views import Receipt
    from queuetune.usecases.live.watched_settings import QueueSource


@dataclass(frozen=True)
class WatchOptions:
    cluster: ClusterOption
    once: bool = option("Poll once, and stop.")
    interval: str = option("Between polls.", "TIME", default="30s")
    history_span: str = expert("How far back to read ended jobs at first.", "TIME", default="30d")
    timeout: str = expert("How long the scheduler may take to answer.", "TIME", default="2min")
    site: Path | None = option("Use this site, not the scheduler's settings.", "FILE")
    gpus: int | None = option("Or take the cluster for one pool of this size.", min=1)

    @property
    def patience(self) -> float:
        if not 0 < (seconds := seconds_of("--timeout", self.timeout)) <= 86_400:
            raise InputError("Give a --timeout above 0 and up to a day.")
        return seconds


def slurm(
    options: WatchOptions,
    where: Where,
    partition: list[str] | None = option("Only this partition's nodes. Repeatable.", "NAME"),
    as_json: AsJson = False,
) -> None:
    """Mirror Slurm's queue, from a login node. It only reads."""
    from queuetune.traces.queues.squeue import SlurmQueue

    _watch(SlurmQueue(partition or (), options.patience), options, where, as_json)


def kueue(
    options: WatchOptions,
    where: Where,
    context: str | None = option("Of the kubeconfig. [default: its current one]", "NAME"),
    gpu_resource: list[str] | None = option("Also count this as GPUs. Repeatable.", "NAME"),
    as_json: AsJson = False,
) -> None:
    """Mirror Kueue's Workloads, deleted ones too. It only reads."""
    from queuetune.traces.queues.kueue_workloads import KueueQueue

    _watch(KueueQueue(context, gpu_resource or (), options.patience), options, where, as_json)


def _watch(source: "QueueSource", options: WatchOptions, where: Where, as_json: bool) -> None:
    from queuetune.base.logs import configure_logs
    from queuetune.usecases.live.watching import Watcher

    configure_logs()
    watcher = Watcher(
        where.open(),
        options.cluster,
        source,
        interval=seconds_of("--interval", options.interval),
        history=seconds_of("--history-span", options.history_span),
        site=queuetune.read_site(options.site) if options.site else None,
        gpus=options.gpus,
    )

    def polled(receipt: "Receipt") -> None:
        counts = (
            f"Cluster {options.cluster} has {receipt.unfinished:,} unfinished: "
            f"{receipt.added:,} added, {receipt.changed:,} changed."
        )
        if as_json:
            print(receipt.model_dump_json(), flush=True)
        elif options.once:
            say(counts)
        elif receipt.added or receipt.changed:
            logging.getLogger(__name__).info(counts)

    if options.once:
        polled(watcher.poll_once())
        return
    # Each poll is stored whole or not at all, so there is nothing to tidy up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        watcher.run(polled)
