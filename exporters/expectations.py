"""What a configuration gives under ideal WFQ and under a target's rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from queuetune.base.cores import on_all_cores
from queuetune.exporters.result import Alternative
from queuetune.exporters.slurm.qos import mapping_name
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.holdout import split
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.targets import slurm_caps, target_genes
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator


@dataclass(frozen=True)
class ExpectedFigures:
    searched: Evaluation | None = None
    holdout: Evaluation | None = None
    warnings: list[str] = field(default_factory=list)


class Bench:
    """One workload, split as its study was, under one set of rules."""

    def __init__(
        self, workload: Workload, settings: Settings, holdout: float, objectives: Sequence[str]
    ) -> None:
        if settings.too_wide == "error":
            settings = settings.replace(too_wide="drop")
        self._split = split(workload, settings, holdout)
        self._objectives = objectives

    def expect(self, policy: Config | str, *, predict: bool = True) -> ExpectedFigures:
        def play(part: Simulator) -> Run:
            if predict:
                return run_within(part, policy, budgets.USUAL).run
            return part.run(policy, False)

        parts = self._split.parts
        runs = on_all_cores(play, parts)
        measured = [p.measure(r, self._objectives) for p, r in zip(parts, runs, strict=True)]
        stuck = [run.workload.job_id[run.scored][np.isinf(run.finish[run.scored])] for run in runs]
        never = never_start(np.concatenate(stuck).tolist(), "under these rules")
        return ExpectedFigures(measured[0], measured[1] if self._split.holdout else None, never)

    def choose_slurm_mapping(
        self, config: Config, ideal: Evaluation
    ) -> tuple[Config, list[Alternative]]:
        """The mapping that does best beside the ideal figures, among those that are stable."""
        genes, simulator = target_genes("slurm"), self._split.search
        candidates = [
            config.replace(slurm_mapping=mapping, backfill=backfill)
            for mapping, backfill in product(genes.slurm_mapping, genes.backfill)
        ]
        runs = on_all_cores(lambda each: run_within(simulator, each, budgets.GLANCE), candidates)
        evaluations = [simulator.measure(each.run, self._objectives) for each in runs]
        # A cap may suit every searched job, and still shut out a wider one that comes later.
        whole = self._split.holdout or simulator
        ranks = [
            (_refuses_some(whole, candidate), *self._shortfall(evaluation, ideal))
            for candidate, evaluation in zip(candidates, evaluations, strict=True)
        ]
        best = ranks.index(min(ranks))
        return candidates[best], [
            Alternative(name=mapping_name(candidates[i]), evaluation=evaluation, chosen=i == best)
            for i, evaluation in enumerate(evaluations)
        ]

    def _shortfall(self, evaluation: Evaluation, ideal: Evaluation) -> tuple[bool, float]:
        """Lower is better. The point was picked for its balance, so a loss counts double."""
        gaps = [
            _badness(name, evaluation) - _badness(name, ideal)
            for name in self._objectives
            if name in ideal.metrics
        ]
        return not evaluation.verdict.feasible, sum(gap + max(gap, 0) for gap in gaps)


def never_start(job_ids: Sequence[str], why: str) -> list[str]:
    if not job_ids:
        return []
    shown = ", ".join(repr(job[:40]) for job in job_ids[:3]) + (" …" if len(job_ids) > 3 else "")
    return [f"{len(job_ids):,} of the workload's jobs could never start {why}: {shown}."]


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
