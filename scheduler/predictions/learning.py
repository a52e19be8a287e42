"""The models that a live cluster fits to its own record, and the form in which they are stored."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import Job
from queuetune.scheduler.ledger import REMEMBERED_JOBS, Ledger, entry, job_runs
from queuetune.scheduler.predictions import correction, playing
from queuetune.scheduler.predictions.walk import Rules, Walk
from queuetune.scheduler.runs import by_job, in_turn
from queuetune.simulator.estimates import run_times
from queuetune.simulator.estimates.forest import NEIGHBOURS, Forest, Likeness
from queuetune.simulator.estimates.record import ENTRY, Record
from queuetune.simulator.estimates.run_times import LEAST_EXAMPLES

FORMAT = 2
"""Rises with any change to the features. Stored models of another format are fitted again."""
_GROWTH = 1.5
_MOST_JOBS_BETWEEN_FITS = 200
_MOST_REMEMBERED_OUTCOMES = 2 * REMEMBERED_JOBS


@dataclass(frozen=True)
class Learned:
    runs: Likeness
    waits: Likeness | None
    """An elastic job does not wait and then run, so only gang clusters have this."""
    stretches: Floats
    """Of the 90% times that follow from `waits`, for `stretch_at`."""
    reach: float
    """The longest played wait that `waits` can correct."""
    _outcomes: dict[bytes, Floats] = field(default_factory=dict, repr=False)

    @property
    def knows_preemption(self) -> bool:
        """Whether `waits` tells preemptible jobs from others."""
        return len(self.stretches) > 2

    def run_outcomes(self, jobs: Record, ids: Ints, ended: Record) -> Floats:
        """For unfinished jobs. They rest on what was known at submission, so they are kept."""
        named = jobs.copy()
        named["start"], named["run"] = 0, ids
        keys = named.view(f"V{ENTRY.itemsize}").tolist()
        known = self._outcomes
        if len(known) > 2 * len(keys) + _MOST_REMEMBERED_OUTCOMES:
            known.clear()
        if new := [at for at, key in enumerate(keys) if key not in known]:
            found = self._outcomes_of(jobs, np.array(new), ended)
            known.update(zip((keys[at] for at in new), found, strict=True))
        return np.reshape([known[key] for key in keys], (-1, NEIGHBOURS))

    def outcomes_of_last(self, jobs: Record, ended: Record) -> Floats:
        """For the last of some unfinished jobs. Nothing is kept."""
        return np.asarray(self._outcomes_of(jobs, np.array([len(jobs) - 1]), ended)[0])

    def estimate(self, job: Job, ledger: Ledger) -> float:
        """The one run time to schedule a job on, as in simulations."""
        jobs = np.array([entry(job)], ENTRY)
        outcomes = self.outcomes_of_last(jobs, ledger.record)[None]
        return float(run_times.least_error_point(outcomes, jobs["limit"])[0])

    def _outcomes_of(self, jobs: Record, asked: Ints, ended: Record) -> Floats:
        everyone = np.concatenate([ended, jobs])
        theirs = np.flatnonzero(np.isin(everyone["user"], jobs["user"][asked]))
        record, place = in_order(everyone[theirs])
        rows = place[np.searchsorted(theirs, len(ended) + asked)]
        return run_times.run_outcomes(self.runs, run_times.find_clues(record, rows))


def in_order(entries: Record) -> tuple[Record, Ints]:
    """By submission, and the place that each entry got."""
    order = np.argsort(entries["submit"], kind="stable")
    return entries.take(order), np.argsort(order)


def is_due(fitted_on: int, ended_since: int) -> bool:
    """Whether to fit again, given how many ended jobs the last fit saw."""
    enough = min(max(fitted_on // 5, 1), _MOST_JOBS_BETWEEN_FITS)
    return fitted_on + ended_since >= LEAST_EXAMPLES and ended_since >= enough


def fit(spec: ClusterSpec, ended: Sequence[Job], unfinished: Sequence[Job], now: float) -> bytes:
    """Takes seconds, so never call it for a request. Empty if too few jobs have ended.

    `ended` are all that a ledger has, its others too.
    """
    eligible = [job for job in unfinished if not (job.state.released is None or job.state.on_hold)]
    jobs = [job for job in (*ended, *eligible) if not spec.terms.is_reserved(job.spec)]
    jobs.sort(key=lambda job: job.id)
    entries = np.array([entry(job) for job in jobs], ENTRY)
    preempted = {at: job_runs(x) for at, x in enumerate(jobs) if x.state.lost_runs or x.cut_short}
    for at, own in preempted.items():
        entries["submit"][at] = own["entry"]["submit"][0]
    now = float(np.nextafter(now, np.inf))
    kept = np.flatnonzero((entries["submit"] < now) & (entries["gpus"] <= spec.gpus))
    if len(kept) < LEAST_EXAMPLES:
        return b""
    kept = kept[np.argsort(entries["submit"][kept], kind="stable")]
    # Of a large array, the first tasks tell as much as all of them.
    kept = kept[np.cumsum(np.isinf(entries["start"][kept])) <= REMEMBERED_JOBS]
    lost = {row: preempted[at] for row, at in enumerate(kept.tolist()) if at in preempted}
    for row, own in lost.items():
        own["job"] = row
    history = in_turn(entries[kept], lost)
    record = by_job(history)[entries["gpus"][kept] > 0]
    if np.count_nonzero(record["end"] < now) < LEAST_EXAMPLES:
        return b""
    runs, waits = run_times.fit_run_times(record, run_times.find_clues(record), now), None
    stretches, reach = np.ones(2), math.inf
    if spec.mode == "gang":
        workload = playing.requests(spec, [jobs[at].spec for at in kept])
        walk = Walk(workload, history, [Rules(0, spec.config, spec.settings)], _GROWTH)
        waits = correction.fit_waits(walk.queue, walk.looks, walk.features, now)
        stretches, reach = walk.stretches(len(record), now), correction.reach(walk.looks, now)
    arrays = {"format": np.array(FORMAT), "stretches": stretches, "reach": np.array(reach)}
    for name, model in (("runs", runs), ("waits", waits)):
        if model:
            parts: tuple[Any, ...] = (*model.forest, model.outcome, model.of_anchors)
            arrays |= {f"{name}{at}": part for at, part in enumerate(parts)}
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return file.getvalue()


def load(body: bytes) -> Learned | None:
    if not body:
        return None
    with np.load(io.BytesIO(body)) as arrays:
        if arrays["format"] != FORMAT:
            return None

        def model(name: str) -> Likeness:
            *trees, outcome, ratios = (
                arrays[f"{name}{at}"] for at in range(len(Forest._fields) + 2)
            )
            return Likeness(Forest(*trees), outcome, ratios)

        waits = model("waits") if "waits0" in arrays else None
        return Learned(
            model("runs"), waits, arrays["stretches"], float(arrays.get("reach", math.inf))
        )
