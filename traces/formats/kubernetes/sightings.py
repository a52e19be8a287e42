"""How long an object that had not ended is known to have run, in listings that were joined.

One that a later listing lacks was deleted in between, so it does not run until the file's end.
"""

import math

from queuetune.traces.formats.kubernetes.owners import Reference
from queuetune.traces.jobs.job_rows import JobRow


class Sightings:
    def __init__(self) -> None:
        self._latest = -math.inf
        self._made_at: dict[int, float] = {}
        """By listing: the last moment that it, or one before it, knows of."""
        self._last_listing: dict[tuple[str, str], int] = {}
        self._seen_in: dict[int, tuple[int, tuple[str, str]]] = {}

    def note(self, listing: int, reference: Reference, row: JobRow) -> None:
        moments = (row.submit_time, row.start + row.paused, row.end)
        self._latest = max([self._latest, *(x for x in moments if not math.isnan(x))])
        self._made_at[listing] = self._latest
        # Each kind and namespace may have been listed by a command of its own.
        scope = reference.kind, reference.namespace
        self._last_listing[scope] = listing
        self._seen_in[row.place] = listing, scope

    def until_last_seen(self, row: JobRow) -> JobRow:
        listing, scope = self._seen_in[row.place]
        if not (math.isnan(row.end) and math.isnan(row.duration)):
            return row
        if listing == self._last_listing[scope]:
            return row
        seen = self._made_at[listing]
        stints = row.stints and tuple(
            stint._replace(end=seen) if math.isnan(stint.end) else stint for stint in row.stints
        )
        return row.replace(duration=seen - row.start - row.paused, stints=stints)
