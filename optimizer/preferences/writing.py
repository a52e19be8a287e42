"""Writes bounds in the query language, so that they can be pasted back."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from queuetune.optimizer.preferences.answer import Bound
from queuetune.optimizer.preferences.request import RELATIONS
from queuetune.simulator.analysis.metric_names import Metric

_CLOCK = (("d", 86400), ("h", 3600), ("min", 60))
# The step to round to, for durations of at least so many seconds.
_CLOCK_STEPS = ((10 * 86400, 3600), (3 * 3600, 60), (100, 1))


def spell_bound(bound: Bound) -> str:
    symbol = RELATIONS[bound.op].symbols[0]
    return f"{bound.metric} {symbol} {spell_value(bound.metric, bound.value)}"


def spell_value(metric: str, value: float) -> str:
    """Unrounded, and with its unit."""
    unit = Metric.parse(metric).quantity.unit
    if unit not in ("seconds", "gpu_seconds"):
        return _digits(value) + ("%" if unit == "percent" else "")
    if not 0 < value < 1e15:
        return f"{_digits(value)}s"
    parts, rest = [], Decimal(repr(value))
    for name, span in _CLOCK:
        count, rest = divmod(rest, span)
        if count:
            parts.append(f"{count:f}{name}")
    return " ".join([*parts, f"{_digits(float(rest))}s"] if rest else parts)


def rounded(metric: str, value: float, *, up: bool) -> float:
    """The next value that is short to write, within 1% of this one."""
    exact = Decimal(repr(value))
    step = Decimal(1).scaleb(exact.adjusted() - 2)
    if Metric.parse(metric).quantity.unit in ("seconds", "gpu_seconds"):
        step = next((Decimal(span) for least, span in _CLOCK_STEPS if value >= least), step)
    return float((exact / step).to_integral_value(ROUND_CEILING if up else ROUND_FLOOR) * step)


def _digits(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")
