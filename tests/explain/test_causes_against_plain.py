"""On seeded random sites and records, and on histories that the simulator made."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import queuetune
from benchmarks.known_sites import SITES, truth
from queuetune.simulator.analysis.waiting.causes import WaitCauses
from queuetune.simulator.analysis.waiting.schedule import Schedule
from queuetune.simulator.model.admission import never_admitted, shapes_of
from queuetune.simulator.model.sites.placement import placements
from queuetune.simulator.model.sites.site_rules import partitions_of
from tests.explain.plain import CAUSES, record_with_causes
from tests.simulator.sites.slurm_cases import random_site_case
from tests.simulator.sites.test_kueue_and_volcano import crowded_case
from tests.support.known_sites import history_on

SEEDS = 40


def random_case(scheduler, seed):
    slurm = scheduler == "slurm"
    jobs, settings, _ = random_site_case(seed) if slurm else crowded_case(seed, scheduler, 16)
    if jobs is None:
        return None
    # The plain count seats no job that must be spread over uneven nodes.
    shapes = zip(jobs.partition, shapes_of(jobs, settings.site), strict=True)
    ways = (placements(settings.site, partitions_of(settings.site, x)[0], y) for x, y in shapes)
    spread = np.array([slurm and not any(way.nodes for way in own) for own in ways])
    if (refused := never_admitted(jobs, settings.site) | spread).all():
        return None
    return jobs.take(~refused), settings.site


@pytest.mark.parametrize("scheduler", ["slurm", "kueue", "volcano"])
def test_each_job_gets_the_seconds_of_a_count_second_by_second(scheduler):
    seen = Counter()
    for seed in range(SEEDS):
        if case := random_case(scheduler, seed):
            jobs, expected = record_with_causes(*case, np.random.default_rng(seed))
            found = WaitCauses(Schedule.recorded(jobs, case[1]), case[1]).seconds
            assert {cause: found[cause].tolist() for cause in found} == expected, seed
            seen.update({cause: sum(seconds) for cause, seconds in expected.items()})
    assert min(seen[cause] for cause in CAUSES) > 20


@pytest.mark.parametrize("scheduler", ["slurm", "kueue", "volcano"])
def test_the_causes_add_up_to_the_wait_whatever_the_record(scheduler):
    """Starts that heed nothing, on jobs that the site may never admit."""
    for seed in range(SEEDS // 2):
        rng, site = np.random.default_rng(seed), (random_case(scheduler, seed) or [None])[-1]
        jobs = (random_case(scheduler, seed + 1) or random_case(scheduler, 0))[0]
        waits, held = rng.exponential(30, (2, len(jobs))) * (rng.random((2, len(jobs))) < 0.7)
        submit = 1.7e9 + jobs.submit_time
        jobs = replace(
            jobs,
            submit_time=submit,
            recorded_start=submit + waits,
            time_held=np.where(held, held, np.nan),
            gpus=np.where(rng.random(len(jobs)) < 0.2, 1 / 3, jobs.gpus),
        )
        found = queuetune.explain(jobs, site=site, priced=False)
        total = pytest.approx((waits + held).sum(), abs=1e-3)
        assert (found.wait_seconds, sum(found.causes.values())) == (total, total), seed
        assert sum(cap.seconds for cap in found.caps) <= found.causes["cap"] + 1e-3
        for groups in (found.by_week, found.by_kind, found.by_width, found.by_user or [found]):
            sums = {cause: sum(group.causes[cause] for group in groups) for cause in CAUSES}
            assert sums == pytest.approx(found.causes, abs=1e-3), seed


def test_little_is_unknown_where_jobs_share_nodes():
    site = queuetune.Site(nodes=[{"count": 6, "gpus": 8}], limits={"user": {"gpus": 16}})
    shares = queuetune.explain(history_on(site, 0, jobs=1500), site=site, priced=False).shares
    assert shares.get("unknown", 0) < 0.05 < min(shares[x] for x in ("cap", "full", "fragmented"))


@pytest.mark.parametrize("name", SITES)
def test_little_is_unknown_on_the_known_sites(name, shared):
    jobs, settings = truth(shared / "data", name, "early")
    found = queuetune.explain(jobs, site=settings.site, priced=False)
    assert found.causes["unknown"] < 0.05 * found.wait_seconds
