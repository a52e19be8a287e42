"""Turns a query into a Preference: finds its metrics, and works out each bound's value."""

import unicodedata
from decimal import Decimal
from typing import Literal

from queuetune.base.errors import InputError, LimitError
from queuetune.optimizer.front import BaselinePoint
from queuetune.optimizer.preferences.answer import Bound, Goal, Parameter, UnboundParameterError
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.parsing import (
    Amount,
    Junction,
    Syntax,
    WrittenBound,
    parse_amount,
    parse_preference,
    too_deep,
)
from queuetune.optimizer.preferences.preference import Clause, Preference
from queuetune.optimizer.preferences.request import (
    MAX_COMPARISONS,
    MAX_DEPTH,
    And,
    Compare,
    Condition,
    Not,
    Operator,
    Query,
)
from queuetune.optimizer.preferences.writing import rounded, spell_value
from queuetune.simulator.analysis.metric_names import Metric, Unit
from queuetune.simulator.model.names import TODAY

_LARGEST = 1e18
_NEGATED: dict[Operator, Operator] = {
    "<": ">=",
    "<=": ">",
    "=": "!=",
    "!=": "=",
    ">=": "<",
    ">": "<=",
}
_EXAMPLES: dict[Unit, str] = {
    "seconds": "a time, such as 4h",
    "gpu_seconds": "GPU time, such as 100h",
    "percent": "a percentage, such as 5%",
    "fraction": "a fraction, such as 0.8 or 80%",
    "ratio": "a plain number, such as 2",
    "count": "a plain number, such as 3",
}


def resolve(
    query: Query, evidence: Evidence, *, on_schederr: bool = False, usual_goal: Goal | None = None
) -> Preference:
    """With `on_schederr`, every mention of prederr is read as schederr."""
    if isinstance(query.query, str):
        syntax, written_goal = parse_preference(query.query)
    else:
        syntax, written_goal = _from_json(query.query, 0), None
    resolver = _Resolver(query, evidence, on_schederr)
    root = Clause("and", ()) if syntax is None else resolver.clause(syntax, False, 0)
    goal = _only_goal(query, written_goal) or usual_goal or Goal()
    goal = goal.replace(metric=resolver.metric(goal.metric))
    resolver.check_parameters()
    return Preference(
        clause=root if isinstance(root, Clause) else Clause("and", (root,)),
        bounds=tuple(resolver.bounds),
        holdout_bounds=tuple(resolver.holdout_bounds),
        goal=goal,
        parameters=tuple(resolver.parameters),
        notices=tuple(dict.fromkeys(resolver.notices)),
    )


def _from_json(condition: Condition, depth: int) -> Syntax:
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(condition, Compare):
        return WrittenBound(condition.metric, condition.op, parse_amount(condition.value))
    if isinstance(condition, Not):
        return Junction("not", (_from_json(condition.condition, depth + 1),))
    parts = tuple(_from_json(part, depth + 1) for part in condition.conditions)
    return Junction("and" if isinstance(condition, And) else "or", parts)


def _only_goal(query: Query, written: Goal | None) -> Goal | None:
    goals = [written] if written else []
    if query.minimize is not None:
        goals.append(Goal(direction="minimize", metric=query.minimize))
    if query.maximize is not None:
        goals.append(Goal(direction="maximize", metric=query.maximize))
    if len(goals) > 1:
        raise InputError("A query can minimize or maximize only one metric. Bound the others.")
    return goals[0] if goals else None


class _Resolver:
    def __init__(self, query: Query, evidence: Evidence, on_schederr: bool) -> None:
        self._given = query.params
        self._evidence = evidence
        self._on_schederr = on_schederr
        self.bounds: list[Bound] = []
        self.holdout_bounds: list[Bound] = []
        self.parameters: list[Parameter] = []
        self.notices: list[str] = []

    def metric(self, text: str) -> str:
        name = self._evidence.stored_metric(text)
        twin = name.replace("prederr", "schederr")
        return twin if self._on_schederr and twin in self._evidence.searched.columns else name

    def clause(self, syntax: Syntax, negated: bool, depth: int) -> Clause | int:
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(syntax, WrittenBound):
            return self._add_bound(syntax, negated)
        if syntax.word == "not":
            return self.clause(syntax.parts[0], not negated, depth + 1)
        parts = tuple(self.clause(part, negated, depth + 1) for part in syntax.parts)
        word: Literal["and", "or"] = "and" if (syntax.word == "and") != negated else "or"
        return Clause(word, parts) if parts[1:] else parts[0]

    def check_parameters(self) -> None:
        if unbound := [each for each in self.parameters if each.value is None]:
            message = " ".join(map(self._ask_for, unbound))
            raise UnboundParameterError(message, tuple(self.parameters))
        used = {_fold(each.name) for each in self.parameters}
        for name in self._given:
            if _fold(name) not in used:
                self.notices.append(f"The query does not use the parameter {name}.")

    def _add_bound(self, comparison: WrittenBound, negated: bool) -> int:
        if len(self.bounds) == MAX_COMPARISONS:
            raise LimitError(f"A query may have {MAX_COMPARISONS} comparisons. Leave some out.")
        metric, amount = self.metric(comparison.metric), self._as_meant(comparison.amount)
        parameter = amount.name if amount.kind == "parameter" else None
        given = self._look_up(parameter) if parameter else amount
        op = _NEGATED[comparison.op] if negated else comparison.op
        bound = on_holdout = Bound(metric=metric, op=op, value=0, parameter=parameter)
        if given and abs(given.number) > _LARGEST:
            raise InputError(f"The bound on {metric} is too large. Keep it below {_LARGEST:g}.")
        if given and given.kind == "relative":
            bound, on_holdout = self._relative(bound, given)
        elif given:
            bound = on_holdout = bound.replace(value=self._absolute(metric, given))
        if parameter:
            low, high = self._evidence.offered_range(metric)
            value = bound.value if given else None
            self.parameters.append(
                Parameter(name=parameter, metric=metric, value=value, low=low, high=high)
            )
        self.bounds.append(bound)
        self.holdout_bounds.append(on_holdout)
        return len(self.bounds) - 1

    def _as_meant(self, amount: Amount) -> Amount:
        """A baseline's name is that baseline, unless it is given a value as a parameter."""
        if amount.kind != "parameter" or not amount.name or self._look_up(amount.name):
            return amount
        names = {each.name for each in self._evidence.baselines} | {TODAY}
        name = _fold(amount.name)
        return Amount("relative", Decimal(1), name) if name in names else amount

    def _look_up(self, parameter: str) -> Amount | None:
        alike = (name for name in self._given if _fold(name) == _fold(parameter))
        name = parameter if parameter in self._given else next(alike, None)
        if name is None:
            return None
        amount = parse_amount(self._given[name])
        if amount.kind == "parameter":
            raise InputError(f"The parameter {name} needs a number, not {amount.name!r}.")
        return amount

    def _absolute(self, metric: str, amount: Amount) -> float:
        unit, number = Metric.parse(metric).quantity.unit, amount.number
        if amount.kind == "plain":
            if unit == "percent" and 0 < number < 1:
                self.notices.append(
                    f"{metric} is in percent, so {number} was read as {number}%. If you meant "
                    f"{float(number * 100):g}%, write that."
                )
            elif unit == "fraction" and 2 < number <= 100:
                self.notices.append(f"{metric} is a fraction. Did you mean {number}%?")
            return float(number)
        if amount.kind == "duration" and unit in ("seconds", "gpu_seconds"):
            return float(number)
        if amount.kind == "percent" and unit in ("percent", "fraction", "ratio"):
            return float(number if unit == "percent" else number / 100)
        raise InputError(
            f"{metric} cannot be compared with a {'time' if amount.kind == 'duration' else '%'}. "
            f"Give {_EXAMPLES[unit]}, or a multiple of the best baseline, such as 1.5x."
        )

    def _relative(self, bound: Bound, amount: Amount) -> tuple[Bound, Bound]:
        metric, factor = bound.metric, float(amount.number)
        rivals = self._baselines(metric, amount.name)
        best = max if Metric.parse(metric).quantity.higher_is_better else min
        chosen = best(rivals, key=lambda baseline: baseline.metrics[metric])
        bound = bound.replace(
            value=factor * chosen.metrics[metric], relative=f"{factor:g}x {chosen.name}"
        )
        later = [each.holdout[metric] for each in rivals if each.holdout and metric in each.holdout]
        return bound, bound.replace(value=factor * best(later)) if later else bound

    def _baselines(self, metric: str, name: str | None) -> list[BaselinePoint]:
        baselines = self._evidence.baselines
        named = [each for each in baselines if name in (None, each.name)]
        if name and not named:
            names = ", ".join(each.name for each in baselines) or "none yet"
            raise InputError(f"This study has no baseline {name!r}. It has {names}.")
        if measured := [each for each in named if metric in each.metrics]:
            return measured
        whom = name or "the baselines"
        raise InputError(f"{metric} was not measured for {whom}. Compare it with a number.")

    def _ask_for(self, parameter: Parameter) -> str:
        name, metric = parameter.name, parameter.metric
        low = spell_value(metric, rounded(metric, parameter.low, up=False))
        high = spell_value(metric, rounded(metric, parameter.high, up=True))
        middle = rounded(metric, (parameter.low + parameter.high) / 2, up=True)
        return (
            f"The parameter {name} has no value. The front offers {metric} from {low} to {high}; "
            f"choose one, such as {name}={spell_value(metric, middle).replace(' ', '')}, and give "
            "it with --param or in params."
        )


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()
