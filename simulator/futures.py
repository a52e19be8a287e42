"""A cluster's present state, decided on or played forward by the simulator's own kernels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.simulator.kernels.memory import (
    NO_DEPENDENCIES,
    NO_EFFORT_LIMIT,
    Milestone,
    dependency_table,
    play_futures,
    with_columns,
)
from queuetune.simulator.kernels.rules import Policy, Rulebook
from queuetune.simulator.kernels.state import Dependencies
from queuetune.simulator.kernels.tables.jobs import JobTables
from queuetune.simulator.model.admission import never_admitted, requests_of
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.placement import placements
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import partitions_of
from queuetune.simulator.model.sites.team_rules import node_type
from queuetune.simulator.model.workload import Workload

Until = Milestone | Literal["decision"]

_BY_REQUEST = (
    *("gpus", "full_rate", "scaling", "work", "estimate", "limit", "priority"),
    *("time_limit", "queue", "kind", "profile", "curve"),
)
# What a running job that fits nowhere is no longer held to, in this order.
_GIVEN_UP: dict[str, Any] = {"nodes": 0, "gpu_type": "", "memory": 0, "cpus": 0}


class Lineup(NamedTuple):
    """The unfinished jobs at one moment, in the order of their queues, with expected ones last.

    Amounts of work are seconds on one GPU in elastic mode, and at full width in gang mode.
    """

    now: float
    request: Ints
    """The row of the requests that says what the job asks for. Any number may share one."""
    release: Floats
    """Seconds until the job is eligible. A negative one has aged for as long."""
    held: Floats
    """A gang job that holds GPUs is running, whatever its caps and nodes say. For one that runs
    on no GPUs, give any amount above 0."""
    done: Floats
    debt: Floats
    """Restart work still owed."""
    absent: Flags
    """Those that are left out of the play, such as the jobs of the site's reservations."""
    known: Mapping[str, Floats | Ints]
    """Each job's `estimate`, and any other column of the kernels' `Jobs` that is not as its
    request has it: its `limit`, its `queue`, or a real scheduler's `priority`."""
    after: Ints
    """A row for each dependency: the place of a job, and that of one which must finish first."""
    usage: tuple[Ints, Floats] | None
    """Some requests, and what fair-share has charged, and still holds against the payer of each."""


class Played(NamedTuple):
    held: Floats
    """Each job's GPUs after the first decision."""
    wait: Floats
    """Seconds until each job next holds GPUs, with a line for each future."""
    remaining: Floats
    """The same until it finishes."""


class Standings(NamedTuple):
    """By request: what Slurm's priority rule gives a job now, but for its age and its queue."""

    association: Ints
    fair_share: Floats
    fixed: Floats
    """For its size, QOS and partition."""


class Futures:
    """Plays any lineup of jobs that make these requests. For one thread.

    Making one costs more than most plays do, so keep it while the requests are the same.
    """

    def __init__(self, requests: Workload, policy: Policy, settings: Settings) -> None:
        site = settings.cluster if isinstance(policy, str) else policy.applied_to(settings.cluster)
        refused = never_admitted(requests, site) & (settings.mode != "elastic")
        self._known = ~(refused & settings.pooled)
        self._admitted, self._row = self._known & ~refused, np.cumsum(self._known) - 1
        if self._known.any():
            settings = settings.replace(estimates="limit", predict_on="limit")
            requests = _as_they_run(requests.take(self._known), refused[self._known], site)
            tables, self._origin = JobTables(requests, settings), requests.submit_time[0]
            self._jobs, self._rulebook = tables.jobs, Rulebook(tables, tables.site).under(policy)
            self._setup = self._rulebook.prepare(policy)

    def play(
        self,
        lineup: Lineup,
        totals: Floats,
        awaited: Flags | Ints | slice,
        until: Until,
        effort_limit: int | None,
    ) -> Played:
        """One future for each line of `totals`, which holds every job's whole work.

        A job that has outlived its total is overdue, and none passes its limit. A future ends when
        the `awaited` jobs have reached `until`. What lies beyond that, or beyond the effort limit,
        is infinite. A job that the site would never start is left as it is, unless it runs.
        """
        played = Played(lineup.held.copy(), *np.full((2, *totals.shape), np.inf))
        played.wait[:, lineup.held > 0] = 0
        running = self._known[lineup.request] & (lineup.held > 0)
        places = np.flatnonzero((self._admitted[lineup.request] | running) & ~lineup.absent)
        if len(places) == 0:
            return played
        release, held, done, debt = (
            column[places] for column in (lineup.release, lineup.held, lineup.done, lineup.debt)
        )
        release = np.where(held > 0, np.minimum(release, 0), release)
        # The last jobs arrive in turn, so that they are no part of any queue's demand till then.
        in_turn = (release > 0) & (done == 0) & (np.diff(release, append=np.inf) >= 0)
        arrived = 0 if in_turn.all() else len(places) - int(in_turn[::-1].argmin())
        rows = self._row[lineup.request[places]]
        columns = {name: getattr(self._jobs, name)[rows] for name in _BY_REQUEST}
        submit = np.concatenate([np.zeros(arrived), release[arrived:]])
        jobs = self._jobs._replace(
            submit=submit, release=release, predicted=columns["work"], **columns
        )
        jobs = with_columns(jobs, **{name: x[places] for name, x in lineup.known.items()})
        if not np.isfinite(release + held + done + debt + jobs.estimate).all():
            raise ValueError("a lineup holds only finite amounts")
        setup = self._setup(jobs, self._books(*lineup.usage) if lineup.usage else None)
        if jobs.queue.max() >= setup.rules.queues:
            raise ValueError("a job's queue is not in the configuration")
        setup.rules.origin = lineup.now - self._origin
        is_awaited = np.zeros(len(lineup.held), bool)
        is_awaited[awaited] = True
        gated = len(lineup.after) or (release[:arrived] > 0).any()
        present = play_futures(
            setup,
            jobs,
            arrived,
            done=done,
            debt=debt,
            held=held,
            totals=totals[:, places],
            awaited=is_awaited[places],
            until=until,
            dependencies=_dependencies(lineup, places) if gated else NO_DEPENDENCIES,
            effort_limit=effort_limit or NO_EFFORT_LIMIT,
        )
        played.held[places] = present.decided
        played.wait[:, places] = present.start.reshape(len(totals), -1)
        played.remaining[:, places] = present.finish.reshape(len(totals), -1)
        return played

    def standings(self, usage: tuple[Ints, Floats] | None) -> Standings:
        """On a Slurm site. `usage` is as in a `Lineup`.

        These stand beside real priorities, so accounts that tie share a rank, as they do in
        Slurm. The kernel takes them in turn, which is quicker.
        """
        scheduler = self._setup(self._jobs, self._books(*usage) if usage else None).scheduler
        slurm = scheduler.tables
        tree, own = slurm.tree.associations, slurm.standings[self._jobs.profile]
        weakness = scheduler.own.at_tick * tree["per_share"] + tree["handicap"]
        ahead = np.zeros(len(tree))
        for account in np.flatnonzero(tree["children"]):
            children = tree["first_child"][account] + np.arange(tree["children"][account])
            order = children[np.argsort(weakness[children])]
            users = np.concatenate([[0], np.cumsum(tree["users"][order])])
            ahead[order] = ahead[account] + users[np.searchsorted(weakness[order], weakness[order])]
        share = 1 - ahead[own["association"]] / tree["users"][0]
        return Standings(own["association"], slurm.fair_share_weight * share, own["points"])

    def _books(self, requests: Ints, used: Floats) -> Floats:
        """Usage by association, as the kernels take it."""
        slurm, kept = self._rulebook.slurm, self._known[requests]
        payers = slurm.standings["association"][self._jobs.profile[self._row[requests[kept]]]]
        return np.bincount(payers, used[kept], slurm.association_count).astype(float)


def _as_they_run(requests: Workload, refused: Flags, site: Site) -> Workload:
    """Of a refused request only running jobs are played. They get room as like theirs as any."""
    if not refused.any():
        return requests
    requests = replace(requests, recorded_start=np.where(refused, 0, requests.recorded_start))
    columns: dict[str, Any] = {x: getattr(requests, x).copy() for x in ("partition", *_GIVEN_UP)}
    everywhere = list(dict.fromkeys(name for group in site.nodes for name in group.partitions))
    jobs = requests_of(requests.take(refused), site)
    for row, job in zip(np.flatnonzero(refused), jobs, strict=True):
        shapes = [job.shape._replace(gpu_type=node_type(site, job.shape.gpu_type))]
        for name, nothing in _GIVEN_UP.items():
            shapes.append(shapes[-1]._replace(**{name: nothing}))
        fitting = (
            (partition, count)
            for partition in (*partitions_of(site, job.partition), *everywhere)
            for count, shape in enumerate(shapes)
            if placements(site, partition, shape)
        )
        columns["partition"][row], count = next(fitting, (job.partition, 0))
        for name in list(_GIVEN_UP)[:count]:
            columns[name][row] = FIELDS[name].unknown
    return replace(requests, **columns)


def _dependencies(lineup: Lineup, places: Ints) -> Dependencies:
    """Among the jobs at these places."""
    played = np.full(len(lineup.held), -1)
    played[places] = np.arange(len(places))
    pairs = played[lineup.after]
    jobs, before = pairs[(pairs >= 0).all(axis=1)].T
    first = np.concatenate([[0], np.cumsum(np.bincount(jobs, minlength=len(places)))])
    return dependency_table(first, before[np.argsort(jobs, kind="stable")])
