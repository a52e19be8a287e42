"""Simulations on the workers of a running Ray cluster."""

import contextlib
import copy
import logging
import socket
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from functools import partial
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from queuetune.base.errors import InputError, missing_extra
from queuetune.optimizer.evaluation.threads import Evaluator, Result, Task
from queuetune.simulator.experiments.holdout import Split

_LARGEST_BATCH = 8
_RETRIES = 10
_CONNECT_SECONDS = 5

# In a worker process: the split that it last worked on, by the id of its object.
_last_split: dict[str, Split] = {}


class RayEvaluator(Evaluator):
    """The workload is sent once, and tasks go in batches. Ray retries those of a lost worker."""

    def __init__(self, address: str) -> None:
        try:
            import ray
        except ImportError:
            raise missing_extra("Ray", "ray") from None
        self._ray: Any = ray
        self._connected_here = not ray.is_initialized()
        if self._connected_here:
            self._connect(address)
        self._run_batch = self._ray.remote(num_cpus=1, max_retries=_RETRIES)(_run_batch)
        self.workers = int(self._ray.cluster_resources().get("CPU", 0))
        self._split: Split | None = None
        self._sent: Any = None
        self._running: set[Any] = set()
        try:
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def submit(self, split: Split, tasks: Sequence[Task[Result]]) -> list[Future[Result]]:
        if split is not self._split:
            self._split, self._sent = split, self._ray.put(split)
        size = min(max(len(tasks) // (2 * self.workers), 1), _LARGEST_BATCH)
        futures: list[Future[Result]] = [Future() for _ in tasks]
        for first in range(0, len(tasks), size):
            own = futures[first : first + size]
            # Inside a list the reference stays a reference, so a worker unpacks it only once.
            batch = self._run_batch.remote([self._sent], tasks[first : first + size])
            self._running.add(batch)
            batch.future().add_done_callback(partial(self._deliver, batch, own))
            for future in own:
                future.add_done_callback(partial(self._drop_if_unwanted, batch, own))
        return futures

    def close(self) -> None:
        while self._running:
            with contextlib.suppress(KeyError):  # A batch may end at this very moment.
                self._ray.cancel(self._running.pop())
        self._split = self._sent = None
        if self._connected_here:
            self._ray.shutdown()

    def _connect(self, address: str) -> None:
        if address != "auto":
            _require_listener(address)
        try:
            self._ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError, self._ray.exceptions.RayError) as error:
            raise InputError(f"Could not join the Ray cluster at {address}: {error}") from None

    def _check_workers(self) -> None:
        if not self.workers:
            raise InputError("The Ray cluster has no CPUs. Add a worker node, then try again.")
        ours = version("queuetune")
        try:
            theirs = self._ray.get(self._ray.remote(version).remote("queuetune"))
        except self._ray.exceptions.RayTaskError:
            theirs = "none"
        if theirs != ours:
            raise InputError(
                f"Ray's workers need queuetune {ours}, but have {theirs}. Install it on every node."
            )

    def _deliver(self, batch: Any, futures: list[Future[Result]], ended: Future[Any]) -> None:
        self._running.discard(batch)
        for index, future in enumerate(futures):
            with contextlib.suppress(InvalidStateError):  # It was cancelled meanwhile.
                if (error := ended.exception()) is None:
                    future.set_result(ended.result()[index])
                else:
                    future.set_exception(error)

    def _drop_if_unwanted(self, batch: Any, futures: list[Future[Result]], _: object) -> None:
        if batch in self._running and all(future.cancelled() for future in futures):
            self._ray.cancel(batch)


def _run_batch(sent: list[Any], tasks: Sequence[Task[Result]]) -> list[Result]:
    import ray

    key = sent[0].hex()
    if key not in _last_split:
        _last_split.clear()
        # Ray's arrays are read-only, for which the kernels would be compiled a second time.
        _last_split[key] = copy.deepcopy(ray.get(sent[0]))
    return [task(_last_split[key]) for task in tasks]


def _require_listener(address: str) -> None:
    """Ray would retry a wrong address for minutes, and start a cluster if given `local`."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(
            f"{address!r} is no Ray address. Give HOST:PORT of the head node, or auto."
        )
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Start one, or check the address."
        ) from None
