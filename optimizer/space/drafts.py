"""The configurations that a search may try, and the one spelling of each."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.space.rounding import round_down, round_near, round_weights
from queuetune.simulator.model.config import MAX_POINTS, Config
from queuetune.simulator.model.names import Backfill, SlurmMapping
from queuetune.simulator.model.routing import SCALING_TOLERANCE
from queuetune.simulator.model.targets import genes_under, slurm_caps
from queuetune.simulator.simulator import Simulator

_MAX_LEVELS = 32
POINTS_RANGE = 100
"""An overlay's points may be this many times more, or fewer, than the site's own can be."""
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
    max_gpus: float = math.inf
    min_scaling: float = 0.0


@dataclass(slots=True)
class Draft:
    """Any genes at all. `Space.build` turns them into a legal configuration."""

    rules: list[Rule] = field(default_factory=list)
    min_efficiency: float = 0.0
    efficiency_step: float = 0.1
    backfill: Backfill = "all"
    reclaim: bool = False
    slurm_mapping: SlurmMapping | None = None
    points: float | None = None

    @classmethod
    def of(cls, config: Config) -> Self:
        weights = [queue.weight for queue in config.queues]
        max_size, _, *others = config.bounds()
        rules = [Rule(*genes) for genes in zip(weights, max_size, *others, strict=True)]
        return cls(
            rules,
            config.min_efficiency,
            config.efficiency_step,
            config.backfill,
            config.reclaim,
            config.slurm_mapping,
            config.points,
        )


class Space:
    """Which genes can change anything on this workload, and the values worth giving them.

    Sets of jobs are integers, with one bit a job in order of size, so that routing a whole
    workload takes microseconds.
    """

    def __init__(self, simulator: Simulator, options: SearchOptions) -> None:
        settings = simulator.settings
        assert settings.mode
        self.mode, self.estimates = settings.mode, settings.estimates
        self._cluster_gpus, genes, site = settings.gpus, genes_under(settings), settings.site
        self.site_points = site.priority_scale if site else 0
        """On a site, what its own factors can give together; 0 with no site."""
        self._orders_only = settings.cluster.scheduler != "slurm"
        self.max_queues, self.min_share = options.max_queues, options.min_share
        known = np.flatnonzero(np.isfinite(simulator.sizes))
        order = known[np.argsort(simulator.sizes[known], kind="stable")]
        self.sizes = simulator.sizes[order]
        self.gpus = simulator.workload.gpus[order]
        self.scaling = simulator.scaling[order]
        self._has_unsized = len(known) < len(simulator.sizes)
        self._size_list: list[float] = self.sizes.tolist()

        self.widths = [] if options.size_only else _thin(np.unique(self.gpus)[:-1].tolist())
        """The values of `max_gpus` that tell jobs apart."""
        scalings = sorted({round_down(level) for level in np.unique(self.scaling.round(9))})
        self.scalings = _thin(scalings[1:]) if genes.min_scaling and not options.size_only else []
        """The values of `min_scaling` that do."""
        self.tunes_efficiency = genes.min_efficiency and bool((self.scaling < 1).any())
        self.tunes_step = self.tunes_efficiency and genes.efficiency_step
        self.backfills = genes.backfill
        self.may_reclaim = genes.reclaim and options.allow_preemption
        self.slurm_mappings = genes.slurm_mapping

        self._everyone = (1 << len(order)) - 1
        self._narrow = {width: _bits(self.gpus <= width) for width in self.widths}
        self._scalable = {
            level: _bits(self.scaling >= level - SCALING_TOLERANCE) for level in self.scalings
        }

    def build(self, draft: Draft) -> Config:
        """Round the genes, and drop empty queues and bounds that turn no job away."""
        occupied = self.occupied(draft.rules)
        rules = [rule for rule, _ in occupied]
        settings = self._settings(draft, len(rules))
        weights = [rule.weight for rule in rules]
        if self._orders_only or settings.get("slurm_mapping") == "priority":
            # Only the order counts, so one order gets one set of weights and is simulated once.
            levels = sorted(set(weights))
            weights = [levels.index(weight) + 1 for weight in weights]
        weights = round_weights(weights, self.min_share)
        queues = [
            {
                "name": name,
                "weight": weight,
                "max_size": rule.max_size if rule.max_size < math.inf else None,
                "max_gpus": rule.max_gpus if rule.max_gpus < math.inf else None,
                "min_scaling": rule.min_scaling or None,
            }
            for rule, name, weight in zip(rules, queue_names(rules), weights, strict=True)
        ]
        config = Config.model_validate(
            {"mode": self.mode, "estimates": self.estimates, "queues": queues, **settings}
        )
        if self._shuts_out(config, [jobs for _, jobs in occupied]):
            return self.build(replace(draft, slurm_mapping="priority"))
        return config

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
        """A set of jobs, as a mask over `sizes`, `gpus` and `scaling`."""
        packed = np.frombuffer(jobs.to_bytes(len(self.sizes) // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=len(self.sizes), bitorder="little").view(np.bool_)

    def _shuts_out(self, config: Config, members: list[int]) -> bool:
        """Whether a job is wider than its queue's cap, and so would wait for ever."""
        caps = slurm_caps(config, self._cluster_gpus) or ()
        pairs = zip(members, caps, strict=False)
        return any(self.gpus[self.rows(jobs)].max(initial=0) > cap for jobs, cap in pairs)

    def _admitted(self, rule: Rule) -> int:
        jobs = (1 << bisect_right(self._size_list, rule.max_size)) - 1
        return (
            jobs
            & self._narrow.get(rule.max_gpus, jobs)
            & self._scalable.get(rule.min_scaling, jobs)
        )

    def _loosened(self, rule: Rule, left: int, jobs: int) -> Rule:
        for bound, wide_open in (("min_scaling", 0.0), ("max_gpus", math.inf)):
            if (value := getattr(rule, bound)) != wide_open:
                setattr(rule, bound, wide_open)
                if left & self._admitted(rule) != jobs:
                    setattr(rule, bound, value)
        return rule

    def _rounded(self, rule: Rule) -> Rule:
        rounded = Rule(rule.weight, self._rounded_size(rule.max_size))
        if rule.max_gpus < math.inf and self.widths:
            rounded.max_gpus = self.widths[max(bisect_right(self.widths, rule.max_gpus) - 1, 0)]
        if rule.min_scaling > 0 and self.scalings:
            level = min(bisect_left(self.scalings, rule.min_scaling), len(self.scalings) - 1)
            rounded.min_scaling = self.scalings[level]
        return rounded

    def _rounded_size(self, bound: float) -> float:
        """The middle of the gap between two jobs, so that equal routings get equal bounds."""
        sizes = self._size_list
        bound = round_near(bound) if bound < math.inf else bound
        above = bisect_right(sizes, bound)
        if above in (0, len(sizes)):
            return math.inf if above else bound
        middle = round_near(math.sqrt(sizes[above - 1] * sizes[above]))
        return middle if sizes[above - 1] <= middle < sizes[above] else bound

    def _settings(self, draft: Draft, queues: int) -> dict[str, Any]:
        if usual := self.site_points:
            # The same points for every job change nothing, so a lone queue is the site as it is.
            points = np.clip(draft.points or usual, usual / POINTS_RANGE, usual * POINTS_RANGE)
            points = round(min(round_near(float(points)), MAX_POINTS)) if queues > 1 else 0
            return {"backfill": self.backfills[0], "points": points}
        if self.mode == "gang":
            backfill = draft.backfill
            if queues == 1 and backfill == "heads" and "none" in self.backfills:
                backfill = "none"  # A lone queue has no other head to start.
            mapped = queues > 1 and draft.slurm_mapping in self.slurm_mappings
            return {
                "backfill": backfill if backfill in self.backfills else self.backfills[0],
                "reclaim": draft.reclaim and queues > 1 and self.may_reclaim,
                "slurm_mapping": draft.slurm_mapping if mapped else self.slurm_mappings[0],
            }
        floor = round(min(max(draft.min_efficiency, 0.0), 1.0), 2)
        if not self.tunes_efficiency or floor == 0:
            return {}
        if not self.tunes_step:
            return {"min_efficiency": floor}
        step = round(min(max(draft.efficiency_step, 0.01), floor), 2)
        return {"min_efficiency": floor, "efficiency_step": step}


def queue_names(rules: list[Rule]) -> list[str]:
    """Such as `small`, `narrow-medium` and `large`."""
    bounds = sorted({rule.max_size for rule in rules})
    words = _SIZE_WORDS[min(len(bounds), len(_SIZE_WORDS)) - 1]
    names: list[str] = []
    seen: Counter[str] = Counter()
    for rule in rules:
        name = words[bounds.index(rule.max_size) * len(words) // len(bounds)]
        name = "scalable-" * (rule.min_scaling > 0) + name
        name = "narrow-" * (rule.max_gpus < math.inf) + name
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return names


def _thin(levels: list[float]) -> list[float]:
    return levels[:: math.ceil(len(levels) / _MAX_LEVELS) or 1]


def _bits(rows: Flags) -> int:
    return int.from_bytes(np.packbits(rows, bitorder="little").tobytes(), "little")
