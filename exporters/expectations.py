"""What a configuration gives under ideal WFQ and under a target's rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from queuetune.base.cores import on_all_cores
from queuetune.base.words import a_few
from queuetune.exporters.result import Alternative
from queuetune.exporters.scope import Scope
from queuetune.exporters.slurm.qos import mapping_name
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES, Metric
from queuetune.simulator.analysis.trust import Trust, todays_policy
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.experiments.holdout import Split, split
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.fitting import competing
from queuetune.simulator.model.names import ExportFormat, Target
from queuetune.simulator.model.reach import SettingsWithReach
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.targets import slurm_caps, supports_mode, target_genes
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator


class ExpectedFigures(NamedTuple):
    searched: Evaluation | None = None
    holdout: Evaluation | None = None
    warnings: Sequence[str] = ()


class Comparison(NamedTuple):
    ideal: ExpectedFigures = ExpectedFigures()
    target: ExpectedFigures = ExpectedFigures()
    today: ExpectedFigures = ExpectedFigures()
    """The site's, or those of the baseline that stands for a pool's present policy."""

    @property
    def real(self) -> ExpectedFigures:
        return self.target if self.target.searched else self.ideal


@dataclass(frozen=True)
class Subject:
    """What is exported, and what it is measured on."""

    source: str
    config: Config
    settings: Settings
    """With the mode and the estimates filled in."""
    workload: Workload | None = None
    holdout: float = 0.0
    objectives: tuple[str, ...] = DEFAULT_OBJECTIVES
    stored: ExpectedFigures | None = None
    """Its figures under these very settings, which need not be simulated again."""
    stored_today: ExpectedFigures | None = None
    trust: Trust | None = None
    """Likewise."""
    ruled_out: str | None = None
    """Why its study rules it out, if it does."""
    mark: str = ""
    """By which the cluster can later say which stored point this is."""

    def under(self, settings: Settings) -> "Subject":
        if settings == self.settings:
            return self
        jobs = self.workload and competing(self.workload, settings.cluster)[0]
        return replace(
            self, settings=settings, workload=jobs, stored=None, stored_today=None, trust=None
        )

    def within(self, scope: Scope) -> "Subject":
        """With only those jobs routed that the export routes."""
        if not scope.alters:
            return self
        settings, workload = self.settings, scope.stopped or self.workload
        if scope.reach:
            settings = SettingsWithReach(**dict(settings), reach=scope.reach)
        return replace(self, settings=settings, workload=workload, stored=None)

    def settings_for(self, target: Target | None) -> Settings:
        mode = self.settings.mode or "gang"
        return self.settings.replace(
            target=target, mode=mode if supports_mode(target, mode) else "gang"
        )

    def settings_as(self, to: ExportFormat) -> Settings:
        return self.settings if to == "json" else self.settings_for(to)

    def expect(self, config: Config, target: Target | None) -> ExpectedFigures:
        stored = self.stored if target == self.settings.target else None
        return stored or self._simulate(config, target)

    def today(self, target: Target | None) -> ExpectedFigures:
        """The figures of the site as it is, or of the usual policy of a pool."""
        settings = self.settings_for(target)
        stored = self.stored_today if settings.mode == self.settings.mode else None
        return stored or self._simulate(todays_policy(settings), target)

    def checked_trust(self) -> Trust | None:
        if self.trust or self.workload is None:
            return self.trust
        return check_trust(self.workload, _lenient(self.settings))

    def choose_slurm_mapping(
        self, config: Config, ideal: Evaluation
    ) -> tuple[Config, list[Alternative]]:
        """The mapping that does best beside the ideal figures, among those that are stable."""
        genes, parts = target_genes("slurm"), self._split("slurm").parts
        simulator, whole = parts[0], parts[-1]
        candidates = [
            config.replace(slurm_mapping=mapping, backfill=backfill)
            for mapping, backfill in product(genes.slurm_mapping, genes.backfill)
        ]
        runs = on_all_cores(lambda each: run_within(simulator, each, budgets.GLANCE), candidates)
        evaluations = [simulator.measure(each.run, self.objectives) for each in runs]
        # A cap may suit every searched job, and still shut out a wider one that comes later.
        ranks = [
            (_refuses_some(whole, candidate), *self._shortfall(evaluation, ideal))
            for candidate, evaluation in zip(candidates, evaluations, strict=True)
        ]
        best = ranks.index(min(ranks))
        return candidates[best], [
            Alternative(name=mapping_name(candidates[i]), evaluation=evaluation, chosen=i == best)
            for i, evaluation in enumerate(evaluations)
        ]

    def _split(self, target: Target | None) -> Split:
        assert self.workload is not None
        return split(self.workload, _lenient(self.settings_for(target)), self.holdout)

    def _simulate(self, policy: Config | str, target: Target | None) -> ExpectedFigures:
        if self.workload is None:
            return ExpectedFigures()
        parts = self._split(target).parts
        runs = on_all_cores(lambda part: run_within(part, policy, budgets.USUAL).run, parts)
        searched, *rest = (p.measure(r, self.objectives) for p, r in zip(parts, runs, strict=True))
        stuck = [run.workload.job_id[run.scored][np.isinf(run.finish[run.scored])] for run in runs]
        never = never_start(np.concatenate(stuck).tolist(), "under these rules")
        return ExpectedFigures(searched, rest[0] if rest else None, never)

    def _shortfall(self, evaluation: Evaluation, ideal: Evaluation) -> tuple[bool, float]:
        """Lower is better. The point was picked for its balance, so a loss counts double."""
        gaps = [
            _badness(name, evaluation) - _badness(name, ideal)
            for name in self.objectives
            if name in ideal.metrics
        ]
        return not evaluation.verdict.feasible, sum(gap + max(gap, 0) for gap in gaps)


def never_start(job_ids: Sequence[str], why: str) -> list[str]:
    notice = f"{len(job_ids):,} of the workload's jobs could never start {why}: {a_few(job_ids)}."
    return [notice] if job_ids else []


def _lenient(settings: Settings) -> Settings:
    """A job that is too wide gets a warning, and does not stop the export."""
    return settings.replace(too_wide="drop") if settings.too_wide == "error" else settings


def _refuses_some(simulator: Simulator, config: Config) -> bool:
    caps = slurm_caps(config, simulator.settings.gpus)
    if caps is None:
        return False
    queue = simulator.play(config).jobs.queue
    return bool(np.any(simulator.workload.gpus > np.array(caps)[queue]))


def _badness(name: str, evaluation: Evaluation) -> float:
    """On a logarithmic scale, so that objectives in different units can be added."""
    if name not in evaluation.metrics:
        return math.inf
    quantity, value = Metric.parse(name).quantity, evaluation.metrics[name]
    logarithm = math.log1p(value / 100) if quantity.unit == "percent" else math.log(value + 1e-3)
    return -logarithm if quantity.higher_is_better else logarithm
