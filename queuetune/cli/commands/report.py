"""`queuetune report`."""

from pathlib import Path

import queuetune
from queuetune.cli.options.common import DATABASE, AsJson
from queuetune.cli.options.headings import option
from queuetune.cli.options.search import StudyArgument
from queuetune.cli.render.output import print_json, say
from queuetune.cli.render.progress import working


def report(
    study: StudyArgument,
    out: Path | None = option("[default: study-ID.html]", "FILE"),
    point: list[int] | None = option(
        "Also show this point in full, with its exports. Repeatable.", "ID"
    ),
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Write a study as one HTML file that opens offline."""
    database, out = queuetune.Database(db), out or Path(f"study-{study}.html")
    with working("Simulating the report's points"):
        path = queuetune.write_report(database, study, out, point or ())
    if as_json:
        print_json({"study": study, "report": str(path)})
    else:
        say(f"Wrote {path}. Open it in a browser; it needs no server.")
