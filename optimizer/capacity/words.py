"""What more nodes would buy, in sentences and rows."""

from collections.abc import Mapping

from queuetune.base.words import all_of, as_clause, counted
from queuetune.optimizer.capacity.wanted import Wanted, worse
from queuetune.optimizer.preferences.answer import Bound
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.trust import Grade
from queuetune.simulator.experiments.capacity import NodeCount
from queuetune.simulator.experiments.resizing import Growth
from queuetune.simulator.site_wording import describe_nodes
from queuetune.simulator.wording import format_metric

_POOR = "The model matches the recorded waits poorly, so this is only a rough guess. "
_MOST_KINDS = 6


class Answer:
    """`todays` has the bounded metrics on today's cluster."""

    def __init__(
        self, wanted: Wanted, growth: Growth, todays: Mapping[str, float], trust: Grade
    ) -> None:
        self._wanted, self._growth, self._todays = wanted, growth, todays
        self._opening, self._unit = _POOR * (trust == "poor"), growth.unit

    def sentence(self, now: NodeCount, later: NodeCount) -> str:
        """No more than a director needs."""
        if now.count is None:
            return f"{self._opening}{self._needs(now)} {now.obstacle}"
        return f"{self._opening}{self._needs(now)} {self._with_more_demand(later)}"

    def summary(self, now: NodeCount, later: NodeCount) -> str:
        said = [self._needs(now), now.obstacle or self._details(now), self._with_more_demand(later)]
        if later.obstacle != now.obstacle or later.count:
            said.append(later.obstacle or self._details(later))
        return self._opening + " ".join(filter(None, said))

    def _needs(self, now: NodeCount) -> str:
        unit, today = self._unit, self._growth.today
        if now.count == 0:
            return f"No more {unit}s are needed: today's {today:,} give {self._figures(now)}."
        aim = self._wanted.preference.clause.fold(
            list(map(self._aim, self._wanted.bounds)), all_of, " or ".join
        )
        if now.count is None:
            return (
                f"No number of {unit}s would bring {aim}; at best they give {self._figures(now)}."
            )
        more = counted(now.count, f"more {unit}")
        return f"It takes {more}, beside today's {today:,}, to bring {aim}."

    def _aim(self, bound: Bound) -> str:
        name, today = bound.metric, self._todays[bound.metric]
        before, after = (format_metric(name, value) for value in (today, bound.value))
        way = "less" if worse(bound) > 0 else "more"
        return f"the {Metric.parse(name).label} from {before} to {after} or {way}"

    def _with_more_demand(self, later: NodeCount) -> str:
        opening = "If demand grows by a quarter,"
        if later.count is None:
            return f"{opening} no number is enough; at best they give {self._figures(later)}."
        if not later.count:
            return f"{opening} today's are still enough."
        return f"{opening} it takes {counted(later.count, f'more {self._unit}')} than today."

    def _details(self, found: NodeCount) -> str:
        if not found.count:
            return ""
        kinds = list(map(describe_nodes, found.nodes[:_MOST_KINDS]))
        kinds += ["others"] * (len(found.nodes) > _MOST_KINDS)
        what = all_of(kinds) if kinds else counted(found.count, "GPU")
        return f"Adding {what} gives {self._figures(found)}. {_range(found)}".rstrip()

    def _figures(self, found: NodeCount) -> str:
        figures = {x: format_metric(x, found.figures.get(x)) for x in self._wanted.metrics}
        if len(figures) == 1 and found.count != 0:
            return all_of(list(figures.values()))
        return all_of([f"{as_clause(Metric.parse(x).label)} {y}" for x, y in figures.items()])


def _range(found: NodeCount) -> str:
    if found.low == found.high:
        return ""
    opening = "Given how waits vary along the history, it could take"
    if found.high is None:
        return f"{opening} as few as {found.low:,}, or no number might be enough."
    return f"{opening} from {found.low:,} to {found.high:,}."


def notes(growth: Growth, trust: Grade) -> list[str]:
    settings, said = growth.settings(0), []
    site = settings.cluster
    if growth.unit == "GPU":
        said.append("GPUs are counted, since neither the site nor the history shows a node's size.")
    elif not site.nodes:
        said.append(
            f"The GPUs are one pool, and a node counts as {counted(growth.gpus(1), 'GPU')}."
        )
    elif site.gpu_nodes[1:]:
        said.append("Nodes of each kind are added in today's proportions.")
    if site.scheduler != "slurm":
        said.append("The teams' quotas and limits grow in proportion, in every type of GPU.")
    elif not settings.pooled:
        said.append("Caps and priorities stay as they are.")
    by = "a new user like the first" if site.scheduler == "slurm" else "the same team"
    said.append(
        f"For more demand, one job in four is submitted a second time, by {by}, and "
        "the figures are those of today's jobs."
    )
    if trust == "unknown":
        said.append("With no recorded starts to check it against, this is about the model alone.")
    return said
