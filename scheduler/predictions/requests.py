"""The distinct requests of a cluster's jobs, and what fair-share holds against those who pay."""

from functools import cached_property

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.backlog import Rows
from queuetune.scheduler.predictions import playing
from queuetune.scheduler.predictions.present import Present
from queuetune.simulator.estimates.record import groups
from queuetune.simulator.futures import Futures
from queuetune.simulator.model.names import MAX_SECONDS

_KEPT_FUTURES = 8


class Requests:
    """Those of a present's rows and expected jobs, in any order and under any priorities."""

    def __init__(self, present: Present) -> None:
        self._present = present

    def of(self, rows: Rows) -> Ints:
        """The one that each row makes."""
        return np.searchsorted(self._distinct[0], rows["request"])

    def futures(self, *, at_once: bool = False) -> Futures:
        """If `at_once`, victims get no grace time."""
        present, (codes, ids) = self._present, self._distinct
        spec, startup, kept = present.spec, present.ledger.startup, present.backlog.futures
        if (key := (codes.tobytes(), startup, at_once)) not in kept:
            settings = playing.as_observed(spec.settings) if spec.watched else spec.settings
            config = spec.config
            if at_once:
                settings, config = playing.at_once(settings, spec.rules), config.replace(site=None)
            if startup:
                cost = min(spec.restart_cost + startup, MAX_SECONDS)
                settings = settings.replace(restart_cost=cost)
            if len(kept) == _KEPT_FUTURES:
                del kept[next(iter(kept))]
            kept[key] = Futures(playing.requests(spec, present.specs_of(ids)), config, settings)
        # So that quotes do not push out the one that every poll uses.
        return kept.setdefault(key, kept.pop(key))

    @cached_property
    def usage(self) -> tuple[Ints, Floats] | None:
        """As in a `Lineup`."""
        _, codes, used = self._payers
        return (np.searchsorted(self._distinct[0], codes), used) if len(used) else None

    @cached_property
    def _distinct(self) -> tuple[Ints, Ints]:
        """Their codes, ascending, and the id of a job that makes each."""
        rows, expected, (ids, codes, _) = self._present.rows, self._present.expected, self._payers
        ids = np.concatenate([rows["id"], expected["id"], ids])
        codes = np.concatenate([rows["request"], expected["request"], codes])
        codes, first = np.unique(codes, return_index=True)
        return codes, ids[first]

    @cached_property
    def _payers(self) -> tuple[Ints, Ints, Floats]:
        """For each: a job, its request, and all that was charged, as far back as is remembered.

        Those with no unfinished job count too, since they lower their accounts' standing.
        """
        present, rule = self._present, self._present.spec.rules.priority
        if not rule.fair_share:
            return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
        ids, record = present.runs["job"], present.runs["entry"]
        rates = record["gpus"]
        if not present.spec.terms.bills_gpus:
            rates = np.array([each.rate for each in present.terms_of(ids)])
        payer = groups(record["user"], record["account"])
        used = playing.usage(record, rates, rule.half_life, -np.inf, present.now)
        ids = ids[np.unique(payer, return_index=True)[1]]
        codes = np.fromiter(map(present.backlog.request, present.specs_of(ids)), np.int64)
        return ids, codes, np.bincount(payer, used).astype(float)
