"""How to read a trace, and which of its jobs to keep."""

import re
from typing import NamedTuple

from pydantic import Field, field_validator

from queuetune.base.value import Value
from queuetune.base.words import quoted
from queuetune.traces.cells.column_names import COMMON, key, units_of
from queuetune.traces.names import DateOrder, DecimalMark

WHOLE_NODES = " If jobs hold whole nodes, say how many GPUs each has with --gpus-per-node N."


class Mapped(NamedTuple):
    column: str
    """Empty if the field is to be left unread."""
    unit: str | None


class ReadOptions(Value):
    """Most traces need none of these."""

    columns: tuple[str, ...] = ()
    """The column names of a file that has no header. One text may list several."""
    map: tuple[str, ...] = ()
    """Which column holds a field: `gpus=cards`, or with a unit `duration=runtime:min`."""
    date_order: DateOrder | None = None
    """Whether 01/02/2025 has the day or the month first, where the file does not show it."""
    decimal: DecimalMark | None = None
    """The decimal mark, where the file does not show whether 1,234 is about one or a thousand."""
    since: str | None = Field(default=None, max_length=100)
    """Keep jobs submitted at or after this date, or this second of the trace's clock."""
    until: str | None = Field(default=None, max_length=100)
    """Keep jobs submitted before this date, or this second of the trace's clock."""
    partitions: tuple[str, ...] = ()
    """Keep jobs of these partitions, queues or virtual clusters."""
    users: tuple[str, ...] = ()
    """Keep jobs of these users."""
    first_jobs: int | None = Field(default=None, ge=1)
    """Keep this many of the earliest jobs."""
    keep_running: bool = False
    """Score jobs that had not ended, on their run time so far. Otherwise they only hold GPUs."""
    encoding: str | None = Field(default=None, max_length=40)
    """Such as `cp1252`, for text that is not UTF-8 and has no byte-order mark."""
    gpus_per_node: float | None = Field(default=None, gt=0, le=1024)
    """For a history that records nodes but no GPUs: each node counts as this many."""
    gpu_resources: tuple[str, ...] = ()
    """Further resources that count as GPUs, such as `google.com/tpu` or Slurm's TRES id `1002`."""
    gpu_types: tuple[str, ...] = ()
    """Keep jobs on these types of GPU."""
    accounts: tuple[str, ...] = ()
    """Keep jobs of these accounts or teams' queues."""
    source_clusters: tuple[str, ...] = ()
    """Keep jobs of these clusters. A history of several needs this."""

    @field_validator("gpu_resources")
    @classmethod
    def _split_resources(cls, lists: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for text in lists for name in re.findall(r"[^\s,'\"]+", text))

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            b"ab".decode(name or "utf-8", errors="replace")
        except (LookupError, ValueError):
            raise ValueError("is not a known one, such as cp1252, gbk or utf-16-le") from None
        return name

    @field_validator("columns")
    @classmethod
    def _split_columns(cls, lists: tuple[str, ...]) -> tuple[str, ...]:
        # The list given to `sacct -o` may be pasted as it is, widths such as %30 included.
        names = (name for text in lists if text for name in re.split(r"[,|;\t]", text))
        return tuple(name.partition("%")[0].strip() for name in names)

    @field_validator("map")
    @classmethod
    def _split_map(cls, lists: tuple[str, ...]) -> tuple[str, ...]:
        # What a message suggests may be pasted as it is, flag and quotes included.
        pasted = (part.strip() for text in lists for part in re.split(r"(?:^|\s)--map[ =]", text))
        bare = (re.sub(r"""^(['"])(.*)\1$""", r"\2", part) for part in pasted if part)
        entries = tuple(entry for text in bare for entry in re.split(r",(?= ?\w+=)", text))
        for entry in entries:
            _parse_entry(entry)
        return entries

    def mapped(self) -> dict[str, Mapped]:
        return dict(map(_parse_entry, self.map))


def _parse_entry(entry: str) -> tuple[str, Mapped]:
    name, equals, column = entry.partition("=")
    field = next((field for field, keys in COMMON.items() if key(name) in keys.split()), None)
    if not equals or field is None:
        raise ValueError(
            f"{quoted(entry)} is not FIELD=COLUMN with one of the fields {', '.join(COMMON)}"
        )
    stem, colon, unit = column.rpartition(":")
    if colon and unit.lower() in (*units_of(field), "serial"):
        return field, Mapped(stem.strip(), unit.lower())
    return field, Mapped(column.strip(), None)
