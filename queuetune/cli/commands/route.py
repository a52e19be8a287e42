"""`route`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from queuetune.cli.commands.export import read_text
from queuetune.cli.options.common import AsJson
from queuetune.cli.render.output import notify, print_json


def route(
    manifest: Annotated[
        str, Argument(metavar="MANIFEST", help="A file of Kubernetes jobs, or - for input.")
    ],
    router: Annotated[
        Path, Option(metavar="FILE", help="An export's router.json, or the folder with it.")
    ],
    as_json: AsJson = False,
) -> None:
    """Put the right queue on a Kubernetes job manifest."""
    from queuetune.simulator.wording import format_size
    from queuetune.usecases import route as routing

    routed = routing.route(read_text(manifest), routing.read_router(router))
    if as_json:
        print_json(routed)
        return
    for job in routed.jobs:
        if job.queue is None:
            notify(f"{job.name} is left as it is: {job.reason}.")
        else:
            size = "" if job.size is None else f" ({format_size(job.size)})"
            notify(" ".join([f"{job.name}{size} goes to {job.queue}.", *job.warnings]))
    for other in routed.others:
        notify(f"{other} is left as it is: it is no job that the router knows.")
    sys.stdout.write(routed.manifest)
