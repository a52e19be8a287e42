"""How many GPUs a record allows to have been drained or down."""

import numpy as np

from queuetune.optimizer.site_fit.record import PROMPT_SECONDS, Record
from queuetune.simulator.model.admission import never_admitted
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload

_USUAL_PART = 0.03
_LEVELS = 6
_LONGER_QUEUE = 2
# A real cluster may be asked for a little more than it has, for a while.
_OVERLOAD = 1.1


def is_usual(layout: Site) -> bool:
    """A few nodes of any large cluster are always down."""
    return layout.out_of_service <= _USUAL_PART * layout.total_gpus


def partly_in_service(layout: Site, record: Record, everyone: Workload) -> list[Site]:
    """The layout with none out of service, and then with more. Each admits every job.

    At least as many are left as were usually in use when a job that had waited got its start,
    and as the later jobs need.
    """
    total, step = layout.total_gpus, _step(layout, record)
    in_use = record.running(record.start, record.jobs.gpus)
    when_full, later = in_use[record.wait > PROMPT_SECONDS], _later_load(record, everyone)
    # If they need more than was ever in use, the cluster has grown, and by how much is unknown.
    known = len(when_full) and later <= in_use.max()
    most = max(total - max(np.median(when_full), later), 0) if known else 0
    never_used = max(total - in_use.max(), 0)
    few = np.array([0.5, 1]) * _USUAL_PART * total // step * step
    counts = {*few[few <= most], *np.linspace(min(never_used, most), most, _LEVELS) // step * step}
    sites = (layout.replace(out_of_service=int(x)) for x in sorted(counts) if 0 < x < total)
    requests = _one_of_each_request(everyone)
    admitting = (site for site in sites if not never_admitted(requests, site).any())
    return [layout.replace(out_of_service=0), *admitting]


def _one_of_each_request(jobs: Workload) -> Workload:
    """Nodes admit a job by these alone, and a long history has few different ones."""
    numbers = (jobs.gpus.tolist(), np.nan_to_num(jobs.nodes).tolist())
    requests = zip(*numbers, jobs.partition, jobs.gpu_type, strict=True)
    return jobs.take(np.sort(list({request: row for row, request in enumerate(requests)}.values())))


def _later_load(record: Record, everyone: Workload) -> float:
    """The GPUs that get through the later jobs with no far longer queue than the record had."""
    begin, end = record.jobs.submit_time[-1], everyone.submit_time[-1]
    later = everyone.submit_time > begin
    deadline = end + _LONGER_QUEUE * np.percentile(record.wait, 99)
    seconds = np.minimum(everyone.duration, deadline - everyone.submit_time)
    return float(np.sum((everyone.gpus * seconds)[later]) / max(deadline - begin, 1)) / _OVERLOAD


def _step(layout: Site, record: Record) -> int:
    """The smallest node. On a pool, what all requests are multiples of."""
    if layout.nodes:
        return min(group.gpus for group in layout.nodes)
    return int(np.gcd.reduce(np.ceil(record.jobs.gpus).astype(np.int64)))
