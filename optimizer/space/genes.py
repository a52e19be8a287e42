"""Configurations as a fixed set of named numbers, for engines that know nothing of queues."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from queuetune.optimizer.space.drafts import POINTS_RANGE, Draft, Rule, Space
from queuetune.simulator.model.config import Config

# This much of a width or scaling gene's range means no bound, which is the usual case.
_OPEN = 0.6


@dataclass(frozen=True)
class UnitGenes:
    """Every gene runs from 0 to 1."""

    space: Space

    @property
    def names(self) -> list[str]:
        return list(self.encode(self.space.build(Draft([Rule(1)]))))

    def decode(self, genes: Mapping[str, float]) -> Config:
        space = self.space
        count = 1 + _index(genes["queues"], space.max_queues)
        rules = [self._decode_rule(genes, slot) for slot in range(count - 1)]
        rules.sort(key=lambda rule: rule.max_size)
        draft = Draft([*rules, Rule(space.min_share ** genes["last_weight"])])
        draft.min_efficiency = genes.get("min_efficiency", 0.0)
        draft.efficiency_step = 0.01 ** genes.get("efficiency_step", 0.5)
        draft.backfill = space.backfills[_index(genes.get("backfill", 0), len(space.backfills))]
        draft.reclaim = genes.get("reclaim", 0) >= 0.5
        mappings = space.slurm_mappings
        draft.slurm_mapping = mappings[_index(genes.get("slurm_mapping", 0), len(mappings))]
        draft.points = space.site_points * POINTS_RANGE ** (2 * genes.get("points", 0.5) - 1)
        return space.build(draft)

    def encode(self, config: Config) -> dict[str, float]:
        space, rules = self.space, Draft.of(config).rules
        genes = {
            "queues": (len(rules) - 0.5) / space.max_queues,
            "last_weight": math.log(rules[-1].weight, space.min_share),
        }
        for slot in range(space.max_queues - 1):
            genes |= self._encode_rule(rules[slot % len(rules)], slot)
        if space.tunes_efficiency:
            genes["min_efficiency"] = config.min_efficiency
        if space.tunes_step:
            genes["efficiency_step"] = math.log(config.efficiency_step, 0.01)
        if len(space.backfills) > 1:
            genes["backfill"] = _middle(space.backfills, config.backfill)
        if space.may_reclaim:
            genes["reclaim"] = _middle((False, True), config.reclaim)
        if len(space.slurm_mappings) > 1:
            genes["slurm_mapping"] = _middle(space.slurm_mappings, config.slurm_mapping)
        if usual := space.site_points:
            genes["points"] = (math.log((config.points or usual) / usual, POINTS_RANGE) + 1) / 2
        return {name: min(max(gene, 0.0), 1.0) for name, gene in genes.items()}

    def _decode_rule(self, genes: Mapping[str, float], slot: int) -> Rule:
        space, (low, high) = self.space, self._size_range
        rule = Rule(space.min_share ** genes[f"weight_{slot}"])
        rule.max_size = low * (high / low) ** genes[f"max_size_{slot}"]
        rule.max_gpus = _decode_bound(genes.get(f"max_gpus_{slot}", 0), space.widths) or math.inf
        rule.min_scaling = _decode_bound(genes.get(f"min_scaling_{slot}", 0), space.scalings)
        return rule

    def _encode_rule(self, rule: Rule, slot: int) -> dict[str, float]:
        space, (low, high) = self.space, self._size_range
        genes = {
            f"weight_{slot}": math.log(rule.weight, space.min_share),
            f"max_size_{slot}": math.log(rule.max_size / low, high / low),
        }
        if space.widths:
            genes[f"max_gpus_{slot}"] = _encode_bound(rule.max_gpus, space.widths)
        if space.scalings:
            genes[f"min_scaling_{slot}"] = _encode_bound(rule.min_scaling, space.scalings)
        return genes

    @property
    def _size_range(self) -> tuple[float, float]:
        sizes = self.space.sizes
        return (float(sizes[len(sizes) // 20]), 2 * float(sizes[-1])) if len(sizes) else (1, 2)


def _index(gene: float, count: int) -> int:
    return min(int(gene * count), count - 1)


def _middle(choices: tuple[object, ...] | list[float], choice: object) -> float:
    return (list(choices).index(choice) + 0.5) / len(choices)


def _decode_bound(gene: float, levels: list[float]) -> float:
    return levels[_index((gene - _OPEN) / (1 - _OPEN), len(levels))] if gene > _OPEN else 0.0


def _encode_bound(bound: float, levels: list[float]) -> float:
    return _OPEN + (1 - _OPEN) * _middle(levels, bound) if bound in levels else _OPEN / 2
