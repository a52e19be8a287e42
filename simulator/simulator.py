"""A workload on a cluster, ready to be run under any policy."""

import time
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Self

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.cores import on_all_cores
from queuetune.base.errors import InputError, TooSlowError
from queuetune.base.stopping import Stop, current_stop, run_interruptibly
from queuetune.simulator.analysis.evaluation import Evaluation, Verdict
from queuetune.simulator.analysis.intervals import block_intervals
from queuetune.simulator.analysis.metrics import run_metrics, scored_values, standard_error
from queuetune.simulator.analysis.stability import StabilityTest, width_classes
from queuetune.simulator.chains import BY_ARRIVAL, Chains, above_arrival, max_times
from queuetune.simulator.estimates.initial import describe_estimates
from queuetune.simulator.installed_wording import about_installed
from queuetune.simulator.kernels.fair_finishes import fair_finishes
from queuetune.simulator.kernels.memory import NO_EFFORT_LIMIT, Playback, play
from queuetune.simulator.kernels.rules import Policy, Rulebook, baselines_under
from queuetune.simulator.kernels.tables.jobs import JobTables
from queuetune.simulator.model.change_checks import shut_out
from queuetune.simulator.model.fitting import fit
from queuetune.simulator.model.in_force import in_force
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.setting_table import is_max_time
from queuetune.simulator.model.sites.team_rules import own_priority
from queuetune.simulator.model.targets import require_mode
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.team_wording import describe_reach

_MODE_NOTICES = {
    "elastic": "Elastic mode: a job runs on any part of its width.",
    "gang": "Gang mode: a job holds all of its GPUs or none.",
}


class Simulator:
    """Immutable, so any number of threads may use one; runs release the GIL.

    Of the rows in `scored`, the jobs that are not background are predicted and measured.
    All others still compete for GPUs.
    """

    def __init__(self, workload: Workload, settings: Settings, scored: slice | None = None) -> None:
        self.settings = settings = settings.resolved(workload)
        assert settings.mode
        require_mode(settings.target, settings.mode)
        workload, fitting_notices = fit(workload, settings)
        self.workload = workload
        self.scored = slice(*(scored or slice(None)).indices(len(workload))[:2])
        self.scored_rows = _foreground_rows(workload, self.scored)
        self.scored_count = len(workload.gpus[self.scored_rows])
        self.baselines = baselines_under(settings)
        self.scaling: Floats = workload.scaling
        self.notices = [
            _MODE_NOTICES[settings.mode],
            *describe_estimates(workload, settings),
            *fitting_notices,
            *about_installed(settings),
            *_unknown_model_notices(workload, settings),
            *_own_priority_notices(workload, settings),
            *describe_reach(workload, settings.scheduler, not settings.pooled),
        ]

        self._origin = float(workload.submit_time[0])
        self._tables = JobTables(workload, settings)
        self._rulebook = Rulebook(self._tables, self._tables.site)
        self._in_parts: dict[object, tuple[Chains, Simulator] | None] = {}
        self._width_class, _ = width_classes(workload.gpus)
        users = {"": -1}
        self._user = np.array([users.setdefault(user, len(users) - 1) for user in workload.user])

    def with_run_times(self, jobs: Workload) -> Self:
        """For these same jobs with slightly other run times, which is far quicker than anew."""
        twin = copy(self)
        for name in ("fair_finish", "sizes", "_in_arrival_order", "_stability"):
            vars(twin).pop(name, None)
        twin.workload, twin._tables = jobs, JobTables(jobs, self.settings, self._tables)
        twin._in_parts = {}
        return twin

    def run(
        self,
        policy: Policy,
        predict: bool | Floats = True,
        effort_limit: int = NO_EFFORT_LIMIT,
        *,
        on_estimates: bool = True,
    ) -> Run:
        """`predict` may give each job a sampling weight, where 0 means no prediction.

        Without `on_estimates`, only the predictions that know true run times are made.
        Raises TooSlowError once the run has cost `effort_limit`.
        """
        weights, scored = np.zeros(len(self.workload)), self.scored_rows
        weights[scored] = predict if np.isscalar(predict) else np.asarray(predict)[scored]
        fair_finish = self.fair_finish
        began = time.perf_counter()
        predicted = weights > 0 if weights.any() else None
        playback = self.play(policy, predicted, effort_limit, on_estimates=on_estimates)
        seconds = time.perf_counter() - began
        records = playback.records
        if records.tally.effort >= effort_limit:
            name = policy if isinstance(policy, str) else "This configuration"
            raise TooSlowError(f"{name} is too slow to simulate on this workload.")
        window = records.finish[scored].max() - self._tables.jobs.submit[scored][0]
        return Run(
            workload=self.workload,
            policy=policy,
            in_force=in_force(policy, self.settings),
            scored=scored,
            queue=playback.jobs.queue.astype(np.int64),
            start=records.start + self._origin,
            finish=records.finish + self._origin,
            predicted_finish=records.predicted + self._origin,
            informed_finish=records.informed + self._origin,
            prediction_weight=weights,
            fair_finish=fair_finish,
            preemptions=records.preemptions,
            wasted_gpu_seconds=records.wasted,
            utilization=min(
                float(records.tally.busy / (self.settings.gpus * max(window, 1e-9))), 1
            ),
            effort=int(records.tally.effort),
            seconds=seconds,
        )

    def measure(self, run: Run, metrics: Sequence[str] = (), intervals: bool = False) -> Evaluation:
        """The stored metrics and any named in `metrics`, with the verdict."""
        figures = run_metrics(run, self.settings.gpus, self._width_class, self._user, metrics)
        predicted = int(np.count_nonzero(run.prediction_weight))
        exact = predicted == self.scored_count
        sampled = [name for name in ("prederr", "schederr") if f"avg_{name}" in figures]
        return Evaluation(
            metrics=figures,
            verdict=self.verdict(run),
            exact=exact,
            predicted_jobs=predicted,
            standard_errors={
                f"avg_{name}": standard_error(*scored_values(run, name))
                for name in ([] if exact else sampled)
            },
            intervals=block_intervals(run, metrics) if intervals else {},
        )

    def verdict(self, run: Run) -> Verdict:
        verdict = self._stability.verdict(run)
        if not verdict.feasible and (reason := shut_out(run, self.settings.cluster)):
            return verdict.replace(message=f"The change shuts jobs out. {reason}.")
        return verdict

    def evaluate(
        self,
        policy: Policy,
        predict: bool | Floats = True,
        metrics: Sequence[str] = (),
        intervals: bool = False,
    ) -> Evaluation:
        return self.measure(self.run(policy, predict), metrics, intervals)

    def evaluate_population(
        self, policies: Iterable[Policy], workers: int | None = None, metrics: Sequence[str] = ()
    ) -> list[Evaluation]:
        """Evaluate many policies, by default on all cores. The results keep their order."""
        return on_all_cores(partial(self.evaluate, metrics=metrics), policies, workers)

    def play(
        self,
        policy: Policy,
        predict: Flags | None = None,
        effort_limit: int = NO_EFFORT_LIMIT,
        probe_times: Floats | None = None,
        on_estimates: bool = True,
    ) -> Playback:
        """The kernel's raw results, on a clock that starts at the first arrival."""
        tables, settings = self._tables, self.settings
        rulebook, policy = self._rulebook.under(policy), in_force(policy, settings)
        if chained := self._chained(policy):
            chains, parts, policy = chained
            predict = None if predict is None else chains.of_last_parts(predict)
            played = parts.play(policy, predict, effort_limit, probe_times, on_estimates)
            return chains.joined(played, tables.jobs)
        jobs = tables.jobs if isinstance(policy, str) else tables.jobs_on_target
        estimating = predict is not None and on_estimates
        if estimating:
            jobs = jobs._replace(predicted=tables.predicted)
        setup = rulebook.prepare(policy)(jobs, rulebook.past_usage)
        rules = setup.rules
        rules.learning = tables.learning
        rules.estimates_from_history = settings.estimates == "history"
        rules.predicts_from_history = estimating and settings.predict_on == "history"
        rules.predicts_on_truth = settings.predict_on == "exact"
        return play(
            setup,
            jobs,
            awaited=self.scored_rows,
            history=tables.history,
            dependencies=tables.dependencies,
            predict=predict,
            on_estimates=on_estimates,
            effort_limit=effort_limit,
            probe_times=np.zeros(0) if probe_times is None else probe_times,
        )

    def _chained(self, policy: Policy) -> "tuple[Chains, Simulator, Policy] | None":
        """If a maximum time limit, as the policy leaves it, is below some job's limit."""
        today, change = self.settings.cluster, None if isinstance(policy, str) else policy.site
        if not (max_times(today) or any(map(is_max_time, change or ()))):
            return None
        site = change.applied_to(today) if change else today
        by_arrival = not any(
            weight for x in (today, site) for weight in x.priority.weights.values()
        )
        if (key := (max_times(site), by_arrival)) not in self._in_parts:
            chains, found = Chains(self.workload, site), None
            if chains.lowered.any():
                rules = today.replace(priority=BY_ARRIVAL) if by_arrival else today
                rows = slice(chains.first[self.scored.start], chains.last[self.scored.stop - 1] + 1)
                found = chains, Simulator(chains.parts(), self.settings.replace(site=rules), rows)
            self._in_parts[key] = found
        found = self._in_parts[key]
        return found and (*found, above_arrival(policy, site) if by_arrival else policy)

    @cached_property
    def fair_finish(self) -> Floats:
        """Each job's finish under the elastic `fair` policy, with no frictions."""
        kinds = self._tables.kinds
        # Jobs without GPUs take no part of a pool.
        rows = np.flatnonzero(self.workload.gpus)
        finish: Floats = np.full(len(rows), np.inf)
        stop = Stop(current_stop())
        arguments = (
            self._tables.jobs.submit[rows],
            self.workload.work[rows],
            kinds.of_job[rows],
            kinds.gpus,
            kinds.table[kinds.curve],
            float(self.settings.gpus),
            finish,
            stop.flag,
        )
        run_interruptibly(partial(fair_finishes.load(*arguments), *arguments), stop)
        finishes = self.workload.submit_time + self.workload.duration
        finishes[rows] = finish + self._origin
        return finishes

    @cached_property
    def sizes(self) -> Floats:
        """What the router sees of each job; infinite if it has no estimate.

        Estimates from history depend on the policy, so those of arrival order stand in.
        """
        estimate = self._tables.jobs_on_target.estimate
        if self.settings.estimates == "history":
            estimate = self._in_arrival_order.jobs.estimate
        sizes = estimate * (self.workload.gpus if self.settings.mode == "gang" else 1)
        return np.where(np.isnan(sizes), np.inf, sizes)

    @cached_property
    def _in_arrival_order(self) -> Playback:
        return self.play(self.baselines[0])

    @cached_property
    def _stability(self) -> StabilityTest:
        finish = self._in_arrival_order.records.finish + self._origin
        return StabilityTest(self.workload, self.scored.stop, self.settings.gpus, finish)


def _foreground_rows(workload: Workload, among: slice) -> slice | Ints:
    """A slice where one will do, since indexing by it copies nothing."""
    rows = among.start + np.flatnonzero(~workload.background[among])
    if not len(rows):
        raise InputError(
            "No job is left to score: all are background, such as jobs that had not ended. "
            "Give a longer history."
        )
    first, stop = int(rows[0]), int(rows[-1]) + 1
    return slice(first, stop) if stop - first == len(rows) else rows


def _unknown_model_notices(workload: Workload, settings: Settings) -> list[str]:
    unknown = workload.unknown_models()
    if not unknown:
        return []
    if not workload.speedups and settings.mode == "gang":
        hint = "Jobs name their models, but have no curves. To resize them, give --speedups."
        return [hint] if settings.pooled and settings.target is None else []
    shown = ", ".join(unknown[:5]) + (f" and {len(unknown) - 5} more" if len(unknown) > 5 else "")
    return [f"No speed-up curve for {shown}: those jobs scale linearly."]


def _own_priority_notices(workload: Workload, settings: Settings) -> list[str]:
    site = settings.cluster
    if site.scheduler == "slurm":
        return []
    classes = zip(workload.qos, workload.priority.tolist(), strict=True)
    count = sum(own_priority(site, *given) is not None for given in classes)
    sentence = f"{count:,} of {len(workload):,} jobs have a priority of their own"
    return [f"{sentence}, which queues on top of the site leave alone."] if count else []
