"""`advise` and `follow-up`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from queuetune.cli.options.clusters import seconds_of
from queuetune.cli.options.common import AsJson, DatabaseUrl
from queuetune.cli.options.search import Parameters, StudyArgument, parameter_values
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import notify, print_json, print_table, say
from queuetune.cli.render.progress import working

if TYPE_CHECKING:
    from queuetune.optimizer.advice.advice import Advice

Current = Annotated[
    str | None,
    Option(metavar="POLICY", help="With no site, what the cluster runs. [default: easy, or fifo]"),
]


def advise(
    study: StudyArgument,
    preference: Annotated[
        str,
        Argument(
            metavar="[PREFERENCE]",
            help='Such as "schederr <= 10% and worst_user_wait_ratio <= 2".',
            show_default=False,
        ),
    ] = "",
    param: Parameters = None,
    current: Current = None,
    short: Annotated[
        str, Option(metavar="TIME", help="A job is short if its time limit is at most this.")
    ] = "2h",
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write the one-page brief.")
    ] = None,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Say whether to change the queues, or to keep what runs today."""
    from queuetune.cli.render.front_tables import print_commands
    from queuetune.storage.database import Database
    from queuetune.usecases.fronts.advise import advise as ask
    from queuetune.usecases.fronts.brief import about_points, queues_in_words, write_brief
    from queuetune.usecases.searching.studies import get_study

    database, values, limit = Database(db), parameter_values(param), seconds_of("--short", short)
    with working("Comparing with today"):
        advice = ask(database, study, preference, values, current=current, short=limit)
        if out:
            write_brief(database, advice, out)
    if as_json:
        print_json(advice.model_dump(mode="json"))
    else:
        _print_advice(advice, queues_in_words(database, advice), about_points(database, advice))
    if out:
        notify(f"Wrote {out}. It prints on one page.")
    if advice.point and not (as_json or advice.ideal):
        export = f"export {advice.point.id} --to {get_study(database, study).scheduler}"
        steps = {
            f"{export} --trial --out trial": "only logs",
            f"{export} --out queues": "applies it",
        }
        print_commands("Next:", steps)
    elif advice.point and not as_json:
        say("\nFor queues that your scheduler can run, search again with --site or --target.")


def _print_advice(advice: "Advice", queues: list[str], about_points: str) -> None:
    from queuetune.cli.render.front_tables import paragraph, print_trust
    from queuetune.optimizer.advice import summary
    from queuetune.optimizer.advice.phrases import figure_label

    jobs = f"{summary.tested_on(advice)} jobs"
    paragraph(advice.headline)
    if advice.remedy:
        # Unwrapped, so that its command can be copied.
        say(f"\nTo settle it: {advice.remedy}")
    say(f"\nAgainst {advice.today}. Read as: {advice.reading}")
    for notice in advice.notices:
        paragraph(notice)
    say()
    for each in advice.requirements:
        paragraph(f"{'yes' if each.met else 'NO '}  {each.message}")
    if advice.recorded:
        say()
        columns = ["jobs", "recorded", "simulated\ntoday", "simulated\nnew"]
        print_table([f"mean wait of {jobs}", *columns], summary.recorded_rows(advice))
    if advice.candidate:
        say(f"\nThe queues of point {advice.candidate.id}. A job joins the first that it fits.")
        for number, queue in enumerate(queues, 1):
            say(f"  {number}. {queue}")
        if about_points:
            paragraph(about_points)
        columns = ["today", "new", "change", "95% interval"]
        say()
        print_table(
            [f"{jobs}, simulated", *columns], [row[:5] for row in summary.gain_rows(advice)]
        )
        say()
        paragraph(summary.about_losers(advice))
        if losers := summary.loser_rows(advice):
            print_table(["worst hit", "jobs", *columns[:3], "at least"], losers)
        say()
        paragraph(summary.about_windows(advice))
        title = f"{figure_label(advice.metric)}, whole history"
        print_table([title, *columns], [row[:5] for row in summary.stress_rows(advice)])
        say()
        paragraph(summary.about_replicas(advice))
    print_trust(advice.trust)
    for sentence in advice.not_modelled:
        paragraph(f"Not modelled: {sentence}")


def follow_up(
    point: Annotated[int, Argument(metavar="POINT", help="The id of the point that you applied.")],
    trace: TraceArgument,
    reading: TraceOptions,
    current: Current = None,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a change's gain came, from the history since it was made."""
    from queuetune.cli.render.front_tables import paragraph
    from queuetune.storage.database import Database
    from queuetune.usecases.fronts.follow_up import follow_up as ask

    database, jobs = Database(db), reading.read(trace)
    with working("Simulating the jobs since the change"):
        found = ask(database, point, jobs, current=current)
    if as_json:
        print_json(found.model_dump(mode="json"))
        return
    for text in (*found.notices, found.headline):
        paragraph(text)
