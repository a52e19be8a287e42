"""`query`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from queuetune.cli.options.common import AsJson, DatabaseUrl
from queuetune.cli.options.search import Parameters, StudyArgument, parameter_values
from queuetune.cli.render.output import print_json, say
from queuetune.cli.render.progress import working

if TYPE_CHECKING:
    from queuetune.optimizer.preferences.answer import Answer


def query(
    study: StudyArgument,
    text: Annotated[
        str,
        Argument(metavar="TEXT", help='Such as "prederr <= 5% and jct <= 1.5x minimize p99_jct".'),
    ],
    param: Parameters = None,
    limit: Annotated[int, Option(help="List this many matches.")] = 10,
    offset: Annotated[int, Option(help="Skip this many matches.")] = 0,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Find a study's best point within your bounds."""
    from queuetune.cli.render.front_tables import print_trust
    from queuetune.storage.database import Database
    from queuetune.usecases.fronts.query import query as ask
    from queuetune.usecases.searching.studies import get_study

    database = Database(db)
    with working("Checking points"):
        answer = ask(database, study, text, parameter_values(param), limit=limit, offset=offset)
    if as_json:
        print_json(answer.model_dump(mode="json"))
        return
    stored = get_study(database, study)
    print_answer(answer, stored.options.objectives_under(stored.settings))
    print_trust(answer.trust)
    if best := answer.best or (answer.schederr and answer.schederr.best):
        to = stored.scheduler
        say(f"\nExport it with: queuetune export {best.id} --to {to} --out queues")


def print_answer(answer: "Answer", objectives: tuple[str, ...], *, others: bool = True) -> None:
    from queuetune.cli.render.front_tables import paragraph, print_figures, print_point

    asked = list(dict.fromkeys([answer.goal.metric, *(bound.metric for bound in answer.bounds)]))
    say(f"Read as: {answer.reading}\n")
    for notice in answer.notices:
        paragraph(notice)
        say()
    if best := answer.best:
        also = " It also meets the query on the held-out jobs." if answer.holds_out else ""
        say(
            f"{answer.match_count:,} of {answer.considered:,} points match. "
            f"The best is point {best.id}.{also}\n"
        )
        print_point(best, list(dict.fromkeys([*asked, *objectives])), brief=True)
    if others and any(match != best for match in answer.matches):
        say("Matches:")
        print_figures(answer.matches, asked, {best.id: "best"} if best else {})
    if answer.nearest and not (answer.schederr and answer.schederr.best):
        say(f"None of {answer.considered:,} points matches. The nearest:\n")
        print_figures(answer.nearest, asked, {})
        for relaxation in answer.relaxations:
            say(relaxation.message)
    if answer.schederr:
        say("\nThe same query on schederr, the part of the error that the queues cause.")
        print_answer(answer.schederr, objectives, others=others)
