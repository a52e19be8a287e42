"""`quote`, `submit`, `jobs`, `cancel` and `logs`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from queuetune.base.errors import InputError
from queuetune.cli.options.clusters import (
    ClusterArgument,
    DemandOptions,
    JobArgument,
    Where,
    seconds_of,
)
from queuetune.cli.options.common import AsJson
from queuetune.cli.render.output import notify, print_json, printable, say

if TYPE_CHECKING:
    from queuetune.scheduler.views import JobView

_State = Literal[
    "unfinished", "ended", "blocked", "waiting", "running", "finished", "failed", "cancelled"
]


def quote(
    cluster: ClusterArgument,
    demand: DemandOptions,
    where: Where,
    widths: Annotated[
        str | None, Option(metavar="LIST", help="Also quote the same work at these, such as 2,8.")
    ] = None,
    time_limits: Annotated[
        str | None, Option(metavar="LIST", help="Also quote it under these limits, such as 2h,30m.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say when a job would finish, without submitting it."""
    from queuetune.cli.render.cluster_tables import print_quote
    from queuetune.scheduler.job import QuoteRequest

    limits = (
        [seconds_of("--time-limits", one) for one in time_limits.split(",")] if time_limits else ()
    )
    others = {"widths": widths.split(",") if widths else (), "time_limits": limits}
    answer = where.open().quote(cluster, QuoteRequest.parse(demand.fields() | others))
    for notice in answer.notices:
        notify(notice)
    if as_json:
        print_json(answer.model_dump(mode="json"))
    else:
        print_quote(answer)


def submit(
    cluster: ClusterArgument,
    demand: DemandOptions,
    where: Where,
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- PROGRAM ARGUMENTS...]", help="What a Ray cluster is to run."),
    ] = None,
    key: Annotated[str | None, Option(help="Submitting a key again makes no second job.")] = None,
    parent: Annotated[
        int | None, Option(metavar="JOB", help="Cancelling that job cancels this one too.")
    ] = None,
    resource: Annotated[
        list[str] | None,
        Option(metavar="NAME=AMOUNT", help="Ray: also reserve this, such as CPU=4. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Submit a live job, and say when it will finish."""
    from queuetune.scheduler.job import JobRequest
    from queuetune.scheduler.views import unknown_model

    if any("=" not in pair for pair in resource or ()):
        raise InputError("Give each --resource as NAME=AMOUNT, such as CPU=4.")
    resources = dict(pair.rsplit("=", 1) for pair in resource or ())
    execution = {"key": key, "parent": parent, "command": command or (), "resources": resources}
    request = JobRequest.parse(demand.fields() | execution)
    service = where.open()
    job, new = service.submit(cluster, request)
    if request.model and (notice := unknown_model(request.model, service.get(cluster).models)):
        notify(notice)
    if not new:
        notify(f"Job {job.id} has this key already, so nothing new was submitted.")
    _print_job(job, as_json)


def jobs(
    cluster: ClusterArgument,
    where: Where,
    job: Annotated[int | None, Argument(metavar="[JOB]", help="Show only this job.")] = None,
    state: Annotated[_State | None, Option(help="List only these.")] = None,
    limit: Annotated[int, Option(help="The most to list.")] = 50,
    offset: Annotated[int, Option(help="How many of the newest to skip.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List a live cluster's jobs and their finish times."""
    from queuetune.cli.render.cluster_tables import print_jobs

    if job is not None:
        _print_job(where.open().job(cluster, job), as_json)
        return
    page = where.open().jobs(cluster, state, limit, offset)
    if as_json:
        print_json(page.model_dump(mode="json"))
    elif page.total == 0:
        say(f"Cluster {cluster} has no {f'{state} ' if state else ''}jobs.")
    else:
        print_jobs(page.items)
        if (shown := offset + len(page.items)) < page.total:
            say(f"\n{page.total - shown:,} more. See them with --offset {shown}.")


def cancel(
    cluster: ClusterArgument, job: JobArgument, where: Where, as_json: AsJson = False
) -> None:
    """Cancel a live job and its children. Jobs that depend on them fail."""
    _print_job(where.open().cancel(cluster, job), as_json)


def logs(cluster: ClusterArgument, job: JobArgument, where: Where, as_json: AsJson = False) -> None:
    """Show the output of a job on Ray."""
    found = where.open().logs(cluster, job)
    if as_json:
        print_json(found.model_dump(mode="json"))
        return
    if not found.attempts:
        notify(f"Job {job} has no output.")
    for log in found.attempts:
        dropped = f", after {log.dropped_bytes:,} bytes not kept" if log.dropped_bytes else ""
        notify(f"Attempt {log.attempt}{dropped}:")
        # Progress bars return the carriage, which `printable` would show as an unknown character.
        sys.stdout.write(printable(log.text.replace("\r\n", "\n").replace("\r", "\n")))
        sys.stdout.flush()


def _print_job(job: "JobView", as_json: bool) -> None:
    from queuetune.cli.render.cluster_tables import print_job

    if as_json:
        print_json(job.model_dump(mode="json"))
    else:
        print_job(job)
