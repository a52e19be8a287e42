"""Where simulations run."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from queuetune.base.cores import available_cores
from queuetune.base.errors import InputError
from queuetune.base.stopping import Stop, current_stop, under
from queuetune.simulator.experiments.holdout import Split

Result = TypeVar("Result")
Task = Callable[[Split], Result]
MAX_WORKERS = 1_024


class Evaluator(AbstractContextManager["Evaluator"]):
    """Runs tasks. A task is pure and picklable, so where and how often it runs changes nothing."""

    workers: int
    """How many tasks run at once."""

    @abstractmethod
    def submit(self, split: Split, tasks: Sequence[Task[Result]]) -> list[Future[Result]]:
        """Start the tasks, roughly in order. Cancelling a future drops its task if it waits."""

    def abandon(self, futures: Iterable[Future[Result]]) -> None:
        """Drop tasks whose results nobody needs any more, even if they have started."""
        for future in futures:
            future.cancel()

    @abstractmethod
    def close(self) -> None:
        """Drop all tasks, and free the workers."""

    def __exit__(self, *_: object) -> None:
        self.close()


class ThreadEvaluator(Evaluator):
    """Runs tasks on threads of this process, by default one for each core."""

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"The number of workers must be from 1 to {MAX_WORKERS:,}.")
        self.workers = workers or available_cores()
        self._stop = Stop(current_stop())
        self._stops: WeakKeyDictionary[Future[Any], Stop] = WeakKeyDictionary()
        self._pool = ThreadPoolExecutor(self.workers, thread_name_prefix="queuetune")

    def submit(self, split: Split, tasks: Sequence[Task[Result]]) -> list[Future[Result]]:
        stops = [Stop(self._stop) for _ in tasks]
        futures = [
            self._pool.submit(under(stop, task), split)
            for stop, task in zip(stops, tasks, strict=True)
        ]
        self._stops.update(zip(futures, stops, strict=True))
        return futures

    def abandon(self, futures: Iterable[Future[Result]]) -> None:
        for future in futures:
            future.cancel()
            self._stops[future].set()

    def close(self) -> None:
        self._stop.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
