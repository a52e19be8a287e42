"""Whether the one point that we would have recommended did well on the jobs that came next.

    python -m benchmarks.rolling_advice DATA [TRACE ...] [--evaluations 200]

DATA holds philly/ and sites/. Each history is cut into eight windows with equally many jobs. Four
in a row are searched, with the default options and split, and `advise` is asked with no preference.
The recommended point then meets replicas of the next window, whose jobs neither the search nor the
advice saw. Its backlog carries over, and later jobs go on arriving.
The result depends on the seed alone, not on the machine.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import queuetune
from queuetune.optimizer.advice.wish import MOST_LONGER
from queuetune.simulator.analysis.gains import paired_gains
from queuetune.simulator.experiments.holdout import padded
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

TRACES = {
    **{name: (f"philly/{name}.csv", 64) for name in ("0e4a51", "ee9e8c", "2869ce", "6214e9")},
    "lonestar6": ("sites/lonestar6.csv", 228),
    "kth-sp2": ("sites/kth-sp2.swf", 100),
}
WINDOWS, SEARCHED = 8, 4
SHOWN = ("avg_wait", "p99_wait", "avg_jct", "p99_jct")


class Score(NamedTuple):
    recommendation: str
    over_today: dict[str, float]
    """Empty unless the advice was to change."""

    @property
    def held(self) -> bool:
        return self.over_today["avg_wait"] < 1 and self.over_today["p99_wait"] <= MOST_LONGER


def scores(jobs: Workload, gpus: int, arguments: argparse.Namespace) -> Iterator[Score]:
    size = len(jobs) // WINDOWS
    options = queuetune.SearchOptions(evaluations=arguments.evaluations, seed=arguments.seed)
    for first in range(0, (WINDOWS - SEARCHED) * size, size):
        known = SEARCHED * size
        history = jobs.take(slice(first, first + known))
        settings = queuetune.Settings(gpus=gpus, mode="gang", too_wide="clip")
        with tempfile.TemporaryDirectory() as folder, queuetune.Database(f"{folder}/q.db") as db:
            study = queuetune.optimize(db, history, settings, options).study
            advice, settings = queuetune.advise(db, study), queuetune.get_study(db, study).settings
        if advice.point is None:
            yield Score(advice.recommendation, {})
            continue
        going_on = jobs.take(slice(first, first + known + 2 * size))
        if len(going_on) < known + 2 * size:
            going_on = padded(going_on, size)
        later = Replicas(Simulator(going_on, settings, slice(known, known + size)))
        gains = paired_gains(later.run(advice.today), later.run(advice.point.config), SHOWN)
        yield Score("change", {name: gains[name].ratio for name in SHOWN})


def row(name: str, found: list[Score]) -> str:
    said = Counter(score.recommendation for score in found)
    changes = [score for score in found if score.over_today]
    cells = [name, said["keep"], said["unsure"], said["change"], sum(x.held for x in changes)]
    for metric in SHOWN:
        ratios = [score.over_today[metric] for score in changes]
        cells.append(f"{median(ratios):.2f} ({max(ratios):.2f})" if ratios else "")
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("traces", nargs="*", default=list(TRACES))
    parser.add_argument("--evaluations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("Ratios are the point's over today's: the median of the changes, and the worst.")
    print(f"| Trace | Keep | Unsure | Change | Held | {' | '.join(SHOWN)} |")
    print("|---" * (5 + len(SHOWN)) + "|")
    everything: list[Score] = []
    for name in arguments.traces:
        path, gpus = TRACES[name]
        found = list(scores(queuetune.read_trace(arguments.data / path).workload, gpus, arguments))
        everything += found
        print(row(name, found), flush=True)
    print(row("All", everything))


if __name__ == "__main__":
    main()
