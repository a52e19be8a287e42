"""The settings of a site that an operator can change.

Changes, the search, sweeps, the fit, the wording, and reading and exporting go by this table.
A setting's type and legal range are those of its field in `Site`.
"""

import difflib
import math
import re
from functools import partial
from typing import Literal, NamedTuple

from queuetune.base.errors import InputError

Place = tuple[str, ...]
"""The steps from the top of a site file to one setting, with named entries by their names."""
Group = Literal["caps", "backfill", "priority", "quotas"]
Unit = Literal["count", "gpus", "seconds", "points", "choice"]
ANY_NAME = "*"
_MEMBER, _ANY_MEMBER = "account {}'s user {}", "each user in an account"
_USUAL_CAPS = {("accounts", ANY_NAME, "users", ANY_NAME, name) for name in ("jobs", "gpus")}
_DAY = 86_400
_TIMES_TODAYS = (0.5, 1, 1.5, 2)
_PARTS_OF_THE_SITE = (1 / 8, 1 / 4, 1 / 2)
_MAX_DAYS = (0.25, 0.5, 1, 2)
_RANKS = (0, 1000, 10_000, 100_000)
_SHARES = (0, 300, 1000, 3000, 10_000, 100_000)


class Setting(NamedTuple):
    group: Group
    path: str
    """With dots between the steps, and `*` for a name."""
    unit: Unit
    words: str
    """With `{}` for each name."""
    slurm: str = ""
    """Its name in slurm.conf, SchedulerParameters or sacctmgr."""
    usual: tuple[float, ...] = (1, 4, 16)
    """What real sites have. Points stand beside an age weight of 1,000."""
    kubernetes: str = ""
    """Its field in one of Kueue's quotas, or else in the spec of the object that it names."""
    searched: bool = False
    """Whether a search varies it, where its group is open and it can be exported."""

    @property
    def steps(self) -> Place:
        return tuple(self.path.split("."))

    def words_at(self, place: Place) -> str:
        if is_usual_cap(place):
            return f"the usual {self.words.removeprefix('the ').replace(_MEMBER, _ANY_MEMBER)}"
        pairs = zip(place, self.steps, strict=True)
        return self.words.format(*(name for name, step in pairs if step == ANY_NAME))

    def worth_trying(self, today: object, gpus: int) -> list[float]:
        """From half to twice today's value. Where that is none, what other sites have."""
        if isinstance(today, int | float) and today:
            return sorted({today, *(math.ceil(today * by) for by in _TIMES_TODAYS if by != 1)})
        if self.unit == "gpus":
            return sorted({math.ceil(gpus * part) for part in _PARTS_OF_THE_SITE})
        return list(self.usual)


def _cap(
    path: str, whose: str, jobs: str = "", gpus: str = "", *, searched: bool = False
) -> tuple[Setting, Setting]:
    cap = partial(Setting, "caps", searched=searched)
    return (
        cap(f"{path}.jobs", "count", f"the cap on the running jobs of {whose}", jobs),
        cap(f"{path}.gpus", "gpus", f"the cap on the GPUs of {whose}", gpus),
    )


def _of_team(
    group: Group, path: str, unit: Unit, words: str, field: str, *, searched: bool = True
) -> Setting:
    return Setting(group, path, unit, words, kubernetes=field, searched=searched)


_by_hand = partial(_of_team, searched=False)


def _searched(setting: Setting) -> Setting:
    return setting._replace(searched=True)


def _weight(name: str, words: str, slurm: str, usual: tuple[float, ...] = _RANKS) -> Setting:
    words, slurm = f"the priority weight of {words}", f"PriorityWeight{slurm}"
    return Setting("priority", f"priority.{name}", "points", words, slurm, usual)


def _span(group: Group, path: str, words: str, slurm: str, *days: float) -> Setting:
    return Setting(group, path, "seconds", words, slurm, tuple(_DAY * each for each in days))


SETTINGS = (
    *_cap("limits.user", "each user", searched=True),
    *_cap("limits.users.*", "user {}"),
    *_cap("limits.accounts.*", "account {}", "GrpJobs", "GrpTRES"),
    *_cap("accounts.*.users.*", _MEMBER, "GrpJobs", "GrpTRES", searched=True),
    *_cap("qos.*.total", "QOS {}", "GrpJobs", "GrpTRES"),
    *_cap("qos.*.user", "each user in QOS {}", "MaxJobsPU", "MaxTRESPU", searched=True),
    *_cap("qos.*.account", "each account in QOS {}", "MaxJobsPA", "MaxTRESPA"),
    _of_team(
        "caps",
        "kueue.queues.*.quotas.*.borrow",
        "gpus",
        "what queue {} may borrow of {}",
        "borrowingLimit",
    ),
    _of_team(
        "caps", "kueue.queues.*.quotas.*.lend", "gpus", "what queue {} lends of {}", "lendingLimit"
    ),
    _of_team(
        "caps", "volcano.queues.*.capability", "gpus", "the capability of queue {}", "capability"
    ),
    _of_team(
        "caps",
        "volcano.queues.*.types.*.capability",
        "gpus",
        "the capability of queue {} in {}",
        "capability",
    ),
    _span("caps", "max_time", "the maximum time limit", "", *_MAX_DAYS),
    _span(
        "caps", "partitions.*.max_time", "the maximum time limit in partition {}", "", *_MAX_DAYS
    ),
    Setting("backfill", "backfill.enabled", "choice", "backfill"),
    Setting(
        "backfill",
        "backfill.reservations",
        "count",
        "the number of backfill reservations",
        "bf_job_part_count_reserve",
        searched=True,
    ),
    _searched(_span("backfill", "backfill.window", "the backfill window", "bf_window", 1, 3, 7)),
    Setting("backfill", "backfill.depth", "count", "the backfill depth", "bf_max_job_test"),
    _of_team(
        "backfill",
        "kueue.queues.*.strict",
        "choice",
        "strict order in queue {}",
        "queueingStrategy",
    ),
    _searched(_weight("age", "time waited", "Age")),
    _searched(_weight("fair_share", "fair-share", "Fairshare", _SHARES)),
    _searched(_weight("size", "size", "JobSize", (0, 1000, 3000, 10_000))),
    _weight("gpus", "GPU count", "TRES"),
    _weight("qos", "QOS", "QOS"),
    _weight("partition", "partition", "Partition"),
    Setting(
        "priority", "priority.favor_small", "choice", "favouring small jobs", "PriorityFavorSmall"
    ),
    _span("priority", "priority.max_age", "the longest wait that counts", "PriorityMaxAge", 1, 7),
    _span(
        "priority",
        "priority.half_life",
        "the half-life of past use",
        "PriorityDecayHalfLife",
        *(1, 3, 7, 30),
    ),
    _span("priority", "priority.period", "the time between updates", "PriorityCalcPeriod"),
    Setting("priority", "qos.*.priority", "count", "the priority of QOS {}", "Priority"),
    Setting(
        "priority",
        "partitions.*.priority",
        "count",
        "the priority of partition {}",
        "PriorityJobFactor",
    ),
    Setting("priority", "partitions.*.tier", "count", "the tier of partition {}", "PriorityTier"),
    _by_hand(
        "priority", "volcano.queues.*.priority", "count", "the priority of queue {}", "priority"
    ),
    _searched(
        Setting(
            "quotas",
            "accounts.*.shares",
            "count",
            "the number of shares of account {}",
            "Fairshare",
        )
    ),
    Setting(
        "quotas",
        "accounts.*.users.*.shares",
        "count",
        "the shares in account {} of user {}",
        "Fairshare",
    ),
    _of_team(
        "quotas",
        "kueue.queues.*.quotas.*.gpus",
        "gpus",
        "the quota of queue {} in {}",
        "nominalQuota",
    ),
    _by_hand(
        "quotas",
        "kueue.cohorts.*.quotas.*.gpus",
        "gpus",
        "the quota of cohort {} in {}",
        "nominalQuota",
    ),
    _of_team(
        "quotas", "kueue.queues.*.weight", "count", "the weight of queue {}", "fairSharing.weight"
    ),
    _by_hand(
        "quotas",
        "kueue.queues.*.reclaim",
        "choice",
        "whom queue {} evicts in its cohort",
        "preemption.reclaimWithinCohort",
    ),
    _by_hand(
        "quotas",
        "kueue.queues.*.preempt",
        "choice",
        "which own jobs queue {} evicts",
        "preemption.withinClusterQueue",
    ),
    Setting("quotas", "kueue.fair_sharing", "choice", "fair sharing"),
    _of_team("quotas", "volcano.queues.*.deserved", "gpus", "what queue {} deserves", "deserved"),
    _by_hand(
        "quotas",
        "volcano.queues.*.guarantee",
        "gpus",
        "the guarantee of queue {}",
        "guarantee.resource",
    ),
    _of_team(
        "quotas",
        "volcano.queues.*.types.*.deserved",
        "gpus",
        "what queue {} deserves of {}",
        "deserved",
    ),
    _by_hand(
        "quotas",
        "volcano.queues.*.types.*.guarantee",
        "gpus",
        "the guarantee of queue {} in {}",
        "guarantee.resource",
    ),
    _of_team("quotas", "volcano.queues.*.weight", "count", "the weight of queue {}", "weight"),
    Setting("quotas", "volcano.reclaim", "choice", "reclaiming"),
    Setting("quotas", "volcano.preempt", "choice", "preemption within a queue"),
)


def settings_under(path: str) -> dict[str, Setting]:
    """Those of one section, such as `priority` or `qos.*.user`, by their own names."""
    return {x.steps[-1]: x for x in SETTINGS if x.path.rpartition(".")[0] == path}


def is_usual_cap(place: Place) -> bool:
    """With `*` for both names, a place stands for all associations that have the commonest cap."""
    return place in _USUAL_CAPS


def is_max_time(place: Place) -> bool:
    return place[-1] == "max_time"


def fits_steps(place: Place, steps: Place) -> bool:
    return len(place) == len(steps) and all(
        step in (ANY_NAME, given) for given, step in zip(place, steps, strict=True)
    )


def setting_at(place: Place) -> Setting:
    for setting in SETTINGS:
        if fits_steps(place, setting.steps):
            return setting
    raise no_such_setting(".".join(place))


def place_of(path: str) -> Place:
    """From the dotted spelling, in which a name may hold dots of its own."""
    # Longest first, or a name would swallow the steps of a longer setting.
    for setting in sorted(SETTINGS, key=lambda x: -len(x.steps)):
        pattern = r"\.".join("(.+)" if x == ANY_NAME else f"({x})" for x in setting.steps)
        if match := re.fullmatch(pattern, path[:1000]):
            return match.groups()
    raise no_such_setting(path)


def no_such_setting(path: str) -> InputError:
    section = path.partition(".")[0]
    paths = [setting.path.replace(ANY_NAME, "NAME") for setting in SETTINGS]
    close = difflib.get_close_matches(path[:200], paths, n=3)
    remedy = f"The nearest are {', '.join(close)}"
    if section in ("gpus", "nodes"):
        remedy = "To try other nodes, give `compare` a second --site, or --sweep gpus"
    elif path in paths:
        remedy = "Nest its steps, as a site file does"
    elif not close:
        remedy = f"They are under {', '.join(dict.fromkeys(x.steps[0] for x in SETTINGS))}"
    return InputError(f"{path[:200]!r} is no setting that can be changed. {remedy}")
