"""`demo`."""

import os
import shlex
from pathlib import Path

import queuetune
from queuetune.cli.options.common import DATABASE, AsJson
from queuetune.cli.options.headings import option
from queuetune.cli.render.output import notify, print_commands, print_json, say
from queuetune.cli.render.progress import watching


def demo(
    out: Path = option("Write the files here.", "DIR", default=Path("queuetune-demo")),
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Search, query and export a built-in workload."""
    from queuetune.cli.render.front_tables import print_answer, print_front
    from queuetune.usecases.demo import GPUS, JOBS, QUERY, run_demo

    database = queuetune.Database(db)
    notify(f"Tuning {GPUS} GPUs for {JOBS:,} synthetic training jobs.")
    with watching() as observer:
        result = run_demo(database, out, observer)
    if as_json:
        print_json(result)
        return
    study = queuetune.get_study(database, result.study)
    print_front(study, result.front)
    say(f'\n$ queuetune query {study.id} "{QUERY}"')
    print_answer(result.answer, result.front.objectives, others=False)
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
