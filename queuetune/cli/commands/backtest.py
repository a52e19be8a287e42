"""`backtest`."""

from pathlib import Path
from typing import TYPE_CHECKING

import queuetune
from queuetune.base.files import write_text, writing
from queuetune.cli.options.common import AsJson, Gpus
from queuetune.cli.options.headings import option
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import notify, present, print_table, say
from queuetune.cli.render.progress import simulating
from queuetune.simulator.model.names import FIT

if TYPE_CHECKING:
    from queuetune.simulator.experiments.backtest_report import Backtest

_BAR = 40


def backtest(
    *,
    trace: TraceArgument,
    gpus: Gpus = None,
    site: str = option("A site file, or fit a site as it goes.", "FILE|fit", default=FIT),
    reading: TraceOptions,
    jobs_out: Path | None = option("Write each job's recorded and predicted times.", "CSV"),
    out: Path | None = option("Write it all as one page.", "HTML"),
    as_json: AsJson = False,
) -> None:
    """See how good predictions would have been on a history."""
    from queuetune.usecases import backtest as backtesting

    rules = None if site == FIT else queuetune.read_site(site)
    backtesting.cluster_settings(gpus, rules)
    history = reading.read(trace)
    with simulating("Predicting each job from its past"):
        result = backtesting.backtest(history, gpus, site=rules)
    present(result, as_json, _show)
    if jobs_out:
        with writing(jobs_out) as file:
            result.write_jobs(file)
    if out:
        from queuetune.dashboards.backtest_page import backtest_page

        write_text(out, backtest_page(result, Path(trace).name, stand_alone=True))
        notify(f"Wrote {out}")


def _show(result: "Backtest") -> None:
    from queuetune.simulator.experiments.backtest_report import TOPICS, Scores

    say(
        f"{result.jobs:,} jobs on {result.gpus:,} GPUs, each predicted from its past alone. "
        f"Scored on the later {result.scores.jobs:,}."
    )
    for notice in result.notices:
        say(notice)
    say(f"\n{result.summary}\n")
    methods = ([name, *scores.cells()] for name, scores in result.methods.items())
    print_table(["Method", *Scores.HEADINGS], methods)
    for topic, slices in result.by.items():
        say()
        rows = ([x.label, f"{x.scores.jobs:,}", *x.scores.cells()] for x in slices)
        print_table([TOPICS[topic], "Jobs", *Scores.HEADINGS], rows)
    say("\nCalibration: the share of jobs that finished by each time. | marks the ideal.")
    for point in result.calibration:
        bar, ideal = ("#" * round(point.finished * _BAR)).ljust(_BAR), round(point.level * _BAR)
        say(f"  {point.level:4.0%} time  {bar[:ideal]}|{bar[ideal:]} {point.finished:6.1%}")
