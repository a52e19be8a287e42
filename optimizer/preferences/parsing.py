"""Reads the text of a query into the same conditions that JSON gives."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, Literal

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedInput, v_args

from queuetune.base.durations import UNITS
from queuetune.base.errors import InputError, LimitError
from queuetune.optimizer.preferences.answer import Goal
from queuetune.optimizer.preferences.request import (
    MAX_DEPTH,
    RELATIONS,
    And,
    Compare,
    Condition,
    Not,
    Or,
)

_EXAMPLE = "prederr <= 5% and fairness >= 0.8"
_OPERATORS = {text: op for op, each in RELATIONS.items() for text in each.symbols.split()}
# What to ask for, by the first of these terminals that the parser would have taken.
_EXPECTED = {
    "TIME_UNIT": "a unit (%, s, min, h, d or x), `and`, `or` or `minimize`",
    "OPERATOR": "a comparison such as <= or >=",
    "LPAR": "a metric",
    "_AND": "`and`, `or` or `minimize`",
    "NUMBER": "a number or a parameter",
    "NAME": "a metric",
}


@dataclass(frozen=True)
class Amount:
    """The right side of a comparison. What it comes to depends on the metric and the study."""

    kind: Literal["plain", "percent", "duration", "relative", "parameter"]
    number: Decimal = Decimal(0)
    """Decimal, so that 99.9% is exactly the float that 0.999 is."""
    name: str | None = None
    """The parameter, or the baseline."""


def parse_preference(text: str) -> tuple[Condition | None, Goal | None]:
    depth = 0
    for bracket in re.findall(r"[][()]", text):
        depth += 1 if bracket in "([" else -1
        if depth > MAX_DEPTH:
            raise too_deep()
    try:
        tree = _parser().parse(text, start="preference")
    except UnexpectedInput as error:
        raise InputError(_explain(text, error)) from None
    condition, goal = _Builder().transform(tree).children
    return condition, goal


def parse_amount(value: float | str) -> Amount:
    if not isinstance(value, str):
        return Amount("plain", Decimal(repr(value)))
    try:
        tree = _parser().parse(value, start="amount")
    except UnexpectedInput:
        raise InputError(
            f"Cannot read {value!r} as a value. Write it like 0.8, 5%, 4h, 1.5x or 0.5x easy."
        ) from None
    first, *rest = tree.children
    if tree.data == "parameter":
        return Amount("parameter", name=str(first))
    if tree.data == "duration":
        pairs = zip(tree.children[::2], tree.children[1::2], strict=True)
        seconds = (Decimal(number) * int(UNITS[unit[0].casefold()]) for number, unit in pairs)
        return Amount("duration", sum(seconds, Decimal(0)))
    baseline = rest[1] if tree.data == "relative" else None
    return Amount(tree.data, Decimal(first), baseline and baseline.lower())


def too_deep() -> LimitError:
    return LimitError(f"A query may nest {MAX_DEPTH} levels deep. Write it with fewer brackets.")


@v_args(inline=True)
class _Builder(Transformer_NonRecursive[Token, Any]):
    """One method for each rule of the grammar. Limits are checked on resolving, as for JSON."""

    def goal(self, direction: Token, metric: str) -> Goal:
        return Goal(direction="maximize" if direction[1] in "aA" else "minimize", metric=metric)

    def either(self, *parts: Condition) -> Condition:
        return Or.model_construct(conditions=parts) if parts[1:] else parts[0]

    def both(self, *parts: Condition) -> Condition:
        return And.model_construct(conditions=parts) if parts[1:] else parts[0]

    def negate(self, part: Condition) -> Condition:
        return Not.model_construct(condition=part)

    def compare(self, metric: str, operator: str, amount: str) -> Condition:
        return Compare.model_construct(metric=metric, op=_OPERATORS[operator], value=amount)

    def compare_from_left(
        self, left: str, first: Token, metric: str, second: Token | None, right: str
    ) -> Condition:
        turned = self.compare(metric, RELATIONS[_OPERATORS[first]].mirrored, left)
        return self.both(turned, self.compare(metric, second, right)) if second else turned

    def metric(self, *words: Token | None) -> str:
        return " ".join(filter(None, words))

    # An amount stays text, as in JSON, until its metric is known.
    parameter = plain = percent = duration = relative = metric


@cache
def _parser() -> Any:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["preference", "amount"])


def _explain(text: str, error: UnexpectedInput) -> str:
    ended = getattr(getattr(error, "token", None), "type", None) == "$END"
    position = len(text) if ended else error.pos_in_stream or 0
    place = "at its end" if ended else f"at {text[position:][:20]!r} (character {position + 1})"
    if re.fullmatch(r"[0-9],[0-9]", text[max(position - 1, 0) : position + 2]):
        return f"Cannot read the query {place}. Write numbers without commas, like 0.8 or 12000."
    parser: Any = error.interactive_parser
    allowed = parser.accepts()
    if ended and allowed & {"RPAR", "RSQB"}:
        return "Cannot read the query: a bracket is not closed. Add the closing one."
    wanted = next((words for name, words in _EXPECTED.items() if name in allowed), "nothing more")
    return f"Cannot read the query {place}: expected {wanted}. An example: {_EXAMPLE}"
