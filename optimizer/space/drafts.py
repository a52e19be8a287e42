"""The configurations that a search may try, and the one spelling of each."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.space.bounds import queue_bounds
from queuetune.optimizer.space.levers import Levers
from queuetune.optimizer.space.rounding import round_near, round_weights
from queuetune.optimizer.space.scalars import legal_values, most_points, scalar_genes
from queuetune.optimizer.succession import same_queues
from queuetune.simulator.exportable.slurm import why_no_queues
from queuetune.simulator.model.admission import widest_admitted
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import as_installed, installed_queues
from queuetune.simulator.model.targets import slurm_caps
from queuetune.simulator.simulator import Simulator

_SIZE_WORDS = (
    ("jobs",),
    ("small", "large"),
    ("small", "medium", "large"),
    ("tiny", "small", "medium", "large"),
    ("tiny", "small", "medium", "large", "huge"),
)


@dataclass(slots=True)
class Rule:
    """A queue while it is being changed. Absent bounds are wide open."""

    weight: float
    max_size: float = math.inf
    max_time: float = math.inf
    max_gpus: float = math.inf
    min_scaling: float = 0.0


_RULE_FIELDS = [each.name for each in fields(Rule)]


class Draft:
    """Any genes at all. `Space.build` turns them into a legal configuration."""

    def __init__(self, rules: list[Rule], **scalars: Any) -> None:
        self.rules, self.scalars = rules, scalars

    @classmethod
    def of(cls, config: Config) -> Self:
        scalars = dict(vars(config))
        scalars |= {".".join(place): x for place, x in (scalars.pop("site") or {}).items()}
        scalars["max_share"] = config.queues[-1].max_share
        rules = [
            Rule(**{name: value for name in _RULE_FIELDS if (value := getattr(queue, name))})
            for queue in scalars.pop("queues")
        ]
        return cls(rules, **scalars)


class Space:
    """Which genes can change anything on this workload, and the values worth giving them.

    Sets of jobs are integers, with one bit a job in order of size, so that routing a whole
    workload takes microseconds.

    A queue's share or cap refuses any wider job. So it must hold the widest of the queue's jobs;
    or, `for_later_jobs`, the widest that today's site would admit, since no history bounds those.
    """

    def __init__(
        self, simulator: Simulator, options: SearchOptions, *, for_later_jobs: bool = False
    ) -> None:
        settings = simulator.settings
        assert settings.mode
        self.mode, self.estimates = settings.mode, settings.estimates
        self.gpus = settings.gpus
        self._orders_only = settings.cluster.scheduler != "slurm"
        sorts = "queues" in options.varied and not why_no_queues(settings.cluster)
        self.max_queues = options.max_queues if sorts else 1
        self.min_share = options.min_share
        routed = simulator.workload.gpus > 0
        known = np.flatnonzero(routed & np.isfinite(simulator.sizes))
        order = known[np.argsort(simulator.sizes[known], kind="stable")]
        self.sizes = simulator.sizes[order]
        self._gpus = simulator.workload.gpus[order]
        self._widest_later = (
            widest_admitted(simulator.workload, settings.cluster) if for_later_jobs else 0
        )
        self._has_unsized = len(known) < np.count_nonzero(routed)
        self._size_list: list[float] = self.sizes.tolist()
        self._everyone = (1 << len(order)) - 1
        self.bounds = {} if options.size_only else queue_bounds(simulator, order)
        self.most_points = 0 if settings.pooled else most_points(settings.cluster)
        self.largest_brood = 12 if settings.pooled else 3
        """On a site, siblings differ mostly by luck, and more generations are the better buy."""
        self.levers = Levers(simulator, options.varied)
        self._scalars = scalar_genes(simulator, options) | self.levers.genes
        self.scalars = {name: x for name, x in self._scalars.items() if x.varies}
        """Those that have several values."""

    def build(self, draft: Draft) -> Config:
        """Round the genes, and drop empty queues and bounds that turn no job away."""
        occupied = self.occupied(draft.rules)
        rules = [rule for rule, _ in occupied]
        settings = legal_values(self._scalars, draft.scalars, len(rules))
        weights = [rule.weight for rule in rules]
        if self._orders_only or settings["slurm_mapping"] == "priority":
            # Only the order counts, so one order gets one set of weights and is simulated once.
            levels = sorted(set(weights))
            weights = [levels.index(weight) + 1 for weight in weights]
        weights = round_weights(weights, self.min_share)
        queues = [
            {x: value for x in _RULE_FIELDS if 0 < (value := getattr(rule, x)) < math.inf}
            | {"name": name, "weight": weight}
            for rule, name, weight in zip(rules, self._names(rules), weights, strict=True)
        ]
        own = {x: settings[x] for x in settings.keys() - {"max_share", *self.levers.genes}}
        site = self.levers.change(settings)
        if site and own["points"]:
            most = most_points(site.applied_to(self.levers.site))
            own["points"] = self._scalars["points"].legal(min(own["points"], most))
        share = settings.get("max_share")
        if share and share * self.gpus >= self._widest(*occupied[-1]):
            queues[-1]["max_share"] = share
        config = Config.model_validate(
            {"mode": self.mode, "estimates": self.estimates, "queues": queues, "site": site, **own}
        )
        if self._shuts_out(config, occupied):
            return self.build(Draft(draft.rules, **settings | {"slurm_mapping": "priority"}))
        if config.brings_queues and self._is_installed(config):
            return self.build(Draft([Rule(1)], **settings))
        return config

    def respelled(self, config: Config) -> Config:
        """The nearest that a search may try."""
        return self.build(Draft.of(config))

    def refusing_no_job(self, config: Config) -> Config:
        """One that was found elsewhere, less any share or caps that are too narrow here."""
        capped = slurm_caps(config, self.gpus) or config.has_max_share
        return self.respelled(config) if capped else config

    def occupied(self, rules: list[Rule]) -> list[tuple[Rule, int]]:
        """The rules that some job would follow, rounded, each with its set of jobs."""
        kept: list[tuple[Rule, int]] = []
        left = self._everyone
        for rough in rules[:-1]:
            rule = self._rounded(rough)
            jobs = left & self._admitted(rule)
            if not jobs or len(kept) == self.max_queues - 1:
                continue
            if jobs == left and not self._has_unsized:
                return [*kept, (Rule(rule.weight), left)]
            kept.append((self._loosened(rule, left, jobs), jobs))
            left ^= jobs
        return [*kept, (Rule(rules[-1].weight), left)]

    def rows(self, jobs: int) -> Flags:
        """A set of jobs, as a mask over `sizes`."""
        packed = np.frombuffer(jobs.to_bytes(len(self.sizes) // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=len(self.sizes), bitorder="little").view(np.bool_)

    def _is_installed(self, config: Config) -> bool:
        """A change without queues keeps those, and says no more than it changes."""
        installed = installed_queues(site := self.levers.site)
        return bool(installed) and same_queues(as_installed(config, site), installed, self.gpus)

    def _shuts_out(self, config: Config, occupied: list[tuple[Rule, int]]) -> bool:
        """Whether a job is wider than its queue's cap, and so would wait for ever."""
        caps = slurm_caps(config, self.gpus) or ()
        return any(self._widest(*queue) > cap for queue, cap in zip(occupied, caps, strict=False))

    def _widest(self, rule: Rule, jobs: int) -> float:
        later = min(rule.max_gpus, self._widest_later)
        return float(self._gpus[self.rows(jobs)].max(initial=later))

    def _admitted(self, rule: Rule) -> int:
        jobs = (1 << bisect_right(self._size_list, rule.max_size)) - 1
        for name, bound in self.bounds.items():
            jobs &= bound.admitted.get(getattr(rule, name), jobs)
        return jobs

    def _loosened(self, rule: Rule, left: int, jobs: int) -> Rule:
        for name, bound in reversed(self.bounds.items()):
            if (value := getattr(rule, name)) != bound.wide_open:
                setattr(rule, name, bound.wide_open)
                if left & self._admitted(rule) != jobs:
                    setattr(rule, name, value)
        return rule

    def _rounded(self, rule: Rule) -> Rule:
        levels = {name: bound.legal(getattr(rule, name)) for name, bound in self.bounds.items()}
        return Rule(rule.weight, self._rounded_size(rule.max_size), **levels)

    def _rounded_size(self, bound: float) -> float:
        """The middle of the gap between two jobs, so that equal routings get equal bounds."""
        sizes = self._size_list
        bound = round_near(bound) if bound < math.inf else bound
        above = bisect_right(sizes, bound)
        if above in (0, len(sizes)):
            return math.inf if above else bound
        middle = round_near(math.sqrt(sizes[above - 1] * sizes[above]))
        return middle if sizes[above - 1] <= middle < sizes[above] else bound

    def _names(self, rules: list[Rule]) -> list[str]:
        """Such as `small`, `narrow-medium` and `large`."""
        sizes = sorted({rule.max_size for rule in rules})
        words = _SIZE_WORDS[min(len(sizes), len(_SIZE_WORDS)) - 1]
        names: list[str] = []
        seen: Counter[str] = Counter()
        for rule in rules:
            kinds = (
                x.word for name, x in self.bounds.items() if getattr(rule, name) != x.wide_open
            )
            name = "-".join([*kinds, words[sizes.index(rule.max_size) * len(words) // len(sizes)]])
            name = name.removesuffix("-jobs")
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
        return names
