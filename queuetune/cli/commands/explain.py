"""`explain`."""

from pathlib import Path

import queuetune
from queuetune.base.files import write_text
from queuetune.base.words import wrapped
from queuetune.cli.options.clusters import seconds_of
from queuetune.cli.options.common import FITTING, AsJson
from queuetune.cli.options.headings import option
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import notify, paragraph, present, print_table, say
from queuetune.cli.render.progress import simulating, working
from queuetune.simulator.model.names import FIT, NO_SITE

_ROWS = 8


def explain(
    *,
    trace: TraceArgument,
    gpus: int | None = option("The size of the cluster. [default: as `inspect` suggests]"),
    site: str = option(
        "A site file, one fitted to the history, or one pool with the caps that the record shows.",
        "FILE|fit|none",
        default=NO_SITE,
    ),
    short: str = option("A job is short if its time limit is at most this.", "TIME", default="2h"),
    reading: TraceOptions,
    out: Path | None = option("Write it all as one page, with pictures.", "HTML"),
    as_json: AsJson = False,
) -> None:
    """See why jobs waited, from a history's recorded starts."""
    limit = seconds_of("--short", short)
    rules = site if site in (FIT, NO_SITE) else queuetune.read_site(site)
    history = reading.read(trace)
    doing = FITTING if site == FIT else "Finding why each job waited"
    with (working if site == NO_SITE else simulating)(doing):
        result = queuetune.explain(history, gpus, site=rules, short=limit)
    notify(*result.notices)
    present(result, as_json, _show)
    if out:
        from queuetune.dashboards.rendering import render

        name = Path(trace).name
        write_text(
            out, render("explanation.html", title=name, explanation=result, stand_alone=True)
        )
        notify(f"Wrote {out}")


def _show(result: "queuetune.Explanation") -> None:
    from queuetune.optimizer.explaining.explanation import LABELS
    from queuetune.optimizer.explaining.sentences import share
    from queuetune.simulator.wording import format_duration

    say()
    for sentence in result.sentences:
        paragraph(sentence)
    if not (causes := result.ranked):
        return
    say()
    print_table(
        ["Cause", "In words", "Of all waiting", "For each job"],
        (
            [x, LABELS[x], share(result.shares[x]), format_duration(result.causes[x] / result.jobs)]
            for x in causes
        ),
        text_columns=2,
    )
    if result.levers:
        say("\nWhat would help")
    for lever in result.levers:
        say(wrapped(lever.advice, f"  {lever.cause}: "))
    longest = sorted(result.by_week, key=lambda week: -week.wait_seconds)[:_ROWS]
    tables = {
        "User": result.by_user[:_ROWS],
        "Account": result.by_account[:_ROWS],
        "Kind of job": result.by_kind + result.by_width,
        "Worst weeks" if result.by_week[_ROWS:] else "Week": [
            week for week in result.by_week if week in longest
        ],
    }
    for title, groups in tables.items():
        if len(groups) > 1:
            say()
            rows = (
                [x.name, f"{x.jobs:,}", format_duration(x.mean_wait)]
                + [f"{result.part(x.wait_seconds):.0%}"]
                + [f"{x.part(x.causes[cause]):.0%}" for cause in causes]
                for x in groups
            )
            print_table([title, "Jobs", "Mean wait", "Of all waiting", *causes], rows)
    if result.pricing:
        say()
        paragraph(result.pricing)
    if result.trust and not result.prices:
        paragraph(result.trust.summary)
