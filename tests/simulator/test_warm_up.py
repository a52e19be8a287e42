"""The latest jobs meet the cluster as the earlier ones left it."""

from dataclasses import replace

import numpy as np
import pytest

from queuetune.simulator.estimates.record import record_of
from queuetune.simulator.experiments.warm_up import warmed_up
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

POOL = Settings(gpus=4, mode="gang")
DAY = 86_400


def latest_waits(jobs, settings, count):
    run = Simulator(jobs, settings).run("today" if settings.site else "easy", False)
    return (run.start - jobs.submit_time)[run.scored][-count:]


def test_a_short_past_is_replayed_whole():
    jobs = Workload.from_columns(np.arange(50), np.full(50, 4), duration=np.full(50, 10))
    latest = warmed_up(jobs, 10, 100, POOL)
    assert latest.background.tolist() == [True] * 40 + [False] * 10
    assert latest_waits(latest, POOL, 10).tolist() == latest_waits(jobs, POOL, 10).tolist()


def test_a_job_from_long_before_still_holds_its_gpus():
    submit = np.r_[0, 100.0 * np.arange(1, 200), 20_000]
    jobs = Workload.from_columns(submit, [3, *[1] * 199, 4], duration=[30_000, *[10] * 200])
    latest = warmed_up(jobs, 1, 5, POOL)
    assert len(latest) == 7
    assert latest_waits(latest, POOL, 1) == pytest.approx([10_000], abs=0.01)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_backlog_of_any_length_carries_over_in_a_bounded_number_of_jobs(recorded):
    count = 5000
    jobs = Workload.from_columns(np.arange(count), np.full(count, 4), duration=np.full(count, 3))
    if recorded:
        jobs = replace(jobs, recorded_start=3.0 * np.arange(count))
    latest = warmed_up(jobs, 10, 50, POOL)
    assert len(latest) <= 10 + 2 * 50
    assert latest_waits(latest, POOL, 10) == pytest.approx(latest_waits(jobs, POOL, 10), abs=0.01)


@pytest.mark.parametrize(
    ("half_life", "first"), [(0, "bob"), (100 * DAY, "bob"), (DAY, "ada")], ids=str
)
def test_fair_share_remembers_use_from_before_the_replayed_jobs(half_life, first):
    """Ada used much long ago, and Bob a little lately. Then both wait behind Cyd."""
    rows = [(0, 4, DAY, "ada"), (19 * DAY, 4, 3600, "bob")]
    rows += [(20 * DAY + 100 * step, 1, 10, "cyd") for step in range(20)]
    rows += [(21 * DAY, 4, 1000, "cyd"), (21 * DAY + 1, 4, 50, "ada"), (21 * DAY + 2, 4, 50, "bob")]
    submit, gpus, duration, user = zip(*rows, strict=True)
    jobs = Workload.from_columns(submit, gpus, duration=duration, user=user)
    site = Site.parse({"gpus": 4, "priority": {"fair_share": 1000, "half_life": half_life}})
    settings = Settings(gpus=4, site=site)
    waits = latest_waits(warmed_up(jobs, 2, 5, settings), settings, 2)
    assert waits == pytest.approx(latest_waits(jobs, settings, 2))
    assert ["ada", "bob"][np.argmin(waits)] == first


def after_a_long_job(duration, **first):
    """A job at 0, many short ones, and one that needs all four GPUs at 20,000."""
    submit = np.r_[0, 100.0 * np.arange(1, 200), 20_000]
    jobs = Workload.from_columns(
        submit, [3, *[1] * 199, 4], duration=[duration, *[10] * 200], recorded_start=submit
    )
    return replace(jobs, **{name: [x, *getattr(jobs, name)[1:]] for name, x in first.items()})


def test_the_rest_of_a_job_that_really_ran_is_not_refused():
    site = Site.parse({"gpus": 4, "qos": {"normal": {"max_wall": 100}}})
    settings = Settings(gpus=4, site=site)
    latest = warmed_up(after_a_long_job(30_000, time_limit=40_000), 1, 5, settings)
    assert latest_waits(latest, settings, 1) == pytest.approx([10_000], abs=0.01)


def test_a_preempted_job_holds_its_gpus_until_its_last_run_ends():
    latest = warmed_up(after_a_long_job(15_000, lost_runs="4000+6000"), 1, 5, POOL)
    assert latest_waits(latest, POOL, 1) == pytest.approx([5000], abs=0.01)


def test_a_preempted_jobs_run_time_is_not_known_before_its_last_run_ends():
    assert record_of(after_a_long_job(15_000, lost_runs="4000+6000"))["end"][0] == 25_000
