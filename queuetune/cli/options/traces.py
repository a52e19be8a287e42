"""The argument and the options of every command that reads a trace."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, BinaryIO

from typer import Argument

import queuetune
from queuetune.base.errors import InputError
from queuetune.base.words import all_of
from queuetune.cli.options.common import History
from queuetune.cli.options.groups import given, parse_as
from queuetune.cli.options.headings import choosing, parsing
from queuetune.cli.render.output import notify
from queuetune.traces.names import DateOrder, DecimalMark

TRACE_HELP = "A job history in any known format, or - for standard input."
TraceArgument = Annotated[str, Argument(metavar="TRACE", help=TRACE_HELP)]


@dataclass(frozen=True)
class TraceOptions:
    """The fields of ReadOptions, and the curves."""

    first_jobs: int | None = choosing("Keep this many of the earliest jobs.")
    since: str | None = choosing("Keep jobs submitted from this date or second.", "TIME")
    until: str | None = choosing("Keep jobs submitted before this date or second.", "TIME")
    partition: list[str] | None = choosing("Keep this partition's jobs. Repeatable.", "NAME")
    user: list[str] | None = choosing("Keep this user's jobs. Repeatable.", "NAME")
    account: list[str] | None = choosing("Keep this account's jobs. Repeatable.", "NAME")
    gpu_type: list[str] | None = choosing("Keep jobs on this type of GPU. Repeatable.", "NAME")
    source_cluster: list[str] | None = choosing("Keep this cluster's jobs. Repeatable.", "NAME")
    keep_running: bool = choosing("Score unfinished jobs too, as if they ended now.")
    speedups: str | None = parsing("Speed-up curves: model, gpus, speedup.", "FILE")
    columns: str | None = parsing("The column names of a file with no header.", "LIST")
    map: list[str] | None = parsing(
        "Which column holds a field, such as duration=runtime:min. Repeatable.", "FIELD=COLUMN"
    )
    date_order: DateOrder | None = parsing("Whether 01/02/2025 has the day or the month first.")
    decimal: DecimalMark | None = parsing("The decimal mark in 1,234 or 1.234.")
    encoding: str | None = parsing("Such as cp1252, if the text is not UTF-8.", "NAME")
    gpus_per_node: float | None = parsing(
        "For a history with nodes but no GPUs: each node has this many.", "N"
    )
    gpu_resource: str | None = parsing(
        "Count these as GPUs too, such as google.com/tpu or 1002.", "LIST"
    )

    def read(self, path: str | BinaryIO, *, quiet: bool = False) -> "queuetune.Trace":
        """Read the trace, and print its notices to standard error unless `quiet`."""
        options = given(self)
        curves = options.pop("speedups", None)
        options |= {name: [options[name]] for name in {"columns", "gpu_resource"} & options.keys()}
        reading = parse_as(queuetune.ReadOptions, options)
        speedups = queuetune.read_speedups(curves) if curves else None
        trace = queuetune.read_trace(path, reading, speedups)
        if not quiet:
            notify(*trace.notices)
        return trace

    def in_use(self, beside: object = None) -> list[str]:
        """The options that are given, but for those that the group `beside` has too."""
        names = (name for name, value in given(self).items() if value is not False)
        return [f"--{name.replace('_', '-')}" for name in names if not hasattr(beside, name)]

    def if_given(self, path: str | None, option: str, beside: object = None) -> History | None:
        """For a history that a command can do without, and that `option` names."""
        if not path and (idle := self.in_use(beside)):
            raise InputError(
                f"No history is given to read with {all_of(idle)}. Add {option} FILE, or leave "
                "that out."
            )
        return self.when_needed(path) if path else None

    def when_needed(self, path: str) -> History:
        return cache(lambda: self.read(path))
