"""`site fit`, `site read` and `site show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import queuetune
from queuetune.cli.options.common import FITTING, AsJson
from queuetune.cli.options.headings import option
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import notify, present, say
from queuetune.cli.render.progress import simulating
from queuetune.simulator.model.names import Target

if TYPE_CHECKING:
    from queuetune.usecases.sites import SiteReport

_OUT = option("Write the site file here. [default: only show]", "FILE")


def fit(
    trace: TraceArgument,
    *,
    gpus: int | None = option("The size of the cluster. [default: found from the record]"),
    until: str | None = option(
        "Fit to jobs submitted before this. [default: the first half]", "TIME"
    ),
    out: Path | None = _OUT,
    reading: TraceOptions,
    as_json: AsJson = False,
) -> None:
    """Fit a site to a history with recorded starts.

    The jobs after --until are kept out of the fit, and show how far to trust it.
    """
    jobs = reading.read(trace)
    with simulating(FITTING):
        report = queuetune.fit_site(jobs, gpus, until=until)
    _finish(report, out, as_json)


def read(
    scheduler: Annotated[Target, Argument(metavar="slurm|kueue|volcano")],
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH...", help="Dumps, their folders, or - for standard input."),
    ] = None,
    out: Path | None = _OUT,
    gpu_resource: list[str] | None = option(
        "Kueue and Volcano: also count this as GPUs. Repeatable.", "NAME"
    ),
    as_json: AsJson = False,
) -> None:
    """Read a site from a scheduler's dumps.

    With no PATH, say how to make them.
    """
    if not (paths or out or as_json):
        from queuetune.usecases.sites import dump_command

        notify("Run this where you can reach the scheduler, and give its file as PATH:")
        say(dump_command(scheduler))
        return
    report = queuetune.read_scheduler(scheduler, paths or [], gpu_resources=gpu_resource or ())
    _finish(report, out, as_json)


def show(
    file: Annotated[str, Argument(metavar="FILE", help="A site file.")],
    *,
    trace: str | None = option("Also say how well it reproduces this history.", "FILE"),
    reading: TraceOptions,
    as_json: AsJson = False,
) -> None:
    """Check a site file, and say what it means."""
    history = reading.if_given(trace, "--trace")
    site, jobs = queuetune.read_site(file), history() if history else None
    with simulating():
        report = queuetune.check_site(site, jobs)
    present(report, as_json, _show)


def _finish(report: "SiteReport", out: Path | None, as_json: bool) -> None:
    if out:
        queuetune.write_site(report, out)
    present(report, as_json, _show)
    notify(f"Wrote {out}. Use it with --site {out}" if out else "Add --out FILE to keep the site.")


def _show(report: "SiteReport") -> None:
    for sentence in report.description:
        say(sentence)
    if report.not_modelled:
        say("\nNot modelled:\n" + "\n".join(f"- {sentence}" for sentence in report.not_modelled))
    if report.trust:
        say(f"\n{report.trust.summary}")
