"""Whether a gain lasts: from month to month, at higher load, and when heavy users game it."""

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.optimizer.advice.advice import Period, Stress
from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.simulator.analysis.evaluation import Verdict
from queuetune.simulator.analysis.gains import JobValues, paired_gain
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import per_job
from queuetune.simulator.experiments import gaming
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.experiments.what_if import vary
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import FIRST_DATE
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

_WEEK, _MONTH = 7 * 86400, 30 * 86400
_MOST_WEEKS = 26
_MORE_LOAD = (1.1, 1.25)


class WholeHistory:
    """The whole history under today's policy and under one configuration. Nothing is predicted."""

    def __init__(self, contest: Contest, entry: Contestant, config: Config) -> None:
        self._simulator, self._config = contest.replicas.original, config
        self._settings, self._policy = self._simulator.settings, contest.wish.today
        self.metric = Metric.parse(f"avg_{contest.wish.delay}")
        self._today, self._point = contest.today, entry

    def periods(self, first_held_out: int) -> list[Period]:
        jobs, scored = self._simulator.workload, self._simulator.scored_rows
        submit, window = jobs.submit_time[scored], jobs.submit_time[jobs.window]
        rows = np.arange(len(jobs))[scored]
        weekly = window[-1] - window[0] <= _MOST_WEEKS * _WEEK
        times = np.clip(submit, window[0], window[-1])
        if window[0] > FIRST_DATE and not weekly:
            months = times.astype("datetime64[s]").astype("datetime64[M]")
            starts = months.astype("datetime64[s]").astype(float)
        else:
            span = _WEEK if weekly else _MONTH
            starts = window[0] + (times - window[0]) // span * span
        before, after = (
            np.mean([per_job(run, self.metric.base)[scored] for run in side.runs], axis=0)
            for side in (self._today, self._point)
        )
        periods = []
        for start, first, count in zip(*np.unique(starts, True, return_counts=True), strict=True):
            today, point = (float(each[first : first + count].mean()) for each in (before, after))
            if np.isfinite(today + point):
                periods.append(
                    Period(
                        label=_label(start, window[0], weekly),
                        start=start,
                        jobs=count,
                        held_out=rows[first] >= first_held_out,
                        today=today,
                        point=point,
                        ratio=max(point, 1) / max(today, 1),
                    )
                )
        return periods

    def stresses(self) -> list[Stress]:
        jobs, today, point = self._simulator.workload, self._today.runs, self._point.runs
        stable = _mostly_stable(self._point.verdicts)
        found = [self._stress("same_load", "At today's load", today, point, stable)]
        if load := jobs.offered_load(self._settings.gpus):
            found += [self._at_load(load, by) for by in _MORE_LOAD if 0.001 <= load * by <= 100]
        if heavy := gaming.heavy_users(jobs):
            chosen = _of_users(jobs, heavy) & ~jobs.background
            label = f"All but the {len(heavy)} heaviest users"
            found.append(self._stress("others", label, today, point, stable, heavy))
            split = gaming.with_split_jobs(self._simulator, self._config, chosen)
            found.append(self._gamed("split_jobs", "split their jobs", split, heavy))
            if self._settings.estimates == "limit":
                trimmed = gaming.with_trimmed_limits(jobs, chosen)
                found.append(self._gamed("trimmed_limits", "trim their limits", trimmed, heavy))
        return [stress for stress in found if stress]

    def _at_load(self, load: float, factor: float) -> Stress | None:
        jobs = self._simulator.workload
        busier = Replicas(Simulator(*vary("load", load * factor, jobs, self._settings)))
        label = f"With {factor - 1:.0%} more load"
        return self._stress("load", label, busier.run(self._policy), *self._changed(busier))

    def _gamed(self, kind: str, how: str, jobs: Workload, heavy: list[str]) -> Stress | None:
        """Users game the new queues, not today's, so today's runs stay as they were."""
        point, stable = self._changed(Replicas(Simulator(jobs, self._settings)))
        label = f"The same, if those {how}"
        return self._stress(kind, label, self._today.runs, point, stable, heavy)

    def _changed(self, replicas: Replicas) -> tuple[list[Run], bool]:
        runs = replicas.run(self._config)
        return runs, _mostly_stable(list(map(replicas.original.verdict, runs)))

    def _stress(
        self,
        kind: str,
        label: str,
        today: list[Run],
        point: list[Run],
        stable: bool,
        but: list[str] | None = None,
    ) -> Stress | None:
        sides = []
        for runs in (today, point):
            jobs = runs[0].workload
            counted = ~_of_users(jobs, but or []) & ~jobs.background
            delays = [per_job(run, self.metric.base)[counted] for run in runs]
            if not (counted.any() and np.isfinite(delays).all()):
                return None
            sides.append(list(map(JobValues.whole, delays)))
        gain = paired_gain(self.metric, *sides)
        return Stress.parse({"kind": kind, "label": label, "gain": gain, "stable": stable})


def _mostly_stable(verdicts: list[Verdict]) -> bool:
    return 2 * sum(verdict.feasible for verdict in verdicts) >= len(verdicts)


def _of_users(workload: Workload, users: list[str]) -> Flags:
    return np.array([user in users for user in workload.user], np.bool_)


def _label(start: float, origin: float, weekly: bool) -> str:
    if origin > FIRST_DATE:
        return str(np.datetime64(int(start), "s").astype(f"datetime64[{'D' if weekly else 'M'}]"))
    name, span = ("Week", _WEEK) if weekly else ("Month", _MONTH)
    return f"{name} {round((start - origin) / span) + 1}"
