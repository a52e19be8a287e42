from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from queuetune.simulator.analysis.cap_waits import CapWaits
from queuetune.simulator.model.sites.site import Site
from tests.support.capped import bursts, kueue, simulator_on, slurm, volcano

JOBS = bursts(days=6)
EVERYONE, ONE_EACH = np.ones(len(JOBS), bool), np.ones(len(JOBS))
FIRST_TEAM, ONE_OWNER = JOBS.account == "vision", np.zeros(len(JOBS))


def counted_slowly(run, capped, owners, amounts, most):
    moments = sorted({*run.workload.submit_time, *run.start, *run.finish})
    seconds = np.zeros(len(capped))
    for now, then in pairwise(moments):
        running = capped & (run.start <= now) & (now < run.finish)
        for job in np.flatnonzero(capped & (run.workload.submit_time <= now) & (now < run.start)):
            if amounts[running & (owners == owners[job])].sum() + amounts[job] > most:
                seconds[job] += then - now
    return seconds


def at_cap(site, path, jobs=JOBS):
    run = simulator_on(site, jobs).run("today", False)
    return run, CapWaits(run, site).at_cap(tuple(path.split(".")))


IN_A_QOS = {
    "limits": {},
    "qos": {"normal": {}, "tight": {"user": {"gpus": 2}}},
    "accounts": {"vision": {"default_qos": "tight"}},
}
IN_A_PARTITION = {
    "limits": {},
    "qos": {"tight": {"user": {"jobs": 2}}},
    "partitions": {"gpu": {"qos": "tight", "default": True}},
}
MEMBER = {"limits": {}, "accounts": {"vision": {"users": {"ana": {"jobs": 3}}}}}
OWN_CAP = {"user": {"jobs": 1}, "users": {"ana": {"jobs": 5}}}
CASES = {
    "limits.user.jobs": (slurm(gpus=5), EVERYONE, JOBS.user, ONE_EACH, 4),
    "limits.user.gpus": (slurm(limits={"user": {"gpus": 3}}), EVERYONE, JOBS.user, JOBS.gpus, 3),
    "limits.users.ana.jobs": (slurm(limits=OWN_CAP), JOBS.user == "ana", JOBS.user, ONE_EACH, 5),
    "qos.tight.user.gpus": (slurm(**IN_A_QOS), FIRST_TEAM, JOBS.user, JOBS.gpus, 2),
    "qos.tight.user.jobs": (slurm(**IN_A_PARTITION), EVERYONE, JOBS.user, ONE_EACH, 2),
    "accounts.vision.users.ana.jobs": (slurm(**MEMBER), FIRST_TEAM, JOBS.user, ONE_EACH, 3),
    "kueue.queues.vision.quotas.gpu.borrow": (kueue(), FIRST_TEAM, ONE_OWNER, JOBS.gpus, 4),
    "volcano.queues.vision.capability": (volcano(), FIRST_TEAM, ONE_OWNER, JOBS.gpus, 4),
}


@pytest.mark.parametrize("path", CASES)
def test_the_seconds_at_a_cap_are_those_of_a_slow_count(path):
    site, *cap = CASES[path]
    run, seconds = at_cap(site, path)
    assert seconds.sum() > 3600
    assert seconds == pytest.approx(counted_slowly(run, *cap), abs=1e-3)


def test_a_wait_for_a_full_cluster_is_not_one_at_a_cap():
    run, seconds = at_cap(slurm(gpus=3), "limits.user.jobs")
    assert (run.start - JOBS.submit_time).sum() > 3600
    assert not seconds.any()


def test_a_user_with_a_cap_of_their_own_never_waits_at_everyones():
    run, seconds = at_cap(slurm(limits=OWN_CAP), "limits.user.jobs")
    others = counted_slowly(run, JOBS.user != "ana", JOBS.user, ONE_EACH, 1)
    assert seconds == pytest.approx(others, abs=1e-3)


def test_jobs_with_no_user_are_not_one_users():
    nameless = replace(JOBS, user=np.where(JOBS.user == "ana", "", JOBS.user))
    _, seconds = at_cap(slurm(gpus=8), "limits.user.jobs", nameless)
    assert not seconds.any()


def test_a_name_does_not_make_a_setting_a_cap_on_each_user():
    jobs = replace(JOBS, account=np.full(len(JOBS), "user", object))
    assert not at_cap(slurm(accounts={"user": {"shares": 2}}), "accounts.user.shares", jobs)[
        1
    ].any()
    site = Site(
        scheduler="volcano", gpus=16, volcano={"queues": [{"name": "user", "capability": 4}]}
    )
    run, seconds = at_cap(site, "volcano.queues.user.capability", jobs)
    assert seconds == pytest.approx(
        counted_slowly(run, EVERYONE, ONE_OWNER, JOBS.gpus, 4), abs=1e-3
    )


def test_a_cap_that_another_qos_overrides_holds_nobody():
    tight = {"user": {"jobs": 1}}
    site = slurm(**IN_A_PARTITION | {"qos": IN_A_PARTITION["qos"] | {"normal": tight}})
    run, seconds = at_cap(site, "qos.normal.user.jobs")
    waits = CapWaits(run, site)
    assert not seconds.any()
    assert not waits.concerned(("qos", "normal", "user", "jobs")).any()
    assert waits.concerned(("qos", "normal", "user", "gpus")).all()
    assert waits.at_cap(("qos", "tight", "user", "jobs")).sum() > 3600
