"""The fixed vocabulary of traces. It imports nothing heavy, for the command line's sake."""

from typing import Literal

Preset = Literal["training", "sweeps", "small", "gang", "geometric", "rare"]
DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal["point", "comma"]
