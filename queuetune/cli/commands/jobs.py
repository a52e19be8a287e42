"""`eta`, `quote`, `submit`, `jobs`, `cancel` and `logs`."""

import sys
from typing import Annotated, Literal

from typer import Argument

from queuetune.base.errors import InputError
from queuetune.cli.options.clusters import (
    ClusterArgument,
    ClusterOption,
    DemandOptions,
    JobArgument,
    Where,
    seconds_of,
)
from queuetune.cli.options.common import AsJson, Limit, Offset
from queuetune.cli.options.headings import expert, option
from queuetune.cli.render.output import notify, present, print_json, printable, say

_State = Literal[
    "unfinished", "ended", "blocked", "waiting", "running", "finished", "failed", "cancelled"
]


def eta(
    cluster: ClusterOption,
    where: Where,
    job: Annotated[
        str | None, Argument(metavar="[JOB]", help="The scheduler's own id of a job or an array.")
    ] = None,
    user: str | None = option("This user's unfinished jobs. [default: all]", "NAME"),
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Say when jobs will start and finish, and why they wait."""
    from queuetune.cli.render.cluster_tables import print_eta

    answer = where.open(compiling=False).eta(cluster, job, user, limit)
    if answer.freshness and answer.freshness.notice:
        notify(answer.freshness.notice)
    if as_json:
        print_json(answer)
    elif answer.jobs:
        print_eta(answer)
    else:
        # On a private cluster, others may have some.
        whose = f" of user {user}" if user else ""
        say(f"Cluster {cluster} shows no unfinished GPU jobs{whose}.")


def quote(
    cluster: ClusterArgument,
    demand: DemandOptions,
    where: Where,
    widths: str | None = option("Also quote the same work at these, such as 2,8.", "LIST"),
    time_limits: str | None = option("Also quote it under these limits, such as 2h,30m.", "LIST"),
    as_json: AsJson = False,
) -> None:
    """Say when a job would finish, without submitting it."""
    from queuetune.cli.render.cluster_tables import print_quote
    from queuetune.scheduler.job import QuoteRequest

    limits = (
        [seconds_of("--time-limits", one) for one in time_limits.split(",")] if time_limits else ()
    )
    others = {"widths": widths.split(",") if widths else (), "time_limits": limits}
    service = where.open()
    answer = service.quote(cluster, QuoteRequest.parse(demand.fields() | others))
    notify(*answer.notices)
    present(answer, as_json, lambda one: print_quote(one, service.accuracy(cluster).p90_width))


def submit(
    cluster: ClusterArgument,
    demand: DemandOptions,
    where: Where,
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- PROGRAM ARGUMENTS...]", help="What a Ray cluster is to run."),
    ] = None,
    key: str | None = expert("Submitting a key again makes no second job."),
    parent: int | None = expert("Cancelling that job cancels this one too.", "JOB"),
    resource: list[str] | None = expert(
        "Ray: also reserve this, such as CPU=4. Repeatable.", "NAME=AMOUNT"
    ),
    as_json: AsJson = False,
) -> None:
    """Submit a live job, and say when it will finish."""
    from queuetune.cli.render.cluster_tables import print_job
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
    present(job, as_json, print_job)


def jobs(
    cluster: ClusterArgument,
    where: Where,
    job: Annotated[int | None, Argument(metavar="[JOB]", help="Show only this job.")] = None,
    state: _State | None = option("List only these."),
    limit: Limit = 50,
    offset: Offset = 0,
    as_json: AsJson = False,
) -> None:
    """List a live cluster's jobs and their finish times."""
    from queuetune.cli.render.cluster_tables import print_job, print_jobs

    if job is not None:
        present(where.open().job(cluster, job), as_json, print_job)
        return
    page = where.open().jobs(cluster, state, limit, offset)
    if as_json:
        print_json(page)
    elif page.total == 0:
        say(f"Cluster {cluster} shows no {f'{state} ' if state else ''}jobs.")
    else:
        print_jobs(page.items)
        if (shown := offset + len(page.items)) < page.total:
            say(f"\n{page.total - shown:,} more. See them with --offset {shown}.")


def cancel(
    cluster: ClusterArgument, job: JobArgument, where: Where, as_json: AsJson = False
) -> None:
    """Cancel a live job and its children; their dependants fail."""
    from queuetune.cli.render.cluster_tables import print_job

    present(where.open().cancel(cluster, job), as_json, print_job)


def logs(cluster: ClusterArgument, job: JobArgument, where: Where, as_json: AsJson = False) -> None:
    """Show the output of a job on Ray."""
    found = where.open().logs(cluster, job)
    if as_json:
        print_json(found)
        return
    if not found.attempts:
        notify(f"Job {job} has no output.")
    for log in found.attempts:
        dropped = f", after {log.dropped_bytes:,} bytes not kept" if log.dropped_bytes else ""
        notify(f"Attempt {log.attempt}{dropped}:")
        # Progress bars return the carriage, which `printable` would show as an unknown character.
        sys.stdout.write(printable(log.text.replace("\r\n", "\n").replace("\r", "\n")))
        sys.stdout.flush()
