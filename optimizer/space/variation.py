"""Small changes to a configuration, and blends of two."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from queuetune.optimizer.space.drafts import Draft, Rule, Space
from queuetune.simulator.model.config import Config

Move = Callable[["Variation", Draft], None]
_CROSSOVER, _FURTHER_MOVE = 0.2, 0.5


class Variation:
    """Moves that know what a queue is, so that most children are close to their parent."""

    def __init__(self, space: Space, random: Random) -> None:
        self._space, self._random = space, random
        odds: dict[Move, float] = {
            Variation._move_size_bound: 5,
            Variation._change_weight: 4,
            Variation._tilt_weights: 1,
            Variation._split_queue: 2,
            Variation._remove_queue: 1,
            Variation._change_width_bound: 1 if space.widths else 0,
            Variation._change_scaling_bound: 1 if space.scalings else 0,
            Variation._swap_queues: 0.3 if space.widths or space.scalings else 0,
            Variation._change_efficiency: 2 if space.tunes_efficiency else 0,
            Variation._change_backfill: 0.4 if len(space.backfills) > 1 else 0,
            Variation._toggle_reclaim: 0.4 if space.may_reclaim else 0,
            Variation._change_slurm_mapping: 0.4 if len(space.slurm_mappings) > 1 else 0,
            Variation._change_points: 3 if space.site_points else 0,
        }
        self._moves, self._odds = list(odds), list(odds.values())

    def child(self, parent: Config, mate: Config) -> Config:
        draft = Draft.of(parent)
        if self._random.random() < _CROSSOVER:
            return self._space.build(self.cross(draft, Draft.of(mate)))
        self.mutate(draft)
        return self._space.build(draft)

    def mutate(self, draft: Draft) -> None:
        """Make one move or a few, in place."""
        while True:
            self._random.choices(self._moves, self._odds)[0](self, draft)
            if self._random.random() > _FURTHER_MOVE:
                return

    def cross(self, first: Draft, second: Draft) -> Draft:
        """One parent's queues for jobs below some size, and the other's for the rest."""
        bounds = [rule.max_size for rule in first.rules + second.rules]
        cut = self._random.choice(bounds)
        rules = [rule for rule in first.rules if rule.max_size < cut]
        rules += [rule for rule in second.rules if rule.max_size >= cut]
        return replace(self._random.choice((first, second)), rules=rules)

    def _factor(self, least: float, most: float) -> float:
        """A random factor. Its spread is random too: the landscape has features at every scale."""
        spread = least * (most / least) ** self._random.random()
        return math.exp(self._random.gauss(0, spread))

    def _move_size_bound(self, draft: Draft) -> None:
        bounded = [rule for rule in draft.rules if rule.max_size < math.inf]
        if bounded:
            self._random.choice(bounded).max_size *= self._factor(0.05, 1.5)

    def _change_weight(self, draft: Draft) -> None:
        self._random.choice(draft.rules).weight *= self._factor(0.15, 2)

    def _tilt_weights(self, draft: Draft) -> None:
        power = self._factor(0.05, 0.5)
        for rule in draft.rules:
            rule.weight **= power

    def _split_queue(self, draft: Draft) -> None:
        space, random = self._space, self._random
        if len(draft.rules) >= space.max_queues:
            self._remove_queue(draft)
        occupied = space.occupied(draft.rules)
        index = random.randrange(len(occupied))
        rule, jobs = occupied[index]
        members = np.flatnonzero(space.rows(jobs))
        if not len(members):
            return
        # Half of the cuts fall among the largest jobs, which are few but hold most of the work.
        place = random.random() if random.random() < 0.5 else 1 - len(members) ** -random.random()
        job = members[int(place * len(members))]
        part = replace(rule, weight=rule.weight * math.exp(random.gauss(0.5, 1.5)))
        by_width = bool(space.widths) and random.random() < 0.35
        by_scaling = bool(space.scalings) and not by_width and random.random() < 0.35
        if by_width:
            part.max_gpus = float(space.gpus[job])
        if by_scaling:
            part.min_scaling = float(space.scaling[job]) * 0.99
        if not (by_width or by_scaling) or random.random() < 0.5:
            part.max_size = float(space.sizes[job])
        draft.rules = [kept for kept, _ in occupied]
        draft.rules.insert(index, part)

    def _remove_queue(self, draft: Draft) -> None:
        if len(draft.rules) > 1:
            del draft.rules[self._random.randrange(len(draft.rules))]
            draft.rules[-1] = Rule(draft.rules[-1].weight)

    def _change_width_bound(self, draft: Draft) -> None:
        if len(draft.rules) > 1:
            rule = self._random.choice(draft.rules[:-1])
            rule.max_gpus = self._other_level([*self._space.widths, math.inf], rule.max_gpus)

    def _change_scaling_bound(self, draft: Draft) -> None:
        if len(draft.rules) > 1:
            rule = self._random.choice(draft.rules[:-1])
            rule.min_scaling = self._other_level([0.0, *self._space.scalings], rule.min_scaling)

    def _other_level(self, levels: list[float], level: float) -> float:
        if level not in levels or self._random.random() < 0.4:
            return self._random.choice(levels)
        index = levels.index(level) + self._random.choice((-2, -1, -1, 1, 1, 2))
        return levels[min(max(index, 0), len(levels) - 1)]

    def _swap_queues(self, draft: Draft) -> None:
        if len(draft.rules) > 2:
            index = self._random.randrange(len(draft.rules) - 2)
            draft.rules.insert(index, draft.rules.pop(index + 1))

    def _change_efficiency(self, draft: Draft) -> None:
        if not self._space.tunes_step or self._random.random() < 0.5:
            draft.min_efficiency += 0.3 * math.log(self._factor(0.1, 1.5))
        else:
            draft.efficiency_step *= self._factor(0.2, 1.5)

    def _change_backfill(self, draft: Draft) -> None:
        others = [rule for rule in self._space.backfills if rule != draft.backfill]
        draft.backfill = self._random.choice(others)

    def _change_slurm_mapping(self, draft: Draft) -> None:
        draft.slurm_mapping = self._random.choice(self._space.slurm_mappings)

    def _change_points(self, draft: Draft) -> None:
        draft.points = (draft.points or self._space.site_points) * self._factor(0.15, 2)

    def _toggle_reclaim(self, draft: Draft) -> None:
        draft.reclaim = not draft.reclaim
