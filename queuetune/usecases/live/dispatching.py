"""Keeps an existing Ray cluster running what the Ray clusters' allocations say."""

import signal
import threading
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from queuetune.base.errors import NotFoundError, missing_extra
from queuetune.scheduler.ray.dispatch import name_prefix, orders, steps
from queuetune.simulator.loading import load_scheduler
from queuetune.storage.database import Database
from queuetune.storage.live.store import ClusterStore
from queuetune.storage.presence import Presence
from queuetune.usecases.children import ChildProcess
from queuetune.usecases.live.refitting import Refitter

if TYPE_CHECKING:
    from queuetune.scheduler.ray.backend import RayBackend

_PAUSE_SECONDS = 0.05
_CLAIM_SECONDS = 0.5
_SWEEP_SECONDS = 10.0


def dispatcher_process(db: Database, ray_address: str) -> ChildProcess:
    """A process of its own, because Ray ends one that loses its head node."""
    if find_spec("ray") is None:
        raise missing_extra("Ray", "ray")
    return ChildProcess("Ray dispatcher", partial(_dispatch, ray_address), db)


def _dispatch(ray_address: str, db: Database) -> None:
    """Until SIGTERM. Commands run on afterwards, and the next dispatcher finds them."""
    from queuetune.scheduler.ray.backend import RayBackend

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    store = ClusterStore(db, time.time)
    refitter = Refitter(db, store)
    names: list[str] = []
    claim_due = sweep_due = 0.0
    with RayBackend(ray_address) as backend, Presence(db) as presence:
        while not stop.is_set():
            began = time.monotonic()
            if began >= claim_due:
                had, names = names, store.claim_ray_clusters(presence.token)
                claim_due = began + _CLAIM_SECONDS
                sweep_due = sweep_due if had == names else began
            # Listed before the attempts are read: a runner is made after its attempt is stored.
            runners = backend.linked()
            if began >= sweep_due:
                runners |= backend.names()
                sweep_due = began + _SWEEP_SECONDS
            changes = False
            for name in names:
                with suppress(NotFoundError):
                    if _attend(store, backend, name, runners):
                        changes = True
                        refitter.consider(name, time.time())
            if not changes:
                # With many attempts, asking after all of them must not fill a core.
                stop.wait(max(_PAUSE_SECONDS, len(runners) / 1000))


def _attend(store: ClusterStore, backend: "RayBackend", name: str, runners: set[str]) -> bool:
    """Look, store what follows from it, and only then act. Whether anything changed."""
    with store.reading(name) as (cluster, _):
        before, settings = orders(cluster), cluster.spec.settings
    load_scheduler(settings)
    sightings = backend.look(before)
    logs = [
        (order.job, order.attempt, seen["log_bytes"], seen["log"])
        for order in before
        if isinstance(seen := sightings.get(order.name), dict) and seen["log"]
    ]
    with store.reading(name) as (cluster, _):
        due = any(steps(cluster, sightings))
        prefix, after = name_prefix(cluster), orders(cluster)
    if due or logs:
        with store.changing(name) as (cluster, stored):
            for log in logs:
                stored.save_log(*log)
            for step in steps(cluster, sightings):
                step()
            after = orders(cluster)
    closed = (runners | {order.name for order in before}) - {order.name for order in after}
    for runner in closed:
        if runner.startswith(prefix):
            backend.release(runner)
    backend.carry_out(after, sightings)
    return due
