"""Sets of moments, and amounts that change in steps.

Every span holds its beginning and not its end. So a job that ends just as another starts never
runs beside it, and one that starts at once has no moment of waiting.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Floats

SLACK = 1e-6
"""Parts of a GPU that add up to a whole on paper may miss it by this much."""


class Spans:
    """In order and apart. All but ALWAYS are finite."""

    def __init__(self, begins: Floats, ends: Floats) -> None:
        self.begins, self.ends = begins, ends

    @classmethod
    def covering(cls, begins: Floats, ends: Floats) -> Spans:
        """From spans in any order, which may overlap or be empty."""
        real = ends > begins
        if not real.any():
            return NEVER
        begins, ends = np.sort(begins[real]), np.sort(ends[real])
        gaps = np.flatnonzero(begins[1:] > ends[:-1])
        return cls(begins[np.append(0, gaps + 1)], ends[np.append(gaps, -1)])

    @classmethod
    def any_of(cls, parts: Iterable[Spans]) -> Spans:
        if len(real := list(filter(None, parts))) < 2:
            return real[0] if real else NEVER
        begins, ends = zip(*((part.begins, part.ends) for part in real), strict=True)
        return cls.covering(np.concatenate(begins), np.concatenate(ends))

    def __bool__(self) -> bool:
        return len(self.begins) > 0

    def __and__(self, other: Spans) -> Spans:
        """The cost goes by the spans on the left and in the result, so put the fewer there."""
        return self._inside(other.begins, other.ends) if self and other else NEVER

    def __sub__(self, other: Spans) -> Spans:
        return self._inside(*other._gaps) if self and other else self

    def seconds(self, begins: Floats, ends: Floats, also: Spans | None = None) -> Floats:
        """How much of each of these stretches it covers, together with `also`.

        The common spans are never listed, so it does not matter how many `also` has.
        """
        if not self or (also is not None and not also):
            return np.zeros(len(begins))
        if self.begins[0] == -np.inf:
            return ends - begins if also is None else also.seconds(begins, ends)
        if also is None:
            return self._until(ends) - self._until(begins)
        before = np.append(0, np.cumsum(also.seconds(self.begins, self.ends)))
        moments = np.concatenate([begins, ends])
        span, reached = self._reached(moments)
        so_far = before[span] + also.seconds(self.begins[span], reached)
        return np.asarray(so_far[len(begins) :] - so_far[: len(begins)])

    def _until(self, moments: Floats) -> Floats:
        span, reached = self._reached(moments)
        return np.asarray(self._before[span] + (reached - self.begins[span]))

    def _reached(self, moments: Floats) -> tuple[np.ndarray, Floats]:
        """The latest span to have begun by each moment, and its nearest moment."""
        span = np.maximum(self.begins.searchsorted(moments, "right") - 1, 0)
        return span, np.minimum(np.maximum(moments, self.begins[span]), self.ends[span])

    def _inside(self, begins: Floats, ends: Floats) -> Spans:
        first = ends.searchsorted(self.begins, "right")
        counts = begins.searchsorted(self.ends) - first
        own = np.arange(len(counts)).repeat(counts)
        theirs = np.arange(len(own)) + (first + counts - counts.cumsum())[own]
        return Spans(
            np.maximum(self.begins[own], begins[theirs]), np.minimum(self.ends[own], ends[theirs])
        )

    @cached_property
    def _before(self) -> Floats:
        return np.append(0, np.cumsum(self.ends - self.begins))

    @cached_property
    def _gaps(self) -> tuple[Floats, Floats]:
        return np.append(-np.inf, self.ends), np.append(self.begins, np.inf)


NEVER = Spans(np.zeros(0), np.zeros(0))
ALWAYS = Spans(np.array([-np.inf]), np.array([np.inf]))


class Level:
    """An amount that changes at some moments, and is 0 before the first and after the last."""

    def __init__(self, moments: Floats, changes: Floats) -> None:
        order = np.argsort(moments, kind="stable")
        moments = moments[order]
        last = np.diff(moments, append=np.inf) > 0
        self.moments, self.values = moments[last], np.cumsum(changes[order])[last]
        self.peak = float(self.values.max(initial=0))
        self._above: dict[float, Spans] = {}

    @classmethod
    def of(cls, begins: Floats, ends: Floats, amounts: Floats) -> Level:
        """The sum of amounts that each count for a span."""
        return cls(np.concatenate([begins, ends]), np.concatenate([amounts, -amounts]))

    @classmethod
    def total(cls, levels: Iterable[Level], kept: Iterable[float] | None = None) -> Level:
        """Of what each has beyond its amount in `kept`."""
        levels = list(levels)
        floors = [0.0] * len(levels) if kept is None else kept
        pairs = zip(levels, floors, strict=True)
        changes = [np.diff(np.maximum(x.values - floor, 0), prepend=0) for x, floor in pairs]
        return cls(np.concatenate([x.moments for x in levels]), np.concatenate(changes))

    def above(self, most: float) -> Spans:
        if most + SLACK < 0:
            return ALWAYS
        if most + SLACK >= self.peak:
            return NEVER
        if most not in self._above:
            edges = self.moments[np.diff(self.values > most + SLACK, prepend=False)]
            self._above[most] = Spans(edges[0::2].copy(), edges[1::2].copy())
        return self._above[most]

    def at(self, moments: Floats) -> Floats:
        return np.append(0, self.values)[self.moments.searchsorted(moments, "right")]

    def means(self, edges: Floats) -> Floats:
        """Between each edge and the next."""
        if not len(self.moments):
            return np.zeros(len(edges) - 1)
        areas = np.append(0, np.cumsum(self.values[:-1] * np.diff(self.moments)))
        return np.asarray(np.diff(np.interp(edges, self.moments, areas)) / np.diff(edges))
