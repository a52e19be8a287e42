"""When the caps of a Slurm site would have stopped each job."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from queuetune.base.arrays import Ints
from queuetune.base.words import counted
from queuetune.simulator.analysis.waiting.schedule import Schedule, rows_of_each
from queuetune.simulator.analysis.waiting.spans import SLACK, Level
from queuetune.simulator.analysis.waiting.stops import Limit, Sorted, Stops
from queuetune.simulator.model.admission import amount_in_words
from queuetune.simulator.model.sites.placement import Shape
from queuetune.simulator.model.sites.setting_table import ANY_NAME, Place, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import Counter, JobRules, asked_of, job_rules

# A record's times are rounded, so one job may seem to start just before another has ended.
_OVERLAP_SECONDS = 60


class SlurmCaps:
    def __init__(self, schedule: Schedule, site: Site) -> None:
        self._schedule, self._site = schedule, site
        owners, of_job = schedule.sorted_by(lambda x: (x.user, x.account, x.qos, x.partition))
        self._rules = {owner: job_rules(site, *owner) for owner in owners}
        self._rows = rows_of_each(of_job)
        self._members: defaultdict[Counter, list[Ints]] = defaultdict(list)
        for rules, rows in zip(self._rules.values(), self._rows, strict=True):
            for counter in rules.caps:
                self._members[counter].append(rows)
        self._level, self._limit = cache(self._level_of), cache(self._limit_of)

    def stops(self) -> Sorted:
        checks = {owner: list(self._checks(rules)) for owner, rules in self._rules.items()}

        @cache
        def of(owner: tuple[str, str, str, str], job: Shape) -> Stops:
            found = (
                (limit, level.above(most - amount))
                for limit, level, resource, most in checks[owner]
                if (amount := min(asked_of(resource, job), most or 1))
            )
            return Stops(tuple(stop for stop in found if stop[1]))

        by_profile = self._schedule.sorted_by
        return Sorted(*by_profile(lambda x: of((x.user, x.account, x.qos, x.partition), x.shape)))

    def breaches(self, since: float, until: float) -> Tally[str]:
        """How many jobs started then although a cap should have stopped them, by its words."""
        found: Tally[str] = Tally()
        for rules, rows in zip(self._rules.values(), self._rows, strict=True):
            for limit, level, _, most in self._checks(rules):
                if level.peak > most + SLACK:
                    start = self._schedule.start[rows]
                    start = start[(start > since) & (start <= until)]
                    held = np.minimum(level.at(start), level.at(start + _OVERLAP_SECONDS))
                    found[limit.words] += int(np.count_nonzero(held > most + SLACK))
        return +found

    def _checks(self, rules: JobRules) -> Iterator[tuple[Limit, Level, str, float]]:
        for counter, cap in rules.caps.items():
            for resource, most in cap.items():
                limit = self._limit(section_of(counter, self._site), resource, most)
                yield limit, self._level(counter, resource), resource, most

    def _level_of(self, counter: Counter, resource: str) -> Level:
        return self._schedule.running(np.concatenate(self._members[counter]), resource)

    def _limit_of(self, section: Place, resource: str, most: float) -> Limit:
        """Only caps on jobs and GPUs are settings that a change may hold."""
        amount, place = amount_in_words(resource, most), (*section, "gpus")
        if resource == "jobs":
            amount, place = counted(most, "running job"), (*section, "jobs")
        shown = as_shown(place, self._site) if place[-1] == resource else place
        whose = setting_at(place).words_at(shown).partition(" of ")[2]
        # A fit gives a partition's caps a QOS of that name, which the real site does not have.
        whose = whose.replace("QOS partition-", "partition ")
        return Limit(f"the cap of {amount} for {whose}", place if place[-1] == resource else ())


def section_of(counter: Counter, site: Site) -> Place:
    """Where a site file sets a counter's caps."""
    scope, name = counter[:2]
    if scope == "user":
        return ("limits", "users", name) if name in site.limits.users else ("limits", "user")
    if scope == "account":
        return "limits", "accounts", name
    if scope == "member":
        return "accounts", name, "users", counter[2]
    return "qos", name, scope.removeprefix("qos ")


def as_shown(place: Place, site: Site) -> Place:
    """A cap that most associations have is spoken of as one."""
    match place:
        case ("accounts", account, "users", user, resource):
            own = getattr(site.accounts[account].users[user], resource)
            several = len(site.accounts) > 1 or len(site.accounts[account].users) > 1
            if several and own == site.usual_cap(resource):
                return "accounts", ANY_NAME, "users", ANY_NAME, resource
    return place
