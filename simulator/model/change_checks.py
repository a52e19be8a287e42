"""Where a change does not suit the jobs that it is run on."""

import numpy as np

from queuetune.simulator.model.admission import never_admitted, submitters_rules, why_never_admitted
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import added_entries
from queuetune.simulator.model.workload import Workload


def shut_out(run: Run, today: Site) -> str | None:
    """Jobs are admitted under today's site, so a change may leave one waiting for ever."""
    config, never = run.in_force, np.isinf(run.start)
    if isinstance(config, str) or not config.limits or not never.any():
        return None
    jobs, site = run.workload.take(never), config.applied_to(today)
    if (refused := never_admitted(jobs, site)).any():
        return why_never_admitted(jobs, int(refused.argmax()), site)
    queues = run.queue[never]
    most = np.array(config.most_gpus(site.total_gpus))[queues]
    row = int(np.argmax(jobs.gpus > most))
    if jobs.gpus[row] <= most[row]:
        return None
    return (
        f"Job {jobs.job_id[row]!r} needs {jobs.gpus[row]:g} GPUs, but the max_share of "
        f"queue {config.queues[queues[row]].name!r} is {most[row]:g}"
    )


def idle_entries(config: Config, jobs: Workload, site: Site) -> list[str]:
    """Notices, since a misspelt name would otherwise pass for a change that does not pay."""
    if not (added := added_entries(config.site or {}, site)):
        return []
    rules = submitters_rules(jobs, site)
    known = {
        "users": set(jobs.user),
        "accounts": {name for each in rules for name in site.lineage(each.account)},
        "qos": {each.qos for each in rules},
        "partitions": {each.partition for each in rules},
    }
    return [
        f"Neither the site nor any job has {place[-1]!r} among its {place[-2]}, so what the "
        f"change sets under {'.'.join(place)} holds for no job."
        for place in sorted(added)
        if place[-1] not in known[place[-2]]
    ]
