"""What the operator wants of a change: their preference, its goal, and the bounds on harm."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np

from queuetune.base.errors import InputError
from queuetune.optimizer.front import BaselinePoint
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.preferences.answer import Goal, UnboundParameterError
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.notices import about_estimates
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.request import Query
from queuetune.optimizer.preferences.resolving import NoSuchBaselineError, resolve
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.simulator.analysis.evaluation import Verdict
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.losers import Grouping
from queuetune.simulator.analysis.metric_names import (
    AGAINST_TODAY,
    DEFAULT_OBJECTIVES,
    SHORT_LIMIT,
    SHORT_WAIT,
    Metric,
    Quantity,
)
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import Settings

MOST_LONGER, MOST_LONGER_FOR_ONE = 1.25, 2.0
# A smaller gain is not worth a change of policy, however sure it is. Nor is a smaller loss a harm.
LEAST_GAIN, LEAST_SECONDS = 0.02, 60.0
GROUPINGS: dict[str, Grouping] = {f"worst_{who}_wait_ratio": who for who in get_args(Grouping)}
LOST = "wasted_gpu_seconds"
_ONLY_OF_TODAY = (
    "A search takes only multiples of today's policy, by name, as in `wait <= 0.9x today`. "
    "Bounds on other baselines are for `query` and `advise`."
)
_NOBODY_LOSES = re.compile(
    r"no (user|account|size)(?:['’]s)? (?:mean |average )?wait more than (doubles|triples)", re.I
)


@dataclass(frozen=True)
class Wish:
    preference: Preference
    """As it reads on the searched jobs."""
    on_schederr: Preference
    """For where the estimates are not the study's own."""
    today: str
    """The baseline that the cluster runs."""
    delay: str
    """`wait`. An elastic job starts at once on a part of its GPUs, so there it is `jct`."""
    preempts: bool
    """Whether the site does. A wait ends at the first start, so it does not show that harm."""
    notices: tuple[str, ...] = ()
    short: float = SHORT_LIMIT
    """The longest time limit of a job that `short_wait` counts."""

    @classmethod
    def of(
        cls,
        query: Query,
        evidence: Evidence,
        today: str,
        settings: Settings,
        objectives: tuple[str, ...],
    ) -> Self:
        """`evidence` is from `with_today`."""
        delay, preempts = "jct" if settings.mode == "elastic" else "wait", settings.cluster.preempts
        goal = _goal_of(objectives) or Goal(metric=f"avg_{delay}")
        as_asked = resolve(with_losses_as_bounds(query), evidence, goal)
        on_schederr = as_asked.on_schederr(evidence)
        if blame := about_estimates(as_asked, evidence):
            return cls(on_schederr, on_schederr, today, delay, preempts, (blame,))
        return cls(as_asked, on_schederr, today, delay, preempts)

    @classmethod
    def of_study(
        cls, options: SearchOptions, settings: Settings, todays: Mapping[str, float]
    ) -> Self:
        """Before there are points. `todays` has the figures that each of them will have."""
        today, verdict = todays_policy(settings, None), Verdict(state="stable")
        baseline = BaselinePoint(name=today, metrics=todays, verdict=verdict)
        evidence = Evidence(False, FigureTable.of({0: todays}), baselines=(baseline,))
        query, objectives = Query(query=options.preference), options.objectives_under(settings)
        try:
            wish = cls.of(query, with_today(evidence, today), today, settings, objectives)
        except UnboundParameterError as error:
            raise InputError(
                f"A search takes no parameters. Write a number for {error.parameters[0].name}."
            ) from None
        except NoSuchBaselineError:
            raise InputError(_ONLY_OF_TODAY) from None
        # With no name, advice would read it as a multiple of the best baseline.
        if any(each.baseline is None for each in wish.preference.multiples.values()):
            raise InputError(_ONLY_OF_TODAY)
        return wish

    @property
    def goal(self) -> str:
        """What must beat today. A whole-run goal cannot be paired, so the delay stands in."""
        metric = Metric.parse(self.preference.goal.metric)
        wanted = metric.quantity.sign == self.preference.goal.sign
        return metric.name if metric.measure and wanted else f"avg_{self.delay}"

    @property
    def quantity(self) -> Quantity:
        return Metric.parse(self.goal).quantity

    @property
    def aim(self) -> Goal | None:
        """The preference's goal, where the delay stands in for it."""
        asked = self.preference.goal
        return asked if asked.metric != self.goal else None

    @property
    def harm_bounds(self) -> dict[str, float]:
        """The most that each figure may be over today's. The operator's own bound replaces one."""
        usual = dict.fromkeys((f"avg_{self.delay}", f"p99_{self.delay}"), MOST_LONGER)
        usual |= {f"worst_{who}_wait_ratio": MOST_LONGER_FOR_ONE for who in ("user", "account")}
        usual |= {LOST: MOST_LONGER} if self.preempts else {}
        own = {bound.metric for bound in self.preference.required if bound.op in ("<", "<=")}
        return {metric: most for metric, most in usual.items() if metric not in own}

    @property
    def bounds_on_delay(self) -> dict[str, float]:
        """Those of `harm_bounds` that the jobs' delays settle, by which candidates are ranked."""
        return {metric: most for metric, most in self.harm_bounds.items() if metric != LOST}

    def most_over_today(self, metric: str, usual: float) -> float:
        """The multiple of today's that the operator allows, or `usual` if that is more."""
        multiples = self.preference.multiples
        allowed = (
            bound.value if metric in GROUPINGS else multiples[at].factor
            for at, bound in enumerate(self.preference.bounds)
            if bound.metric == metric and (metric in GROUPINGS or at in multiples)
        )
        return max([usual, *allowed])


def large_enough(gain: PairedGain, quantity: Quantity) -> bool:
    least = max(LEAST_GAIN * gain.today, LEAST_SECONDS * (quantity.unit == "seconds"))
    return quantity.sign * (gain.today - gain.point) > least


def with_losses_as_bounds(query: Query) -> Query:
    """Rewrites words such as `no user's mean wait more than doubles`."""
    if not isinstance(query.query, str):
        return query
    return query.replace(query=_NOBODY_LOSES.sub(_as_bound, query.query))


def with_today(evidence: Evidence, today: str) -> Evidence:
    """The study's figures, such that a preference can name `today` and bound losses.

    Losses are not stored, so until a point is simulated it is taken to have none. Where the
    wait of short jobs is not stored either, that of all jobs stands in until then.
    """
    no_losses = dict.fromkeys(AGAINST_TODAY, 1.0)
    ours = evidence.baseline(today)
    stand_in = {SHORT_WAIT: ours.metrics.get("avg_wait", 0.0)}
    ours = ours.replace(name=TODAY, metrics=stand_in | ours.metrics | no_losses)
    table = evidence.searched
    columns = {SHORT_WAIT: table.column("avg_wait"), **table.columns}
    columns |= dict.fromkeys(AGAINST_TODAY, np.zeros(len(table)))
    others = (each for each in evidence.baselines if each.name != TODAY)
    table = replace(table, columns=columns)
    return replace(evidence, searched=table, baselines=(*others, ours), today=TODAY)


def _goal_of(objectives: tuple[str, ...]) -> Goal | None:
    """The first of a study's objectives, unless they are the usual ones."""
    if {name.replace("schederr", "prederr") for name in objectives} == set(DEFAULT_OBJECTIVES):
        return None
    higher = Metric.parse(objectives[0]).quantity.higher_is_better
    return Goal(direction="maximize" if higher else "minimize", metric=objectives[0])


def _as_bound(words: re.Match[str]) -> str:
    return f"worst_{words[1]}_wait_ratio <= {2 if words[2].lower() == 'doubles' else 3}"
