"""What each metric is called, its unit, and which way is better."""

import difflib
import hashlib
import re
from dataclasses import dataclass
from typing import Literal

from queuetune.base.errors import InputError

Unit = Literal["seconds", "percent", "fraction", "ratio", "count", "gpu_seconds"]


@dataclass(frozen=True)
class Quantity:
    label: str
    unit: Unit
    higher_is_better: bool = False
    needs_predictions: bool = False

    @property
    def sign(self) -> int:
        """What to multiply it by, so that lower is better."""
        return -1 if self.higher_is_better else 1


PER_JOB = {
    "jct": Quantity("JCT", "seconds"),
    "wait": Quantity("wait", "seconds"),
    "slowdown": Quantity("slowdown", "ratio"),
    "prederr": Quantity("prediction error", "percent", needs_predictions=True),
    "schederr": Quantity("error caused by queues", "percent", needs_predictions=True),
    "unfairness": Quantity("unfairness", "percent"),
    "fairness": Quantity("fairness", "fraction", higher_is_better=True),
}
SHORT_WAIT, SHORT_LIMIT = "short_wait", 7200.0
"""The wait of the jobs whose time limit is at most this."""
_TEAM_WAIT, _LONGEST_TEAM = "wait_of_", 60
WHOLE_RUN = {
    "utilization": Quantity("utilization", "fraction", higher_is_better=True),
    "preemptions": Quantity("preemptions per job", "ratio"),
    "queues": Quantity("queues", "count"),
    "wasted_gpu_seconds": Quantity("lost GPU time", "gpu_seconds"),
    "effective_load": Quantity("effective load", "fraction"),
    "worst_class_jct": Quantity("worst width class's JCT", "seconds"),
    "worst_user_fairness": Quantity("worst user's fairness", "fraction", higher_is_better=True),
    "within_2x": Quantity("predicted within 2×", "fraction", True, needs_predictions=True),
    "typical_error": Quantity("typical prediction error", "seconds", needs_predictions=True),
}
AGAINST_TODAY = {
    f"worst_{group}_wait_ratio": Quantity(f"worst {group}'s wait over today's", "ratio")
    for group in ("user", "account", "size")
}
"""Only advice has these, since they need a run of today's policy beside the point's."""
RETIRED = {"coverage": Quantity("90% times kept", "fraction", True, needs_predictions=True)}
"""No run measures these, but a stored study may have them, even as an objective."""
_WITHOUT_MEASURE = WHOLE_RUN | AGAINST_TODAY | RETIRED
STORED_MEASURES = ("avg", "min", "p50", "p90", "p95", "p99", "max")
DEFAULT_OBJECTIVES = ("avg_jct", "avg_prederr", "avg_fairness")

_PERCENTILE = re.compile(r"p(\d{1,3}(?:\.\d{1,6})?)", re.ASCII)
_MEASURE_WORDS = {"mean": "avg", "average": "avg", "median": "p50"}
_OF_SOME_JOBS = re.compile(rf"(?:([^_]*)_)?({SHORT_WAIT}|{_TEAM_WAIT}[\w.-]{{1,{_LONGEST_TEAM}}})")


def team_metric(account: str) -> str:
    """A name that a preference can hold, such as `wait_of_vision`."""
    return _TEAM_WAIT + re.sub(r"(?:[^\w.-]|[.-](?!\w))+", "_", account.lower()[:_LONGEST_TEAM])


def marked_team_metric(account: str) -> str:
    """For teams that would share a name. The mark follows from the account's spelling alone."""
    mark = "_" + hashlib.sha256(account.encode(errors="surrogatepass")).hexdigest()[:6]
    return team_metric(account)[: len(_TEAM_WAIT) + _LONGEST_TEAM - len(mark)] + mark


@dataclass(frozen=True)
class Metric:
    """A whole-run figure, or one measure of a per-job quantity."""

    base: str
    measure: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Metric":
        """Read a name such as `p99_jct`. A bare per-job name means its average."""
        name = text.strip().lower()
        if name in _WITHOUT_MEASURE:
            return cls(name)
        of_some = _OF_SOME_JOBS.fullmatch(name)
        measure, base = of_some.groups("") if of_some else name.rpartition("_")[::2]
        measure = _MEASURE_WORDS.get(measure, measure or "avg")
        if of_some or base in PER_JOB:
            if measure in ("avg", "min", "max"):
                return cls(base, measure)
            if (match := _PERCENTILE.fullmatch(measure)) and float(match[1]) <= 100:
                return cls(base, f"p{float(match[1]):.9g}")
            raise InputError(
                f"Unknown measure {measure!r} in {text!r}. Use avg, min, max or a percentile "
                "from p0 to p100, such as p99."
            )
        known = [*PER_JOB, SHORT_WAIT, f"{_TEAM_WAIT}TEAM", *WHOLE_RUN]
        close = difflib.get_close_matches(base, known, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"Unknown metric {text!r}.{hint} The metrics are {', '.join(known)}.")

    def measured(self) -> "Metric":
        """Itself, if it can be the goal of new runs."""
        if self.base in RETIRED:
            raise InputError(f"Simulations no longer give {self.base}. Use `queuetune backtest`.")
        return self

    @property
    def name(self) -> str:
        bare = not self.measure or (self.of_some_jobs and self.measure == "avg")
        return self.base if bare else f"{self.measure}_{self.base}"

    @property
    def of_some_jobs(self) -> bool:
        """Whether it is the wait of the short jobs alone, or of one team's."""
        return bool(self.measure) and self.base not in PER_JOB

    @property
    def quantity(self) -> Quantity:
        if self.of_some_jobs:
            team = self.base.removeprefix(_TEAM_WAIT)
            return Quantity(f"wait of {'short jobs' if team == self.base else team}", "seconds")
        return PER_JOB[self.base] if self.measure else _WITHOUT_MEASURE[self.base]

    @property
    def label(self) -> str:
        measure = {"avg": "average", "p50": "median"}.get(self.measure or "", self.measure)
        return f"{measure} {self.quantity.label}" if measure else self.quantity.label
