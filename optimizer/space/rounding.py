"""Figures that a person can read: three significant digits."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context


def round_near(value: float) -> float:
    """To three significant digits."""
    return float(f"{value:.3g}")


def round_down(value: float) -> float:
    """A value that falls short of three digits only by an error of rounding keeps them."""
    return float(Context(3, ROUND_FLOOR).create_decimal(value * (1 + 1e-12)))


def round_weights(weights: list[float], min_share: float) -> list[float]:
    """Three-digit weights that add up to 1 or a hair less, with none under `min_share`."""
    floor = float(Context(3, ROUND_CEILING).create_decimal(str(min_share)))
    total = sum(weights)
    if not 0.998 < total < 1 + 1e-9 or min(weights) < floor:
        weights = _lifted([weight / total for weight in weights], floor)
    rounded = [max(round_near(weight), floor) for weight in weights]
    largest = rounded.index(max(rounded))
    rest = 1 - sum(rounded) + rounded[largest]
    if rest < floor:
        return [round_down(1 / len(weights))] * len(weights)
    rounded[largest] = round_down(rest)
    return rounded


def _lifted(shares: list[float], floor: float) -> list[float]:
    """Raise the shares below the floor, at the others' expense."""
    scale = 1.0
    for _ in shares:
        free = [share for share in shares if share * scale > floor]
        if free:
            scale = (1 - floor * (len(shares) - len(free))) / sum(free)
    return [max(share * scale, floor) for share in shares]
