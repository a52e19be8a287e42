"""Whether a run's backlog diverged, and whether that rules its policy out.

The test needs only arrivals and finishes up to T, the last arrival, because every finite trace
drains in the end.
"""

from itertools import compress

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.words import all_of
from queuetune.simulator.analysis.evaluation import QUEUE_GROUP, Verdict
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload

_MIN_STATIONARY_JOBS = 1000
_MAX_WIDTH_CLASSES = 12


def width_classes(gpus: Floats) -> tuple[Ints, list[str]]:
    """Each job's class and the classes' names. Many widths are grouped by powers of two."""
    widths, index = np.unique(gpus, return_inverse=True)
    if len(widths) <= _MAX_WIDTH_CLASSES:
        return index, [f"{width:g}-GPU jobs" for width in widths]
    powers, index = np.unique(np.ceil(np.log2(np.maximum(gpus, 1))), return_inverse=True)
    ranges = [gpus[index == group] for group in range(len(powers))]
    return index, [
        f"{low:g}-GPU jobs" if low == high else f"{low:g}- to {high:g}-GPU jobs"
        for low, high in ((members.min(), members.max()) for members in ranges)
    ]


def is_stationary(workload: Workload, gpus: int) -> bool:
    """Whether jobs arrive at a steady rate, with a steady load that the cluster could carry."""
    load = workload.offered_load(gpus)
    workload = workload.take(workload.window)
    if load is None or load >= 1 or len(workload) < _MIN_STATIONARY_JOBS:
        return False
    counts, _ = np.histogram(workload.submit_time, 8)
    asked, _ = np.histogram(workload.submit_time, 4, weights=workload.gpus * workload.duration)
    return all(np.abs(parts / parts.mean() - 1).max() <= 0.25 for parts in (counts, asked))


class StabilityTest:
    """Judges runs of one workload, by the foreground among its first `count` jobs."""

    def __init__(self, workload: Workload, count: int, gpus: int, fifo_finish: Floats) -> None:
        workload = workload.take(slice(count))
        covered = np.arange(len(workload))[workload.window]
        covered = covered[~workload.background[covered]]
        self._origin = workload.submit_time[covered[0]]
        self._span = workload.submit_time[covered[-1]] - self._origin
        # A job that is long beside the trace is unfinished through no fault of the policy.
        self._rows = covered[workload.duration[covered] <= self._span / 20]
        self._submit = workload.submit_time[self._rows] - self._origin
        self._quarter_ends = np.linspace(0, self._span, 5)[1:, None]
        classes, self._class_names = width_classes(workload.gpus)
        self._classes = classes[self._rows]
        self._stationary = is_stationary(workload, gpus)
        stranded_after = self._span / 2
        if self._stationary:
            # A rare class may have too few early jobs to show. Under a steady load, a hundred
            # run times is already far longer than any stable policy keeps a job waiting.
            patience = 100 * workload.duration[~workload.background].mean()
            stranded_after = min(max(patience, self._span / 8), self._span / 2)
        self._early = self._submit <= self._span - stranded_after
        self._under_fifo = self._contributions(fifo_finish)

    def verdict(self, run: Run) -> Verdict:
        never = int(np.isinf(run.finish[run.scored]).sum())
        if never:
            message = f"{never:,} jobs never finished: the policy stalled or ran out of events."
            return Verdict(state="overload", feasible=False, message=message)
        if not len(self._rows):
            return Verdict(state="undecided", message="The trace is too short to judge stability.")
        queues = run.queue[self._rows]
        names = [*self._class_names, *(QUEUE_GROUP + name for name in run.queue_names)]
        classes, by_job = len(self._class_names), self._contributions(run.finish)
        totals = self._totals(by_job, queues, len(run.queue_names))
        swollen, growing, stranded = _signs(totals)
        diverging = (growing | stranded)[:-1]
        if len(run.queue_names) == 1:
            diverging[classes:] = False
        if diverging.any() or growing[-1]:
            fifo = self._totals(self._under_fifo, queues, len(run.queue_names))
            # A backlog that rose steadily is no fault if FIFO's, rising unevenly, ended larger.
            worse = stranded | (totals[3] - totals[2] > fifo[3] - fifo[2])
            unlike_fifo = diverging & (worse & ~np.logical_or(*_signs(fifo)[1:]))[:-1]
            most = 2 * diverging[:classes].sum() > np.count_nonzero(totals[-1, :classes])
            return self._diverged(
                "overload" if (most and swollen[-1]) or not diverging.any() else "starvation",
                list(compress(names, diverging)),
                list(compress(names, unlike_fifo)),
            )
        if swollen.any() or by_job[3].max() >= 1:
            message = "Some backlog built up, but the trace is too short to tell if it would last."
            return Verdict(state="undecided", message=message)
        return Verdict(state="stable", message="No divergence was seen.")

    def _contributions(self, finish: Floats) -> Floats:
        """By job: quarters spent in the system by each quarter's end, and if it is stranded."""
        finish = finish[self._rows] - self._origin
        spent = np.maximum(np.minimum(finish, self._quarter_ends) - self._submit, 0)
        return np.vstack([spent / (self._span / 4 or 1), self._early & (finish > self._span)])

    def _totals(self, by_job: Floats, queues: Ints, queue_count: int) -> Floats:
        """Those rows and a count of jobs, summed for each width class, each queue and all jobs."""
        cells, size = self._classes * queue_count + queues, len(self._class_names) * queue_count
        sums = [np.bincount(cells, row, size) for row in (*by_job, None)]
        table = np.array(sums).reshape(len(sums), -1, queue_count)
        return np.hstack([table.sum(axis=2), table.sum(axis=1), table.sum(axis=(1, 2))[:, None]])

    def _diverged(self, state: str, groups: list[str], unlike_fifo: list[str]) -> Verdict:
        if self._stationary:
            message = (
                "Overload: the backlog grows without bound."
                if state == "overload"
                else f"Starvation of {all_of(groups)}: their backlog grows without bound."
            )
        elif unlike_fifo:
            message = (
                f"The backlog of {all_of(unlike_fifo)} grew during this trace, "
                "which it does not in arrival order."
            )
        else:
            whose = "" if state == "overload" else f" of {all_of(groups)}"
            message = f"The backlog{whose} grew during this trace, as it does in arrival order."
        feasible = not self._stationary and not unlike_fifo
        return Verdict.parse(
            {"state": state, "groups": groups, "feasible": feasible, "message": message}
        )


def _signs(totals: Floats) -> tuple[Flags, Flags, Flags]:
    """Which groups are swollen, growing and stranded.

    A swollen group's backlog is large, and well above that of the second quarter. It is growing if
    it also rose in each quarter. A stranded group still has several early jobs at T.
    """
    first, second, third, fourth = totals[0], *(totals[1:4] - totals[:3])
    stranded, jobs = totals[4:]
    swollen = (third + fourth) / 2 + 1 >= 2**0.5 * (second + 1)
    swollen &= fourth >= np.maximum(20, jobs / 100)
    return swollen, swollen & (first < second) & (second < third) & (third < fourth), stranded >= 3
