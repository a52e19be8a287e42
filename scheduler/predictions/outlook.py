"""Plays the backlog forward with the simulator, allowing for dependencies and start-up time."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.stopping import current_stop
from queuetune.scheduler.backlog import Rows, holding, owed
from queuetune.scheduler.predictions import playing
from queuetune.scheduler.predictions.draining import draining
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.requests import Requests
from queuetune.simulator.estimates.assumptions import expected_total
from queuetune.simulator.futures import Lineup, Played, Until
from queuetune.simulator.model.progress import checkpointed

_MAX_PASSES = 8
# Beyond this, one pass is played, in which dependants keep their order among themselves.
_MOST_JOBS_FOR_PASSES = 2000
_SOONEST_RELEASE = 1e-6
_INSTANT = 1e-3
_NEVER = 1e30


def expected_totals(predicted: Floats, done: Floats, limit: Floats) -> Floats:
    """`expected_total`, which is slow, only for the jobs that are overdue or cut at a limit."""
    totals, done, limit = np.broadcast_arrays(predicted, done, limit)
    odd, totals = (done >= totals) | (limit < totals), totals.copy()
    totals[odd] = list(map(expected_total, *(x[odd].tolist() for x in (totals, done, limit))))
    return totals


@dataclass(frozen=True)
class Outlook:
    """Seconds until each row next holds GPUs, and until it finishes."""

    rows: Rows
    wait: Floats
    remaining: Floats

    @classmethod
    def median(cls, rows: Rows, waits: Floats, remainders: Floats) -> "Outlook":
        """Of some draws."""
        middle = len(waits) // 2
        return cls(rows, np.sort(waits, axis=0)[middle], np.sort(remainders, axis=0)[middle])

    @cached_property
    def places(self) -> dict[int, int]:
        """By job id."""
        return {job: place for place, job in enumerate(self.rows["id"].tolist())}


class Plays:
    """Of one present. `requests` may be those of another with the same jobs."""

    def __init__(self, present: Present, requests: Requests | None = None) -> None:
        self._present, self.requests = present, requests or Requests(present)
        self._unreached = np.zeros(len(present.rows), bool)
        """The rows that the effort of an earlier play did not get to."""

    def slowed(self, rows: Rows) -> "Plays":
        """Of the same jobs when they run longer, so that a play gets no further."""
        plays = Plays(replace(self._present, rows=rows), self.requests)
        plays._unreached = self._unreached
        return plays

    def decide(self, *, at_once: bool = False) -> Floats:
        """The GPUs that each row should hold. If `at_once`, victims get no grace time."""
        spec, rows = self._present.spec, self._present.rows
        arrival = None if spec.site else np.where(np.isinf(rows["released"]), _NEVER, 0.0)
        totals = rows["predicted"][None]
        gpus = self._play(rows, totals, "decision", arrival, at_once=at_once).held
        if spec.backend == "ray" and spec.mode == "elastic":
            return whole_gpus(gpus, rows["allocation"])
        return gpus

    def look_ahead(self, predicted: Floats) -> Outlook:
        """If each row's whole work is as `predicted`, and nothing else arrives."""
        present = self._present
        spec, rows = present.spec, present.rows
        too_many = present.dependencies and len(rows) > _MOST_JOBS_FOR_PASSES
        if spec.mode == "gang" and (spec.site or spec.watched or too_many):
            return Outlook.median(rows, *self.draws(predicted[None]))

        def play(arrival: Floats) -> tuple[Floats, Floats]:
            played = self._play(rows, predicted[None], "finish", arrival)
            return played.wait[0], played.remaining[0]

        if present.dependencies:
            alone = predicted / rows["full_rate"]
            wait, remaining = _play_with_dependencies(play, rows, alone, present.after)
        else:
            wait, remaining = play(np.zeros(len(rows)))
        return Outlook(rows, np.minimum(wait, _NEVER), np.minimum(remaining, _NEVER))

    def draws(self, totals: Floats, until: Until = "finish") -> tuple[Floats, Floats]:
        """A gang cluster's waits and remaining times, for each row of whole run times in `totals`.

        Any further columns are for the expected jobs. `start` means that of the drafts.
        """
        present, count = self._present, len(self._present.rows)
        victims, reruns, own, again = self._evictions(totals[:, :count])
        rows = np.concatenate([present.rows, reruns, present.expected[: totals.shape[1] - count]])
        _, wait, remaining = self._play(rows, np.hstack([own, again, totals[:, count:]]), until)
        self._unreached = np.isinf(wait[0, :count])
        ends = remaining[:, count : count + len(victims)]
        remaining[:, victims] = np.where(again > _INSTANT, ends, remaining[:, victims])
        return self._completed(wait[:, :count], remaining[:, :count], totals[:, :count])

    def _evictions(self, totals: Floats) -> tuple[Ints, Rows, Floats, Floats]:
        """A play would begin each grace time anew. So a victim's run ends with its grace time, and
        another row stands for its next.

        Gives the places of those victims, these rows, and the totals of the present rows and these.
        """
        present, spec, rows = self._present, self._present.spec, self._present.rows
        victims = np.flatnonzero(np.isfinite(rows["chosen"]) & rows["running"])
        reruns, totals = rows[victims], totals.copy()
        again = np.full((len(totals), len(victims)), _INSTANT)
        for at, terms in enumerate(present.terms_of(reruns["id"])):
            place, fate = victims[at], terms.fate
            left = (
                max(rows["chosen"][place] + fate.grace - present.now, _INSTANT) if fate else np.inf
            )
            if (lost := totals[:, place] > (ran := rows["done"][place] + left)).any():
                assert fate
                kept = (
                    checkpointed(ran, spec.checkpoint_interval) if spec.checkpoint_interval else 0
                )
                if fate.mode == "requeue":
                    again[lost, at] = totals[lost, place] - kept + spec.restart_cost
                totals[lost, place] = ran
                reruns["not_before"][at] = present.now + left + spec.rules.preemption.requeue_delay
        for name in ("running", "held", "allocation", "done", "debt"):
            reruns[name] = 0
        return victims, reruns, totals, again

    def _completed(
        self, waits: Floats, remainders: Floats, totals: Floats
    ) -> tuple[Floats, Floats]:
        """Past where the draws were played to, the cluster counts as full."""
        present, rows = self._present, self._present.rows
        if np.isfinite(remainders).all():
            return waits, remainders
        left = expected_totals(totals, rows["done"], rows["limit"]) - rows["done"]
        # The draws share one effort, so the first gets furthest.
        waits = np.where(np.isinf(waits), waits[0], waits)
        beyond = np.isinf(waits)
        drained = np.where(beyond, 0, waits).max(axis=1, keepdims=True)
        if beyond.any():
            drained = drained + draining(present, np.where(beyond & ~present.drafts, left, 0))
        waits = np.where(beyond, np.maximum(drained, left.min(axis=1, keepdims=True)), waits)
        return waits, np.where(np.isinf(remainders), waits + left, remainders)

    def _play(
        self,
        rows: Rows,
        totals: Floats,
        until: Until,
        arrival: Floats | None = None,
        *,
        at_once: bool = False,
    ) -> Played:
        """Given the seconds until each row's `arrival`, the play is whole and has no dependencies.

        Otherwise the simulator follows them itself, within a bounded effort. The `rows` begin with
        the present's own.
        """
        present, now = self._present, self._present.now
        if len(rows) == 0:
            return Played(np.zeros(0), totals, totals)
        effort, after, order = None, present.after[:0], np.arange(len(rows))
        if arrival is None:
            effort = playing.effort_for(len(rows), newcomer=bool(present.newcomer))
            after = present.after
            arrival = np.maximum(rows["not_before"], np.minimum(rows["released"], now)) - now
        elif arrival.any():
            order = np.argsort(arrival, kind="stable")
            rows, arrival, totals = rows.take(order), arrival[order], totals[:, order]
        known = {
            name: np.ascontiguousarray(rows[name]) for name in ("estimate", "queue", "priority")
        }
        lineup = Lineup(
            now=now,
            request=self.requests.of(rows),
            release=arrival,
            held=np.where(rows["gpus"] > 0, holding(rows, now), rows["running"]),
            done=np.ascontiguousarray(rows["done"]),
            debt=owed(rows, now, present.ledger.startup),
            # The reservations' own jobs use only what is withheld from all others anyway.
            absent=(rows["gpus"] > 0) & ~rows["ordinary"],
            known=known | {"limit": rows["limit"] * rows["full_rate"]},
            after=after,
            usage=self.requests.usage,
        )
        futures = self.requests.futures(at_once=at_once)

        def play(absent: Flags, awaited: Flags) -> Played:
            current_stop().check()
            own = lineup._replace(absent=lineup.absent | absent)
            return futures.play(own, totals, awaited, until, effort)

        played = self._draft_by_draft(play, order, whole=until != "start")
        for column in played:
            column[..., order] = column.copy()
        return played

    def _draft_by_draft(
        self, play: Callable[[Flags, Flags], Played], order: Ints, *, whole: bool
    ) -> Played:
        """A job's times are from the first play that got to it. Only the first is ever `whole`."""
        present = self._present
        places = np.flatnonzero(present.drafts)
        drafts, own = np.isin(order, places), order < len(present.rows)
        first, *others = [order == x for x in places[np.argsort(present.rows["id"][places])]] or [
            own
        ]
        played = play(drafts & ~first, own if whole else first)
        for draft in (x for x in others if not self._unreached[order[x]].all()):
            _, wait, remaining = play(drafts & ~draft, draft)
            new = np.isinf(played.wait)
            played.wait[new], played.remaining[new] = wait[new], remaining[new]
        return played


def whole_gpus(wanted: Floats, present: Floats) -> Floats:
    """Round by largest remainder, leaning to the present widths, since a change is a restart."""
    whole = np.floor(wanted + 1e-6)
    remainder = wanted - whole
    claim = np.where(remainder > 1e-6, remainder + 0.5 * (present > whole), -1.0)
    spare = int(wanted.sum() - whole.sum() + 1e-6)
    whole[np.argsort(-claim, kind="stable")[:spare]] += 1
    return whole


def _play_with_dependencies(
    play: Callable[[Floats], tuple[Floats, Floats]], rows: Rows, alone: Floats, pairs: Ints
) -> tuple[Floats, Floats]:
    """A blocked job arrives when its dependencies finish, which its arrival may in turn delay.

    So play, move each arrival to where its dependencies ended, and repeat until none moves.
    """
    blocked, awaited = np.isinf(rows["released"]), defaultdict(list)
    for job, other in pairs.tolist():
        awaited[job].append(other)
    wait, remaining = play(np.where(blocked, _NEVER, 0.0))
    release = np.zeros(len(rows))
    wait[blocked], remaining[blocked] = 0.0, alone[blocked]
    for passes in range(_MAX_PASSES + 1):
        moved, finish = release.tolist(), remaining.tolist()
        for job in np.flatnonzero(blocked).tolist():
            arrival = max([_SOONEST_RELEASE, *(finish[index] for index in awaited[job])])
            finish[job] += arrival - moved[job]
            moved[job] = arrival
        if passes == _MAX_PASSES or np.allclose(moved, release, rtol=1e-12, atol=1e-10):
            break
        release = np.array(moved)
        wait, remaining = play(release)
    return wait + (np.array(moved) - release), np.array(finish)
