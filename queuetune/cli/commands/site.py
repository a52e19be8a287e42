"""`site fit`, `site read` and `site show`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from queuetune.cli.options.common import FITTING, AsJson
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import notify, print_json, say
from queuetune.cli.render.progress import working
from queuetune.simulator.model.names import Target

if TYPE_CHECKING:
    from queuetune.usecases.sites import SiteReport

Out = Annotated[
    Path | None, Option(metavar="FILE", help="Write the site file here. [default: only show]")
]


def fit(
    trace: TraceArgument,
    *,
    gpus: Annotated[
        int | None, Option(help="The size of the cluster. [default: found from the record]")
    ] = None,
    out: Out = None,
    reading: TraceOptions,
    as_json: AsJson = False,
) -> None:
    """Fit a site to a history with recorded starts.

    It is fitted to the jobs before --until, by default the earlier half, and checked on the rest.
    """
    from queuetune.simulator.loading import announce_compiling
    from queuetune.usecases.sites import fit_site

    jobs = replace(reading, until=None).read(trace)
    announce_compiling(notify)
    with working(FITTING):
        report = fit_site(jobs, gpus, until=reading.until)
    _finish(report, out, as_json)


def read(
    scheduler: Annotated[Target, Argument(metavar="slurm|kueue|volcano")],
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH...", help="Files or folders of dumps, or - for standard input."),
    ] = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Read a site from a scheduler's dumps. With no PATH, say how to make them."""
    from queuetune.usecases.sites import read_scheduler

    _finish(read_scheduler(scheduler, paths or []), out, as_json)


def show(
    file: Annotated[str, Argument(metavar="FILE", help="A site file.")],
    *,
    trace: Annotated[
        str | None, Option(metavar="FILE", help="Also say how well it reproduces this history.")
    ] = None,
    reading: TraceOptions,
    as_json: AsJson = False,
) -> None:
    """Check a site file, and say what it means."""
    from queuetune.simulator.loading import announce_compiling
    from queuetune.traces import read_site
    from queuetune.usecases.sites import check_site

    site, jobs = read_site(file), reading.read(trace) if trace else None
    if jobs:
        announce_compiling(notify)
    with working("Simulating"):
        report = check_site(site, jobs)
    _show(report, as_json)


def _finish(report: "SiteReport", out: Path | None, as_json: bool) -> None:
    from queuetune.usecases.sites import write_site

    if out:
        write_site(report, out)
    _show(report, as_json)
    notify(f"Wrote {out}. Use it with --site {out}" if out else "Add --out FILE to keep the site.")


def _show(report: "SiteReport", as_json: bool) -> None:
    if as_json:
        print_json(report.model_dump(mode="json"))
        return
    for sentence in report.description:
        say(sentence)
    if report.not_modelled:
        say("\nNot modelled:\n" + "\n".join(f"- {sentence}" for sentence in report.not_modelled))
    if report.trust:
        say(f"\n{report.trust.summary}")
