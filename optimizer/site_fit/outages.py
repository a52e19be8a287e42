"""Outages that show in a record."""

import numpy as np

from queuetune.optimizer.site_fit.record import PROMPT_SECONDS, Record
from queuetune.simulator.model.sites.nodes import Outage

_SHORTEST_SECONDS = 3600.0
_FEWEST_WAITING_USERS = 3
_NEARLY_EMPTY = 0.1
_MOST_OUTAGES = 20


def find_outages(record: Record, gpus: int, most: int = _MOST_OUTAGES) -> list[Outage]:
    """The longest spells with no start, though several users waited at a nearly empty cluster."""
    jobs, starts = record.jobs, np.unique(record.start)
    begin, end = starts[:-1], starts[1:]
    late = end - _SHORTEST_SECONDS
    likely = (
        (late > begin)
        # Outside the record's period, the jobs that did run are missing.
        & (begin >= jobs.submit_time[record.first])
        & (end <= jobs.submit_time[-1])
        & (record.running(late, jobs.gpus) <= _NEARLY_EMPTY * gpus)
        # A cluster that drains for one wide job looks the same, but starts it as another job ends.
        & (end - record.latest_end(end) > PROMPT_SECONDS)
    )
    gaps, outages = np.flatnonzero(likely), []
    begin = np.floor(begin) + 1
    # No job before this row was still waiting when the gap ended.
    oldest = np.searchsorted(np.maximum.accumulate(record.start), end)
    for gap in gaps[np.argsort((begin - end)[gaps], kind="stable")]:
        rows = slice(oldest[gap], np.searchsorted(jobs.submit_time, late[gap], "right"))
        if len(set(jobs.user[rows][record.start[rows] >= end[gap]])) >= _FEWEST_WAITING_USERS:
            outages.append(Outage.parse({"from": begin[gap], "until": end[gap]}))
        if len(outages) == most:
            break
    return sorted(outages, key=lambda outage: outage.start)
