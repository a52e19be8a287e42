"""`demo`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from queuetune.cli.options.common import AsJson, DatabaseUrl
from queuetune.cli.render.output import notify, print_json, say
from queuetune.cli.render.progress import watching


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Write the files here.")] = Path(
        "queuetune-demo"
    ),
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Search, query and export a built-in workload."""
    from queuetune.cli.commands.query import print_answer
    from queuetune.cli.render.front_tables import print_commands, print_front
    from queuetune.storage.database import Database
    from queuetune.usecases.demo import GPUS, JOBS, QUERY, run_demo
    from queuetune.usecases.searching.studies import get_study

    database = Database(db)
    notify(f"Tuning {GPUS} GPUs for {JOBS:,} synthetic training jobs.")
    with watching() as observer:
        result = run_demo(database, out, observer)
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    study = get_study(database, result.study)
    print_front(study, result.front)
    say(f'\n$ queuetune query {study.id} "{QUERY}"')
    print_answer(result.answer, study.options.objectives_under(study.settings), others=False)
    say(f"Wrote {result.report}: open it in a browser.")
    say(f"Wrote {result.export}/: that point as Volcano queues, with the steps to apply them.")
    say(f"Wrote {result.trace} and {result.speedups}: the jobs and their speed-up curves.")
    where = f" --db {shlex.quote(db)}" if db and db != os.environ.get("QUEUETUNE_DB") else ""
    print_commands(
        "Try next:",
        {
            f'query {study.id} "queues <= 2 minimize p99_jct"{where}': "ask something else",
            f"serve{where}": "explore the study in the dashboard",
            f"optimize {shlex.quote(str(result.trace))} --gpus {GPUS}": "the same jobs, but rigid",
            "inspect YOUR-JOB-HISTORY": "start on your own cluster",
        },
    )
