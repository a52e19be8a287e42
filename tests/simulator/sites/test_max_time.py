"""A maximum time limit, under which a longer job goes on as a chain of jobs."""

import math
from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.base.errors import InputError, LimitError
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.usecases.live.setup import ClusterRequest, Tuning, settle
from tests.support import capped

HOUR = 3600
ONE_GPU = Settings(site=Site(gpus=1))
FOUR_HOURS = Config(site={"max_time": "4h"})


def hours(submit, duration, limit, gpus=None, **columns):
    return Workload.from_columns(
        HOUR * np.array(submit),
        gpus or [1] * len(submit),
        duration=HOUR * np.array(duration),
        time_limit=HOUR * np.array(limit),
        **columns,
    )


def times(jobs, settings, policy):
    run = Simulator(jobs, settings).run(policy)
    return ((run.start - jobs.submit_time) / HOUR).tolist(), (run.finish / HOUR).tolist()


@pytest.mark.parametrize("priority", [{}, {"age": 1000}])
def test_each_part_goes_to_the_back_of_the_line_and_the_waits_add_up(priority):
    jobs, site = hours([0, 1, 6], [10, 1, 2], [12, 1, 2]), Site(gpus=1, priority=priority)
    assert times(jobs, Settings(site=site), "today") == ([0, 9, 5], [10, 11, 13])
    # The long job runs from 0 to 4, 5 to 9 and 11 to 13.
    expected = ([3, 3, 3], [13, 5, 11])
    assert times(jobs, Settings(site=site), FOUR_HOURS) == expected
    assert times(jobs, Settings(site=site.replace(max_time="4h")), "today") == expected
    lifted = Config(site={"max_time": None})
    assert times(jobs, Settings(site=site.replace(max_time="4h")), lifted)[0] == [0, 9, 5]


def test_queues_still_come_before_arrival():
    queues = [{"weight": 2, "max_time": "1h"}, {"weight": 1}]
    jobs = hours([0, 1, 3], [6, 2, 1], [6, 2, 1])
    assert times(jobs, ONE_GPU, FOUR_HOURS.replace(queues=queues))[1] == [9, 7, 5]


def test_a_lower_limit_lets_a_job_backfill():
    jobs, site = hours([0, 1, 1], [5, 1, 1], [5, 1, 24], [1, 2, 1]), Site(gpus=2)
    site = site.replace(max_time="24h", partitions={"long": {"max_time": "5h"}})
    jobs = replace(jobs, partition=["long", "", ""])
    assert times(jobs, Settings(site=site), "today")[0] == [0, 4, 5]
    assert times(jobs, Settings(site=site), FOUR_HOURS)[0] == [0, 4, 0]


def test_a_job_waits_for_the_whole_chain_that_it_depends_on():
    jobs = hours([0, 0], [9, 1], [math.nan, 1], job_id=["a", "b"], after=["", "a"])
    assert times(jobs, Settings(site=Site(gpus=2)), FOUR_HOURS) == ([0, 9], [9, 10])


def test_a_moment_past_the_limit_makes_no_further_part():
    jobs = hours([0, 5], [8.25, 1], [8, 1])
    assert times(jobs, ONE_GPU, FOUR_HOURS)[1] == [8.25, 9.25]


def test_no_work_is_lost_in_any_replica_and_every_job_is_predicted():
    simulator, change = capped.simulator_on(capped.slurm(gpus=6)), Config(site={"max_time": "1h"})
    runs = Replicas(simulator, range(2)).run(change)
    for run in runs:
        np.testing.assert_allclose(run.finish - run.start, run.workload.duration)
    assert (runs[0].finish != runs[1].finish).any()
    run = simulator.run(change)
    assert (run.informed_finish >= run.workload.submit_time + run.workload.duration - 1e-6).all()


def test_the_assumption_is_stated():
    jobs = hours([0, 1, 6], [10, 1, 2], [12, 1, 5])
    said = " ".join(queuetune.simulate(jobs, ONE_GPU, FOUR_HOURS).notices)
    assert "limit of 2 jobs. Of those, 1 ran longer, and go on as chains of 3 jobs" in said
    assert "resume from checkpoints" in said


def test_what_cannot_apply_it_refuses_it():
    jobs = hours([0], [1000], [1000])
    with pytest.raises(InputError, match="max_time cannot be exported, because it ends jobs"):
        queuetune.export(FOUR_HOURS, "slurm", settings=ONE_GPU)
    with pytest.raises(InputError, match="live cluster does not end a job"):
        settle(ClusterRequest(site=ONE_GPU.site), Tuning({"config": FOUR_HOURS}), None)
    with pytest.raises(InputError, match="a Kueue site does not have"):
        Simulator(capped.bursts(days=1), Settings(site=capped.kueue())).run(FOUR_HOURS)
    with pytest.raises(InputError, match="one pool does not have"):
        Simulator(jobs, Settings(gpus=1)).run(FOUR_HOURS)
    with pytest.raises(LimitError, match="write hours like 12h"):
        Simulator(jobs, ONE_GPU).run(Config(site={"max_time": 2}))
