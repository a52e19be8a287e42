from dataclasses import replace

import numpy as np
import pytest

from queuetune import Settings, Site, fit_site, read_trace
from queuetune.optimizer.site_fit import fit
from queuetune.simulator.experiments.checking import check_trust
from tests.support.known_sites import history_on

NODES = {"nodes": [{"count": 8, "gpus": 4}]}
FAIR = {"priority": {"fair_share": 5000, "age": 2000, "half_life": "2d"}}


@pytest.mark.parametrize(
    "known",
    [
        {"gpus": 32},
        NODES | FAIR,
        NODES | {"backfill": {"enabled": False}},
        NODES | FAIR | {"limits": {"user": {"jobs": 4}}},
        {"gpus": 32, "limits": {"user": {"gpus": 12}}},
        NODES | FAIR | {"limits": {"user": {"jobs": 5}, "accounts": {"team1": {"gpus": 10}}}},
    ],
    ids=["pool", "fair-share", "no backfill", "user's jobs", "user's GPUs", "user and account"],
)
def test_the_caps_of_a_known_site_are_found_and_no_others(known):
    site = Site.parse(known)
    report = fit_site(history_on(site, seed=1, jobs=2000), 32)
    assert (report.site.limits, report.site.qos, report.site.outages) == (site.limits, {}, ())
    assert report.trust.verdict == "good"


def test_a_cap_that_never_binds_is_not_found_but_the_size_and_an_outage_are():
    known = Site(gpus=32, limits={"user": {"jobs": 100}}, outages=[{"from": 1e5, "until": 2e5}])
    site = fit_site(history_on(known, seed=2, jobs=2000)).site
    assert (site.total_gpus, site.limits.user.jobs) == (32, None)
    assert [outage.until for outage in site.outages] == [2e5]


def test_a_history_without_users_can_be_fitted():
    jobs = history_on(Site(gpus=32, out_of_service=3), seed=1, jobs=800)
    nameless = replace(jobs, user=np.full(len(jobs), "", object))
    assert fit.fit_site(nameless, 32, quick=True).out_of_service == 3


def test_later_starts_do_not_reach_the_fit_and_later_jobs_are_admitted():
    jobs = history_on(Site(gpus=32, limits={"user": {"gpus": 12}}), seed=1, jobs=800)
    later = np.arange(len(jobs)) >= 400
    other = replace(jobs, recorded_start=jobs.recorded_start + 9999 * later)
    site = fit.fit_site(jobs, 32, quick=True)
    assert site.limits.user.gpus == 12
    assert fit.fit_site(other, 32, quick=True) == site
    wide = replace(jobs, gpus=np.r_[jobs.gpus[:-1], 20])
    assert fit.fit_site(wide, 32, quick=True).limits.user.gpus is None


def test_lonestar6_is_reproduced_on_jobs_that_the_fit_did_not_see(shared):
    report = fit_site(read_trace(shared / "data/sites/lonestar6.csv"), 228)
    assert report.site.limits.user.jobs == 8
    assert report.trust.log_error <= 0.85
    assert report.trust.rank_correlation >= 0.58
    assert 0.65 <= report.trust.mean_ratio <= 1.5
    near = report.site.near_fits()
    assert len({report.site, *near}) == len(near) + 1 > 1


def test_on_a_cluster_that_ran_easy_the_fit_is_no_worse_than_easy(shared):
    jobs = read_trace(shared / "data/sites/kth-sp2.swf").workload
    report = fit_site(jobs, 100)
    easy = Site(gpus=100, backfill={"reservations": 1, "window": "52w"}, fitted=report.site.fitted)
    assert report.trust.log_error <= check_trust(jobs, Settings(site=easy)).log_error
