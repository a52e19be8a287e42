"""`queuetune report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from queuetune.cli.options.common import AsJson, DatabaseUrl
from queuetune.cli.render.output import print_json, say
from queuetune.cli.render.progress import working


def report(
    study: Annotated[int, Argument(help="The study's id.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="[default: study-ID.html]", show_default=False)
    ] = None,
    point: Annotated[
        list[int] | None,
        Option(metavar="ID", help="Also show this point in full, with its exports. Repeatable."),
    ] = None,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Write a study as one HTML file that opens offline."""
    from queuetune.storage.database import Database
    from queuetune.usecases.fronts.report import write_report

    with working("Simulating the report's points"):
        path = write_report(Database(db), study, out or Path(f"study-{study}.html"), point or ())
    if as_json:
        print_json({"study": study, "report": str(path)})
    else:
        say(f"Wrote {path}. Open it in a browser; it needs no server.")
