"""Run a study in this process, storing each step as it ends."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy.exc import OperationalError

from queuetune.base.errors import InputError
from queuetune.base.stopping import StoppedError, ctrl_c_postponed
from queuetune.storage.ownership import Ownership, OwnershipLostError
from queuetune.storage.records import Study
from queuetune.usecases.searching.studies import get_study, study_split

if TYPE_CHECKING:
    from queuetune.optimizer.evaluation.threads import Evaluator

Observer = Callable[[Study], None]


@dataclass(frozen=True)
class Resources:
    """Where configurations are evaluated. It changes a study's speed, never its results."""

    workers: int | None = None
    """Threads on this machine. Left out: one for each core."""
    ray: str | None = None
    """The address of a running Ray cluster, to use instead of threads."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.ray is not None:
            raise InputError("Give --workers or --ray, not both: Ray decides on its own workers.")

    def evaluator(self) -> "Evaluator":
        if self.ray is not None:
            from queuetune.optimizer.evaluation.ray import RayEvaluator

            return RayEvaluator(self.ray)
        from queuetune.optimizer.evaluation.threads import ThreadEvaluator

        return ThreadEvaluator(self.workers)


def run_owned(
    ownership: Ownership,
    evaluator: "Evaluator",
    *,
    elapsed: Callable[[], float] = lambda: 0.0,
    observer: Observer | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Search until the study is done, or queue it again once `stop` is set.

    An interrupt cancels the study and an error fails it; both are raised. `elapsed` gives the
    seconds that the caller has used already, which count against the time limit.
    """
    db, study_id, finished = ownership.db, ownership.study_id, False
    with _ended_on_failure(ownership), suppress(StoppedError):
        from queuetune.optimizer.search import Search

        saved, study = ownership.checkpoint(), get_study(db, study_id)
        if observer:
            observer(study)
        search = Search(
            study_split(db, study_id),
            study.options,
            evaluator,
            history=saved.points,
            state=saved.state,
            warm_start=saved.warm_start,
            elapsed=elapsed(),
        )
        while not search.done and not (stop and stop.is_set()):
            step = search.step()
            # A statement that is cut short keeps SQLite's lock, which cancelling the study needs.
            with ctrl_c_postponed():
                ownership.commit(step)
            if observer:
                observer(get_study(db, study_id))
        finished = search.done
    ownership.release("done" if finished else "queued")


@contextmanager
def _ended_on_failure(ownership: Ownership) -> Iterator[None]:
    try:
        yield
    except (OwnershipLostError, OperationalError):
        # With the database out of reach nothing can be recorded; the next owner goes on.
        raise
    except KeyboardInterrupt:
        with suppress(OwnershipLostError):
            ownership.release("cancelled")
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, InputError) else f"Internal error: {error!r}"
        with suppress(OwnershipLostError):
            ownership.release("failed", reason.encode(errors="replace").decode().replace("\0", ""))
        raise
