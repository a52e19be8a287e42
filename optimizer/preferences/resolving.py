"""Turns a query into a Preference: finds its metrics, and works out each bound's value."""

import unicodedata
from dataclasses import replace
from decimal import Decimal
from typing import Literal

from queuetune.base.errors import InputError, LimitError
from queuetune.optimizer.preferences.answer import Bound, Goal, Parameter, UnboundParameterError
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.parsing import Amount, parse_amount, parse_preference, too_deep
from queuetune.optimizer.preferences.preference import Clause, Multiple, Preference
from queuetune.optimizer.preferences.request import (
    MAX_COMPARISONS,
    MAX_DEPTH,
    RELATIONS,
    And,
    Compare,
    Condition,
    Not,
    Query,
)
from queuetune.optimizer.preferences.writing import rounded, spell_value
from queuetune.simulator.analysis.metric_names import Metric, Unit
from queuetune.simulator.model.names import TODAY

_LARGEST = 1e18
_EXAMPLES: dict[Unit, str] = {
    "seconds": "a time, such as 4h",
    "gpu_seconds": "GPU time, such as 100h",
    "percent": "a percentage, such as 5%",
    "fraction": "a fraction, such as 0.8 or 80%",
    "ratio": "a plain number, such as 2",
    "count": "a plain number, such as 3",
}


class NoSuchBaselineError(InputError):
    """A bound is a multiple of a policy that the evidence lacks."""


def resolve(query: Query, evidence: Evidence, usual_goal: Goal | None = None) -> Preference:
    asked = query.query
    condition, written_goal = parse_preference(asked) if isinstance(asked, str) else (asked, None)
    resolver = _Resolver(query, evidence)
    root = Clause("and", ()) if condition is None else resolver.clause(condition, False, 0)
    goal = _only_goal(query, written_goal) or usual_goal or Goal()
    preference = Preference(
        clause=root if isinstance(root, Clause) else Clause("and", (root,)),
        bounds=tuple(resolver.bounds),
        multiples=resolver.multiples,
        goal=goal.replace(metric=evidence.stored_metric(goal.metric)),
        parameters=(),
        notices=tuple(dict.fromkeys(resolver.notices)),
    ).against(evidence.baseline_figures())
    return resolver.with_parameters(preference)


def _only_goal(query: Query, written: Goal | None) -> Goal | None:
    given = query.model_dump(include={"minimize", "maximize"}, exclude_none=True)
    goals = [Goal.parse({"direction": way, "metric": metric}) for way, metric in given.items()]
    goals += [written] if written else []
    if len(goals) > 1:
        raise InputError("A query can minimize or maximize only one metric. Bound the others.")
    return goals[0] if goals else None


class _Resolver:
    def __init__(self, query: Query, evidence: Evidence) -> None:
        self._given = query.params
        self._evidence = evidence
        self.bounds: list[Bound] = []
        self.multiples: dict[int, Multiple] = {}
        self.notices: list[str] = []

    def clause(self, condition: Condition, negated: bool, depth: int) -> Clause | int:
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(condition, Compare):
            return self._add_bound(condition, negated)
        if isinstance(condition, Not):
            return self.clause(condition.condition, not negated, depth + 1)
        parts = tuple(self.clause(part, negated, depth + 1) for part in condition.conditions)
        word: Literal["and", "or"] = "and" if isinstance(condition, And) != negated else "or"
        return Clause(word, parts) if parts[1:] else parts[0]

    def with_parameters(self, preference: Preference) -> Preference:
        parameters = tuple(
            each if self._look_up(each.name) else each.replace(value=None)
            for each in self._evidence.parameters(preference.bounds)
        )
        if unbound := [each for each in parameters if each.value is None]:
            raise UnboundParameterError(" ".join(map(self._ask_for, unbound)), parameters)
        used = {_fold(each.name) for each in parameters}
        unused = [name for name in self._given if _fold(name) not in used]
        notices = [f"The query does not use the parameter {name}." for name in unused]
        return replace(preference, parameters=parameters, notices=(*preference.notices, *notices))

    def _add_bound(self, comparison: Compare, negated: bool) -> int:
        if len(self.bounds) == MAX_COMPARISONS:
            raise LimitError(f"A query may have {MAX_COMPARISONS} comparisons. Leave some out.")
        metric = self._evidence.stored_metric(comparison.metric)
        amount, index, value = self._as_meant(parse_amount(comparison.value)), len(self.bounds), 0.0
        parameter = amount.name if amount.kind == "parameter" else None
        given = self._look_up(parameter) if parameter else amount
        if given and abs(given.number) > _LARGEST:
            raise InputError(f"The bound on {metric} is too large. Keep it below {_LARGEST:g}.")
        if given and given.kind == "relative":
            baseline = self._evidence.today if given.name == TODAY else given.name
            self._require_baseline(metric, baseline)
            self.multiples[index] = Multiple(float(given.number), baseline)
        elif given:
            value = self._absolute(metric, given)
        op = RELATIONS[comparison.op].negated if negated else comparison.op
        self.bounds.append(Bound(metric=metric, op=op, value=value, parameter=parameter))
        return index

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

    def _require_baseline(self, metric: str, name: str | None) -> None:
        baselines = self._evidence.baselines
        named = [each for each in baselines if name in (None, each.name)]
        if name and not named:
            names = ", ".join(each.name for each in baselines) or "none yet"
            raise NoSuchBaselineError(f"This study has no baseline {name!r}. It has {names}.")
        if not any(metric in each.metrics for each in named):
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
