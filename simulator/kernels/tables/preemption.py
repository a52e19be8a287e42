"""Who preempts whom on a Slurm site, by profile."""

from collections.abc import Sequence

import numpy as np

from queuetune.simulator.kernels.policies.slurm_preemption import FATE, HUNT, Preemption
from queuetune.simulator.model.sites.preemption import Fate, fate, may_preempt
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import JobRules


class PreemptionTables:
    def __init__(self, site: Site, rules: Sequence[JobRules]) -> None:
        self._site = site

        def kind_of(job: JobRules) -> str | None:
            if not site.preemption_depths:
                return job.partition
            return job.qos if job.qos in site.preemption_depths else None

        examples = {kind_of(job): job for job in rules}
        numbers = {kind: number for number, kind in enumerate(examples)}
        self._prey = np.array(
            [[may_preempt(site, x, y) for y in examples.values()] for x in examples.values()]
        )
        preempts, preemptible = self._prey.sum(axis=1) > 0, self._prey.sum(axis=0) > 0
        rows = []
        for job in rules:
            kind, own = numbers[kind_of(job)], fate(site, job)
            own = own or Fate("requeue", 0, 0, 0)
            terms = own.mode == "cancel", own.grace, own.exempt, own.priority
            rows.append((kind, preempts[kind], preemptible[kind], *terms))
        self._fates = np.array(rows, FATE)

    def for_one_run(self, in_force: bool) -> Preemption:
        rules = self._site.preemption
        return Preemption(
            fates=self._fates if in_force else np.zeros_like(self._fates),
            kinds=len(self._prey),
            prey=self._prey.ravel() & in_force,
            youngest_first=rules.youngest_first,
            requeue_delay=float(rules.requeue_delay),
            hunt=np.zeros(1, HUNT)[0],
        )
