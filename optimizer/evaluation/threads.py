"""Where simulations run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from queuetune.base.errors import InputError
from queuetune.simulator.experiments.holdout import Split

Result = TypeVar("Result")
Task = Callable[[Split], Result]
MAX_WORKERS = 1_024


class Evaluator(ABC):
    """Runs tasks. A task is pure and picklable, so where and how often it runs changes nothing."""

    @property
    @abstractmethod
    def workers(self) -> int:
        """How many tasks run at once."""

    @abstractmethod
    def submit(self, split: Split, tasks: Sequence[Task[Result]]) -> list[Future[Result]]:
        """Start the tasks, roughly in order. Cancelling a future drops its task if it waits."""

    @abstractmethod
    def close(self) -> None:
        """Drop the tasks that wait, and free the workers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ThreadEvaluator(Evaluator):
    """Runs tasks on threads of this process, by default one for each core."""

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"The number of workers must be from 1 to {MAX_WORKERS:,}.")
        self._workers = workers or _usable_cores()
        self._pool = ThreadPoolExecutor(self._workers, thread_name_prefix="queuetune")

    @property
    def workers(self) -> int:
        return self._workers

    def submit(self, split: Split, tasks: Sequence[Task[Result]]) -> list[Future[Result]]:
        return [self._pool.submit(task, split) for task in tasks]

    def close(self) -> None:
        # A compiled run cannot be interrupted, and nobody needs its result any more.
        self._pool.shutdown(wait=False, cancel_futures=True)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
