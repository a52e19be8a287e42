"""Fits a live cluster's models again as its jobs end, in a process that no request waits for."""

import atexit
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from queuetune.base.errors import NotFoundError
from queuetune.scheduler.predictions import learning
from queuetune.storage.database import Database
from queuetune.storage.live.store import ClusterStore

_NICENESS = 10
_PAUSE_AFTER_FAILURE = 300.0


def refit(store: ClusterStore, name: str) -> None:
    """Fit the models here and now, if they are due. It takes seconds."""
    if not learning.is_due(*store.ended_since_fit(name)):
        return
    with store.reading(name) as (cluster, _):
        ended, revision = list(cluster.ledger.jobs.values()), cluster.revision
        others = list(cluster.ledger.others.values())
        spec, unfinished, now = cluster.spec, list(cluster.jobs.values()), cluster.now
    models = learning.fit(spec, ended + others, unfinished, now)
    store.save_models(name, models, len(ended), revision)


class Refitter:
    """Runs at most one fit for each cluster. Threads may share it."""

    def __init__(self, db: Database, store: ClusterStore) -> None:
        self._url, self._store = db.url.render_as_string(hide_password=False), store
        self._fits: dict[str, tuple[subprocess.Popen[bytes], float]] = {}
        self._lock = threading.Lock()

    def consider(self, name: str, now: float) -> None:
        """Start a fit if one is due."""
        with self._lock:
            if name in self._fits:
                process, began = self._fits[name]
                resting = time.monotonic() < began + _PAUSE_AFTER_FAILURE
                if process.poll() is None or (process.returncode and resting):
                    return
            if not learning.is_due(*self._store.ended_since_fit(name)):
                return
            if not self._fits:
                atexit.register(self.stop)
            # A thread would hold the interpreter lock against requests. The URL may hold a
            # password, which other users could read among the arguments.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, name, repr(now)],
                env=os.environ | {"QUEUETUNE_DB": self._url},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._fits[name] = process, time.monotonic()

    def stop(self) -> None:
        """A fit that is cut short stores nothing, and is still due."""
        with self._lock:
            while self._fits:
                process, _ = self._fits.popitem()[1]
                process.kill()
                process.wait()
        atexit.unregister(self.stop)


if __name__ == "__main__":
    os.nice(_NICENESS)
    with Database() as database, suppress(NotFoundError):
        refit(ClusterStore(database, lambda: float(sys.argv[2])), sys.argv[1])
