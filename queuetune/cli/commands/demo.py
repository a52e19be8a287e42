"""`demo`."""

import os
import shlex
from pathlib import Path

import queuetune
from queuetune.cli.options.common import DATABASE, AsJson
from queuetune.cli.options.headings import option
from queuetune.cli.render.output import notify, print_commands, print_json, say
from queuetune.cli.render.progress import watching_steps
from queuetune.cli.render.review_text import print_review


def demo(
    out: Path = option("Write the files here.", "DIR", default=Path("queuetune-demo")),
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Try queuetune on a made-up site."""
    from queuetune.cli.render.front_tables import print_answer, print_front
    from queuetune.usecases.demo import JOBS, QUERY, SITE, run_demo

    database = queuetune.Database(db)
    notify(f"Reviewing a made-up Slurm site of {SITE.total_gpus} GPUs, with {JOBS:,} jobs.")
    notify("Its waits are simulated too, so the model matches them better than it will yours.")
    with watching_steps() as (observer, on_step):
        result = run_demo(database, out, observer, on_step)
    if as_json:
        print_json(result)
        return
    study = queuetune.get_study(database, result.study)
    print_front(study, result.front)
    say(f'\n$ queuetune query {study.id} "{QUERY}"')
    # The front's warnings stand just above.
    new = [each for each in result.answer.notices if each not in result.front.warnings]
    answer = result.answer.model_copy(update={"notices": new})
    print_answer(answer, result.front.objectives, study.settings.site, others=False)
    print_review(result.review)
    say(f"\nWrote {result.page}: that review, with its evidence. Open it in a browser.")
    if result.export:
        say(f"Wrote {result.export}/: the change, with the steps to check, apply and undo it.")
    say(f"Wrote {result.report}: the front, to explore in a browser.")
    say(f"Wrote {result.trace} and {result.site}: the history and its site.")
    files = f"{shlex.quote(str(result.trace))} --site {shlex.quote(str(result.site))}"
    where = f" --db {shlex.quote(db)}" if db and db != os.environ.get("QUEUETUNE_DB") else ""
    print_commands(
        "Try next:",
        {
            f'query {study.id} "queues <= 2 minimize p99_jct"{where}': "ask something else",
            f"serve{where}": "explore the study in the dashboard",
            f"explain {files}": "why its jobs wait",
            "review YOUR-JOB-HISTORY": "start on your own cluster",
        },
    )
