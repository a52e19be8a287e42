"""Whether the one point that we would have recommended did well on the jobs that came next.

    python -m benchmarks.rolling_advice DATA [TRACE ...] [--evaluations 200] [--site-fit]

DATA holds philly/ and sites/. Each history is cut into eight windows with equally many jobs. Four
in a row are searched, with the default options and split, and `advise` is asked for the lowest
JCT within 10% of schederr. The recommended point then meets the next window, whose jobs neither
the search nor the advice saw. Its backlog carries over, and later jobs go on arriving.
The result depends on the seed alone, not on the machine.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import queuetune
from queuetune.simulator.experiments.holdout import padded
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

TRACES = {
    **{name: (f"philly/{name}.csv", 64) for name in ("0e4a51", "ee9e8c", "2869ce", "6214e9")},
    "lonestar6": ("sites/lonestar6.csv", 228),
    "kth-sp2": ("sites/kth-sp2.swf", 100),
}
WINDOWS, SEARCHED = 8, 4
SCHEDERR = 10
SHOWN = ("avg_wait", "avg_jct", "p99_jct", "max_jct")


class Score(NamedTuple):
    over_today: dict[str, float]
    schederr: float
    stable: bool

    @property
    def held(self) -> bool:
        return self.stable and self.schederr <= SCHEDERR and self.over_today["avg_jct"] < 1


def scores(jobs: Workload, gpus: int, arguments: argparse.Namespace) -> Iterator[Score | None]:
    """One for each split; None where the advice was to keep."""
    size = len(jobs) // WINDOWS
    options = queuetune.SearchOptions(evaluations=arguments.evaluations, seed=arguments.seed)
    for first in range(0, (WINDOWS - SEARCHED) * size, size):
        known = SEARCHED * size
        history = jobs.take(slice(first, first + known))
        settings = queuetune.Settings(gpus=gpus, mode="gang", too_wide="clip")
        if arguments.site_fit and history.has("recorded_start"):
            settings = settings.replace(site=queuetune.fit_site(history, gpus).site)
        with tempfile.TemporaryDirectory() as folder, queuetune.Database(f"{folder}/q.db") as db:
            study = queuetune.optimize(db, history, settings, options).study
            advice = queuetune.advise(db, study, f"schederr <= {SCHEDERR}%")
        if advice.point is None:
            yield None
            continue
        going_on = jobs.take(slice(first, first + known + 2 * size))
        if len(going_on) < known + 2 * size:
            going_on = padded(going_on, size)
        later = Simulator(
            going_on, settings.replace(predict_on="exact"), slice(known, known + size)
        )
        today, point = later.evaluate(advice.today, False), later.evaluate(advice.point.config)
        ratios = {name: point.metrics[name] / max(today.metrics[name], 1) for name in SHOWN}
        yield Score(ratios, point.metrics["avg_schederr"], point.verdict.feasible)


def row(name: str, found: list[Score | None]) -> str:
    changes = [score for score in found if score]
    cells = [name, len(found), len(found) - len(changes), len(changes)]
    cells.append(sum(score.held for score in changes))
    for metric in SHOWN:
        ratios = [score.over_today[metric] for score in changes]
        cells.append(f"{median(ratios):.2f} ({max(ratios):.2f})" if ratios else "")
    cells.append(f"{max(score.schederr for score in changes):.1f}%" if changes else "")
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("traces", nargs="*", default=list(TRACES))
    parser.add_argument("--evaluations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--site-fit", action="store_true", help="where starts are recorded")
    arguments = parser.parse_args()
    print("Ratios are the point's over today's: the median of the changes, and the worst.")
    print(f"| Trace | Splits | Keep | Change | Held | {' | '.join(SHOWN)} | Worst schederr |")
    print("|---" * (6 + len(SHOWN)) + "|")
    everything: list[Score | None] = []
    for name in arguments.traces:
        path, gpus = TRACES[name]
        found = list(scores(queuetune.read_trace(arguments.data / path).workload, gpus, arguments))
        everything += found
        print(row(name, found), flush=True)
    print(row("All", everything))


if __name__ == "__main__":
    main()
