"""The argument and the options of every command that reads a trace."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from queuetune.cli.render.output import notify
from queuetune.traces.names import DateOrder, DecimalMark

if TYPE_CHECKING:
    from queuetune.traces import Trace

TRACE_HELP = "A job history in any known format, or - for standard input."
TraceArgument = Annotated[str, Argument(metavar="TRACE", help=TRACE_HELP)]


@dataclass(frozen=True)
class TraceOptions:
    """The fields of ReadOptions, and the curves."""

    speedups: Annotated[
        str | None, Option(metavar="FILE", help="Speed-up curves: model, gpus, speedup.")
    ] = None
    first_jobs: Annotated[int | None, Option(help="Keep this many of the earliest jobs.")] = None
    since: Annotated[
        str | None, Option(metavar="TIME", help="Keep jobs submitted from this date or second.")
    ] = None
    until: Annotated[
        str | None, Option(metavar="TIME", help="Keep jobs submitted before this date or second.")
    ] = None
    partition: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep this partition's jobs. Repeatable.")
    ] = None
    user: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep this user's jobs. Repeatable.")
    ] = None
    account: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep this account's jobs. Repeatable.")
    ] = None
    gpu_type: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep jobs on this type of GPU. Repeatable.")
    ] = None
    source_cluster: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep this cluster's jobs. Repeatable.")
    ] = None
    keep_running: Annotated[
        bool, Option("--keep-running", help="Score unfinished jobs too, as if they ended now.")
    ] = False
    columns: Annotated[
        str | None, Option(metavar="LIST", help="The column names of a file with no header.")
    ] = None
    map: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=COLUMN",
            help="Which column holds a field, such as duration=runtime:min. Repeatable.",
        ),
    ] = None
    date_order: Annotated[
        DateOrder | None, Option(help="Whether 01/02/2025 has the day or the month first.")
    ] = None
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark in 1,234 or 1.234.")] = (
        None
    )
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Such as cp1252, if the text is not UTF-8.")
    ] = None
    gpus_per_node: Annotated[
        float | None,
        Option(metavar="N", help="For a history with nodes but no GPUs: each node has this many."),
    ] = None
    # `export` has this option for its own sake too, so it does not show that a trace is meant.
    gpu_resource: Annotated[
        str | None,
        Option(metavar="LIST", help="Count these as GPUs too, such as google.com/tpu or 1002."),
    ] = field(default=None, compare=False)

    def read(self, path: str, *, quiet: bool = False) -> "Trace":
        """Read the trace, and print its notices to standard error unless `quiet`."""
        from queuetune.traces import ReadOptions, read_speedups, read_trace

        options = ReadOptions.parse(
            {
                "columns": [self.columns] if self.columns else [],
                "map": self.map or [],
                "date_order": self.date_order,
                "decimal": self.decimal,
                "encoding": self.encoding,
                "since": self.since,
                "until": self.until,
                "partitions": self.partition or [],
                "accounts": self.account or [],
                "gpu_types": self.gpu_type or [],
                "source_clusters": self.source_cluster or [],
                "gpus_per_node": self.gpus_per_node,
                "gpu_resources": [self.gpu_resource or ""],
                "users": self.user or [],
                "first_jobs": self.first_jobs,
                "keep_running": self.keep_running,
            }
        )
        speedups = read_speedups(self.speedups) if self.speedups else None
        trace = read_trace(path, options, speedups)
        if not quiet:
            for notice in trace.notices:
                notify(notice)
        return trace
