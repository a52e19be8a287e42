"""`queuetune inspect`: what was read from a trace."""

from typing import TYPE_CHECKING

from queuetune.base.words import counted
from queuetune.cli.options.common import AsJson
from queuetune.cli.options.headings import option
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import print_json, print_table, say

if TYPE_CHECKING:
    from queuetune.traces import TraceSummary


def inspect(
    trace: TraceArgument,
    reading: TraceOptions,
    gpus: int | None = option("Give the offered load on this many GPUs.", min=1, max=10**6),
    as_json: AsJson = False,
) -> None:
    """Say what was read from a history, and what was skipped."""
    summary = reading.read(trace, quiet=True).summary(gpus)
    if as_json:
        print_json(summary)
        return
    for label, text in _facts(summary).items():
        say(f"{label:<15}{text}")
    for title, bands in (("Width", summary.widths), ("Size", summary.sizes)):
        say()
        rows = (
            (
                band.label,
                f"{band.jobs:,}",
                f"{band.jobs / summary.jobs:.1%}",
                f"{band.gpu_seconds / summary.gpu_seconds:.1%}",
            )
            for band in bands
        )
        print_table((title, "Jobs", "Of jobs", "Of GPU time"), rows)
    if summary.skipped:
        say()
        skipped = ((why, summary.skipped_at[why], f"{n:,}") for why, n in summary.skipped.items())
        print_table(("Skipped", "At", "Rows"), skipped, text_columns=2)
    notes = [f"Assumed: {text}" for text in summary.assumptions]
    notes += [f"Warning: {text}" for text in summary.warnings]
    if notes:
        say("\n" + "\n".join(notes))


def _facts(summary: "TraceSummary") -> dict[str, str]:
    from queuetune.simulator.wording import format_duration, format_size

    users = f" from {counted(summary.users, 'user')}" if summary.users else ""
    facts = {
        "Format": summary.format,
        "Jobs": f"{summary.jobs:,}{users}",
        "Submitted": f"{summary.first_submit} to {summary.last_submit} "
        f"({format_duration(summary.span_seconds)})",
        "GPU time": format_size(summary.gpu_seconds),
    }
    if summary.running_jobs:
        facts["Still running"] = (
            f"{summary.running_jobs:,} more, with {format_size(summary.running_gpu_seconds)} so far"
        )
    if summary.jobs_without_gpus:
        facts["Without GPUs"] = (
            f"{summary.jobs_without_gpus:,} more, which are not scored, but hold CPUs and memory "
            "on a site"
        )
    if summary.preempted_jobs:
        facts["Preempted"] = counted(summary.preempted_jobs, "job")
    if summary.lost_gpu_seconds:
        facts["Preempted"] += f"; requeuing lost another {format_size(summary.lost_gpu_seconds)}"
    groups = {
        "Clusters": summary.clusters,
        "Partitions": summary.partitions,
        "GPU types": summary.gpu_types,
        "Accounts": summary.accounts,
    }
    for label, counts in groups.items():
        if counts:
            names = [f"{name} ({jobs:,})" for name, jobs in counts.items()]
            facts[label] = ", ".join(names[:8]) + " …" * (len(names) > 8)
    if summary.arrays:
        facts["Job arrays"] = f"{summary.arrays:,}"
    if summary.jobs_with_dependencies:
        facts["Dependencies"] = f"on {summary.jobs_with_dependencies:,} of the jobs"
    if waits := summary.waits:
        facts["Recorded wait"] = ", ".join(
            f"{x} {format_duration(getattr(waits, x))}"
            for x in ("mean", "median", "p90", "longest")
        )
    if summary.median_limit_used is not None:
        facts["Time limits"] = (
            f"on {summary.jobs_with_limits / summary.jobs:.0%} of jobs; the median job uses "
            f"{summary.median_limit_used:.0%} of its limit"
        )
    facts["Widest job"] = counted(summary.widest_job, "GPU")
    if summary.peak_gpus is not None:
        facts["Peak in use"] = counted(summary.peak_gpus, "GPU")
    if summary.offered_load is not None:
        facts["Offered load"] = f"{summary.offered_load:.0%} of {counted(summary.gpus, 'GPU')}"
    basis = "the trace records no starts" if summary.peak_gpus is None else "from the peak"
    basis = "as the file states" if summary.stated_gpus else basis
    facts["Cluster size"] = f"if you do not know it, try --gpus {summary.suggested_gpus} ({basis})"
    return facts
