"""Whether a gain lasts: from month to month, at higher load, and when heavy users game it."""

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.base.cores import on_all_cores
from queuetune.optimizer.advice.advice import Period, Stress
from queuetune.simulator.analysis.gains import JobValues, paired_gain
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import per_job
from queuetune.simulator.experiments import gaming
from queuetune.simulator.experiments.what_if import vary
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

_WEEK, _MONTH = 7 * 86400, 30 * 86400
_MOST_WEEKS = 26
_MORE_LOAD = (1.1, 1.25)
# Later times than this are dates, and earlier ones count from a trace's own start.
_FIRST_DATE = 3e8


class WholeHistory:
    """The whole history under today's policy and under one configuration. Nothing is predicted."""

    def __init__(self, workload: Workload, settings: Settings, today: str, config: Config) -> None:
        self._settings, self._config = settings.replace(predict_on="exact"), config
        self._simulator = Simulator(workload, self._settings)
        # An elastic job starts at once on a part of its GPUs, so its wait says little.
        self.metric = Metric.parse("avg_wait" if settings.mode == "gang" else "avg_jct")
        policies: list[Policy] = [today, config]
        self.today, self.point = on_all_cores(
            lambda policy: self._simulator.run(policy, False), policies
        )

    def periods(self, first_held_out: int) -> list[Period]:
        jobs = self._simulator.workload
        submit, window = jobs.submit_time, jobs.submit_time[jobs.window]
        weekly = window[-1] - window[0] <= _MOST_WEEKS * _WEEK
        times = np.clip(submit, window[0], window[-1])
        if window[0] > _FIRST_DATE and not weekly:
            months = times.astype("datetime64[s]").astype("datetime64[M]")
            starts = months.astype("datetime64[s]").astype(float)
        else:
            span = _WEEK if weekly else _MONTH
            starts = window[0] + (times - window[0]) // span * span
        before, after = (per_job(run, self.metric.base) for run in (self.today, self.point))
        periods = []
        for start, first, count in zip(*np.unique(starts, True, return_counts=True), strict=True):
            today, point = (float(each[first : first + count].mean()) for each in (before, after))
            if np.isfinite(today + point):
                periods.append(
                    Period(
                        label=_label(start, window[0], weekly),
                        start=start,
                        jobs=count,
                        held_out=first >= first_held_out,
                        today=today,
                        point=point,
                        ratio=max(point, 1) / max(today, 1),
                    )
                )
        return periods

    def stresses(self) -> list[Stress]:
        jobs, verdict = self._simulator.workload, self._simulator.verdict(self.point)
        found = [self._stress("recorded", "As recorded", self.today, self.point, verdict.feasible)]
        if load := jobs.offered_load(self._settings.gpus):
            factors = [factor for factor in _MORE_LOAD if 0.001 <= load * factor <= 100]
            found += on_all_cores(lambda factor: self._at_load(load, factor), factors)
        if heavy := gaming.heavy_users(jobs):
            chosen, who = _of_users(jobs, heavy), f"the {len(heavy)} heaviest users"
            label = f"All but {who}"
            found += [
                self._stress("others", label, self.today, self.point, verdict.feasible, heavy)
            ]
            games = {
                "split_jobs": (
                    "The same, if those split their jobs",
                    gaming.with_split_jobs(self._simulator, self._config, chosen),
                )
            }
            if self._settings.estimates == "limit":
                games["trimmed_limits"] = (
                    "The same, if those trim their limits",
                    gaming.with_trimmed_limits(jobs, chosen),
                )
            found += on_all_cores(lambda kind: self._gamed(kind, *games[kind], heavy), games)
        return [stress for stress in found if stress]

    def _at_load(self, load: float, factor: float) -> Stress | None:
        busier = Simulator(*vary("load", load * factor, self._simulator.workload, self._settings))
        today, point = (busier.run(run.policy, False) for run in (self.today, self.point))
        label = f"With {factor - 1:.0%} more load"
        return self._stress("load", label, today, point, busier.verdict(point).feasible)

    def _gamed(self, kind: str, label: str, jobs: Workload, heavy: list[str]) -> Stress | None:
        """Users game the new queues, not today's, so today's run stays as it was."""
        gamed = Simulator(jobs, self._settings)
        point = gamed.run(self._config, False)
        return self._stress(kind, label, self.today, point, gamed.verdict(point).feasible, heavy)

    def _stress(
        self,
        kind: str,
        label: str,
        today: Run,
        point: Run,
        stable: bool,
        but: list[str] | None = None,
    ) -> Stress | None:
        sides = [
            per_job(run, self.metric.base)[~_of_users(run.workload, but or [])]
            for run in (today, point)
        ]
        if not np.isfinite(sides).all():
            return None
        gain = paired_gain(self.metric, *map(JobValues.whole, sides))
        return Stress.parse({"kind": kind, "label": label, "gain": gain, "stable": stable})


def _of_users(workload: Workload, users: list[str]) -> Flags:
    return np.array([user in users for user in workload.user], np.bool_)


def _label(start: float, origin: float, weekly: bool) -> str:
    if origin > _FIRST_DATE:
        return str(np.datetime64(int(start), "s").astype(f"datetime64[{'D' if weekly else 'M'}]"))
    name, span = ("Week", _WEEK) if weekly else ("Month", _MONTH)
    return f"{name} {round((start - origin) / span) + 1}"
