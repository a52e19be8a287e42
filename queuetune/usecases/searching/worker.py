"""Runs the queued studies of a database, and those whose owner died."""

import logging
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy.exc import OperationalError

from queuetune.base.errors import InputError
from queuetune.base.stopping import Stop, stopping
from queuetune.storage.database import Database
from queuetune.storage.ownership import claim_next, unowned_studies
from queuetune.storage.presence import Presence
from queuetune.usecases.searching.running import Resources, run_owned

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 3.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Worker:
    """Runs one study at a time. Any number of workers may share a database."""

    db: Database
    resources: Resources = field(default_factory=Resources)
    on_claim: Callable[[int], None] = lambda _: None
    """Is given the token that it is about to own a study under."""

    def run_until_signal(self, *signals: signal.Signals) -> None:
        """Work on the main thread. A signal also ends the simulations that are under way."""
        asked, simulations = threading.Event(), Stop()

        def end(*_: object) -> None:
            asked.set()
            simulations.set()

        for ending in signals:
            signal.signal(ending, end)
        with stopping(simulations):
            self.run(asked)

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set. A study under way is then queued again for another worker."""
        while not stop.is_set():
            try:
                if not self.run_next(stop):
                    stop.wait(_POLL_SECONDS)
            except OperationalError as error:
                log.warning("The database is out of reach; trying again: %s", error.orig)
                stop.wait(_RETRY_SECONDS)

    def run_next(self, stop: threading.Event | None = None) -> bool:
        """Run the oldest study that needs an owner. False if there is none."""
        if not unowned_studies(self.db):
            return False
        # The evaluator comes first: a worker that cannot reach Ray must not fail anyone's study.
        with self.resources.evaluator() as evaluator, Presence(self.db) as presence:
            self.on_claim(presence.token)
            ownership = claim_next(self.db, presence.token)
            if ownership is None:
                return False
            log.info("Running study %d", ownership.study_id)
            try:
                run_owned(ownership, evaluator, stop=stop)
            except InputError as error:
                log.warning("Study %d stopped: %s", ownership.study_id, error)
            except OperationalError:
                raise
            except Exception:
                log.exception("Study %d failed", ownership.study_id)
            else:
                log.info("Released study %d", ownership.study_id)
        return True
