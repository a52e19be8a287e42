"""Outages that show in a record."""

import numpy as np

from queuetune.optimizer.site_fit.record import PROMPT_SECONDS, Record
from queuetune.simulator.model.sites.site import Outage

_SHORTEST_SECONDS = 3600.0
_FEWEST_WAITING_USERS = 3
_NEARLY_EMPTY = 0.1
_MOST_OUTAGES = 20


def find_outages(record: Record, gpus: int) -> list[Outage]:
    """Spells in which nothing started, though several users waited at a nearly empty cluster."""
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
    outages = []
    for gap in np.flatnonzero(likely):
        waiting = (jobs.submit_time <= late[gap]) & (record.start >= end[gap])
        if len(set(jobs.user[waiting])) >= _FEWEST_WAITING_USERS:
            outages.append(Outage.parse({"from": np.floor(begin[gap]) + 1, "until": end[gap]}))
    longest = sorted(outages, key=lambda outage: outage.start - outage.until)[:_MOST_OUTAGES]
    return sorted(longest, key=lambda outage: outage.start)
