"""Which jobs of a run a setting holds for, and how long each waited at it if it is a cap."""

from collections import defaultdict
from collections.abc import Callable, Container
from functools import cache, cached_property

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.simulator.analysis.waiting.limits import limits_of
from queuetune.simulator.analysis.waiting.schedule import Schedule, rows_of_each
from queuetune.simulator.analysis.waiting.slurm_caps import section_of
from queuetune.simulator.analysis.waiting.spans import Spans
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.sites.setting_table import Place, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, places_meant, value_at
from queuetune.simulator.model.sites.site_rules import job_rules
from queuetune.simulator.model.sites.team_rules import takes, team_of
from queuetune.simulator.model.workload import Workload


class CapWaits:
    """For the jobs of one run under this site's own policy.

    The usual cap leaves out those whom `change` names.
    """

    def __init__(self, run: Run, site: Site, change: Container[Place] = ()) -> None:
        self._run, self._site, self._change, jobs = run, site, change, run.workload
        self._named = {"user": jobs.user, **_homes(jobs, site)}
        self._rows_of: Callable[[str, str], Flags] = cache(lambda x, name: self._named[x] == name)

    def concerned(self, place: Place) -> Flags:
        """The jobs that a setting holds for."""
        match place:
            case ("kueue" | "volcano", "queues", team, *rest):
                rows = self._rows_of("team", team)
                return rows & self._accepting(rest[1]) if rest[0] == "quotas" else rows
            case ("limits", "user", _):
                return ~np.isin(self._named["user"], list(self._site.limits.users))
            case ("limits", "users", user, _):
                return self._rows_of("user", user)
            case ("qos", name, *_):
                rows = self._rows_of("qos", name) | self._rows_of("partition_qos", name)
                return self._unless_overridden(place, rows)
            case ("accounts", _, "users", _, _):
                meant = {(x[1], x[3]) for x in places_meant(self._site, place, self._change)}
                owners = zip(self._named["account"], self._named["user"], strict=True)
                return self._unless_overridden(place, np.array([x in meant for x in owners]))
            case ("accounts", name, *_):
                return self._rows_of("account", name)
        return np.ones(len(self._run.workload), np.bool_)

    def at_cap(self, place: Place) -> Floats:
        """Seconds, by job, whatever else held then. All are 0 for a setting that is no cap."""
        run, seconds = self._run, np.zeros(len(self._run.workload))
        if setting_at(place).group != "caps" or value_at(self._site, place) is None:
            return seconds
        for meant in places_meant(self._site, place, self._change):
            for rows, spans in self._stopped.get(meant, ()):
                seconds[rows] = spans.seconds(run.workload.submit_time[rows], run.start[rows])
        return seconds

    @cached_property
    def _stopped(self) -> dict[Place, list[tuple[Ints, Spans]]]:
        """By cap: jobs that are alike, and when it would have stopped them."""
        run, found = self._run, defaultdict(list)
        done = np.flatnonzero(np.isfinite(run.finish))
        schedule = Schedule(run.workload.take(done), run.start[done], run.finish[done], self._site)
        kinds, of_job = limits_of(schedule, self._site).stops()
        for stops, rows in zip(kinds, rows_of_each(of_job), strict=True):
            # Where a cap is in both lists, the later has all of its moments.
            for limit, spans in dict((*stops.caps, *stops.shared)).items():
                found[limit.place].append((done[rows], spans))
        return found

    def _unless_overridden(self, place: Place, rows: Flags) -> Flags:
        """Without the jobs for which a QOS sets its own cap in the place of this one."""
        site, jobs, resource = self._site, self._run.workload, place[-1]
        if setting_at(place).group != "caps" or not site.qos or not rows.any():
            return rows
        if value_at(site, place) is None:
            site = SiteChange({place: 1}).applied_to(site)
        sections = {meant[:-1] for meant in places_meant(self._site, place, self._change)}

        @cache
        def overridden(*owner: str) -> bool:
            caps = job_rules(site, *owner).caps.items()
            own = (cap for counter, cap in caps if section_of(counter, site) in sections)
            return any(resource not in cap for cap in own)

        owners = (column[rows] for column in (jobs.user, jobs.account, jobs.qos, jobs.partition))
        kept = rows.copy()
        kept[rows] = ~np.fromiter(map(overridden, *owners), np.bool_)
        return kept

    def _accepting(self, name: str) -> Flags:
        assert self._site.kueue
        flavour = next(x for x in self._site.kueue.flavours_in_use if x.name == name)
        types = self._run.workload.gpu_type
        return np.isin(types, [each for each in set(types) if takes(flavour, each)])


def _homes(jobs: Workload, site: Site) -> dict[str, Texts]:
    """Each job's team, or its account and QOS, with the site's defaults filled in."""
    teams = site.kueue or site.volcano

    @cache
    def home(user: str, account: str, qos: str, partition: str) -> tuple[str, ...]:
        if teams:
            index = team_of(teams, account, user)
            return "" if index is None else teams.queues[index].name, "", "", ""
        rules = job_rules(site, user, account, qos, partition)
        entry = site.partitions.get(rules.partition)
        return "", rules.account, rules.qos, (entry and entry.qos) or ""

    found = np.array(list(map(home, jobs.user, jobs.account, jobs.qos, jobs.partition)), object)
    return dict(zip(("team", "account", "qos", "partition_qos"), found.T, strict=True))
