"""Keeps the figures of recently queried studies in memory, and fetches only what changed."""

import threading
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.records import Study
from queuetune.storage.schema import storable
from queuetune.storage.studies import read_study

# Parsed JSON takes twenty times the room of the arrays, so it is held a batch at a time.
_BATCH = 10_000


def read_evidence(db: Database, study_id: int) -> tuple[Study, Evidence]:
    """A study and the search's own figures, as they were at one moment."""
    cached = _cached(db, storable(study_id))
    with cached.lock, db.read() as connection:
        study, evidence = read_study(connection, study_id), cached.evidence
        if study.revision != cached.revision:
            changed = points.read_figures(connection, study.id, cached.revision)
            while batch := list(islice(changed, _BATCH)):
                evidence = evidence.updated(batch)
            cached.evidence = replace(
                evidence,
                has_holdout=study.has_holdout,
                front=tuple(points.read_front_ids(connection, study.id)),
                baselines=tuple(points.read_baselines(connection, study.id)),
            )
            cached.revision = study.revision
        return study, cached.evidence


class _Cached:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.revision = -1
        self.evidence = Evidence(has_holdout=False)


@lru_cache(maxsize=8)
def _cached(db: Database, study_id: int) -> _Cached:
    return _Cached()
