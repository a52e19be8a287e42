"""`advise` and `follow-up`."""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

import queuetune
from queuetune.cli.options.clusters import seconds_of
from queuetune.cli.options.common import DATABASE, AsJson
from queuetune.cli.options.headings import option
from queuetune.cli.options.search import (
    PARAMETERS,
    PreferenceArgument,
    StudyArgument,
    parameter_values,
)
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import (
    notify,
    paragraph,
    present,
    print_commands,
    print_json,
    print_table,
    print_trust,
    say,
)
from queuetune.cli.render.progress import working

_CURRENT = option("With no site, what the cluster runs. [default: easy, or fifo]", "POLICY")


def advise(
    study: StudyArgument,
    preference: PreferenceArgument = "",
    param: list[str] | None = PARAMETERS,
    current: str | None = _CURRENT,
    short: str = option("A job is short if its time limit is at most this.", "TIME", default="2h"),
    installed: int | None = option("A point that you have applied, as part of today.", "POINT"),
    out: Path | None = option("Also write the one-page brief.", "FILE.html"),
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Say what to change, or to keep today's policy."""
    values, limit = parameter_values(param), seconds_of("--short", short)
    database = queuetune.Database(db)
    with working("Comparing with today"):
        advice = queuetune.advise(
            database, study, preference, values, current=current, short=limit, installed=installed
        )
        if out:
            queuetune.write_brief(database, advice, out)
    present(advice, as_json, partial(_print_advice, database))
    if out:
        notify(f"Wrote {out}. It prints on one page.")
    if advice.point and not (as_json or advice.ideal):
        from queuetune.usecases.fronts.brief import about_trial

        export = f"export {advice.point.id} --to {queuetune.get_study(database, study).scheduler}"
        steps = {
            f"{export} --trial --out trial": about_trial(advice.point.config),
            f"{export} --out queues": "writes the files that apply it",
        }
        print_commands("Next:", steps)
    elif advice.point and not as_json:
        say("\nFor queues that your scheduler can run, search again with --site or --target.")
    elif advice.would_work and not as_json:
        again = f"advise {advice.study} {shlex.quote(advice.would_work)}"
        print_commands("Next:", {again: "bounds that the nearest change meets"})


def _print_advice(database: "queuetune.Database", advice: "queuetune.Advice") -> None:
    from queuetune.optimizer.advice import summary
    from queuetune.optimizer.advice.phrases import figure_label

    jobs = f"{summary.tested_on(advice)} jobs"
    paragraph(advice.headline)
    if advice.passed_over:
        say()
        paragraph(advice.passed_over)
    if advice.remedy:
        # Unwrapped, so that its command can be copied.
        say(f"\nTo settle it: {advice.remedy}")
    say(f"\nAgainst {advice.today}. Read as: {advice.reading}")
    for notice in advice.notices:
        paragraph(notice)
    say()
    for each in advice.requirements:
        paragraph(f"{'yes' if each.met else 'NO '}  {each.message}")
    if tries := summary.about_tries(advice):
        paragraph(tries)
    if advice.recorded:
        say()
        columns = ["jobs", "recorded", "simulated\ntoday", "simulated\nnew"]
        print_table([f"mean wait of {jobs}", *columns], summary.recorded_rows(advice))
    if advice.candidate:
        _print_change(database, advice, advice.candidate.id)
        columns = ["today", "new", "change", "95% interval"]
        say()
        print_table(
            [f"{jobs}, simulated", *columns], [row[:5] for row in summary.gain_rows(advice)]
        )
        say()
        paragraph(summary.about_losers(advice))
        for who, rows in {
            "worst hit": summary.loser_rows,
            "gain most": summary.gainer_rows,
        }.items():
            if groups := rows(advice, every=True):
                say()
                print_table([who, "jobs", *columns[:3], "at least"], groups)
        say()
        paragraph(summary.about_windows(advice))
        title = f"{figure_label(advice.metric)}, whole history"
        print_table([title, *columns], [row[:5] for row in summary.stress_rows(advice)])
        say()
        paragraph(summary.about_replicas(advice))
    print_trust(advice.trust)
    for sentence in advice.not_modelled:
        paragraph(f"Not modelled: {sentence}")


def _print_change(database: "queuetune.Database", advice: "queuetune.Advice", point: int) -> None:
    from queuetune.optimizer.advice import summary
    from queuetune.usecases.fronts.brief import about_points, queues_in_words

    if parts := summary.part_rows(advice):
        say(f"\nWhat point {point} changes, and what each part gives\n")
        columns = ["without it", "with it", "change", "95% interval"]
        print_table([summary.parts_title(advice), *columns], [row[:5] for row in parts])
    if queues := queues_in_words(database, advice):
        say(f"\nThe queues of point {point}. A job joins the first that it fits.")
        for number, queue in enumerate(queues, 1):
            say(f"  {number}. {queue}")
        if about := about_points(database, advice):
            paragraph(about)


def follow_up(
    point: Annotated[int, Argument(metavar="POINT", help="The id of the point that you applied.")],
    trace: TraceArgument,
    reading: TraceOptions,
    current: str | None = _CURRENT,
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Say whether a change's gain came, from the history since."""
    database, jobs = queuetune.Database(db), reading.read(trace)
    with working("Simulating the jobs since the change"):
        found = queuetune.follow_up(database, point, jobs, current=current)
    if as_json:
        print_json(found)
        return
    for text in (*found.notices, found.headline):
        paragraph(text)
