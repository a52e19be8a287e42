from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest

from queuetune import ReadOptions, Settings, Site, Workload, fit_site, read_trace
from queuetune.optimizer.site_fit import fit
from queuetune.optimizer.site_fit.record import Record
from queuetune.optimizer.site_fit.scoring import Evidence, Scorer
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.site_wording import describe_site
from tests.support.known_sites import changing_history, history_on, recorded_on

NODES = {"nodes": [{"count": 8, "gpus": 4}]}
FAIR = {"priority": {"fair_share": 5000, "age": 2000, "half_life": "2d"}}
EASY = {"backfill": {"reservations": 1, "window": "52w"}}
FIVE = {
    "lonestar6.csv": 228,
    "lonestar6-2022.csv": 228,
    "kth-sp2.swf": 100,
    "cerit-2013.csv": 1536,
    "hpc2n-2002.csv": 240,
}


@cache
def fitted(path, gpus, gpus_per_node=None):
    jobs = read_trace(path, ReadOptions(gpus_per_node=gpus_per_node)).workload
    return jobs, fit_site(jobs, gpus)


def test_jobs_without_gpus_change_no_fit_and_lost_runs_held_their_gpus():
    def history(*more):
        rows = sorted([*((100 * n, 2, 50, "") for n in range(60)), *more])
        submit, gpus, duration, lost = zip(*rows, strict=True)
        return Workload.from_columns(
            submit, gpus, duration=duration, recorded_start=submit, lost_runs=lost
        )

    plain = fit.fit_site(history(), quick=True)
    others = [(100 * n + 1, 0, 5000, "") for n in range(-20, 20)]
    assert fit.fit_site(history(*others), quick=True) == plain
    # Its last run falls between the others' runs, but its first beside one.
    requeued = fit.fit_site(history((60, 2, 10, "60+40")), quick=True)
    assert (plain.total_gpus, requeued.total_gpus) == (2, 4)


def capped(jobs):
    return Site(gpus=64, limits={"user": {"jobs": jobs}})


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
    assert (report.site.backfill.enabled, report.site.fitted.since) == (site.backfill.enabled, None)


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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (capped(10), capped(4)),
        (capped(4), Site(gpus=64)),
        (Site(gpus=64, out_of_service=14), Site(gpus=64)),
    ],
    ids=["a cap is lowered", "a cap is lifted", "nodes are added"],
)
def test_a_history_that_changes_character_is_fitted_on_its_recent_part(before, after):
    jobs = changing_history(before, after, seed=4, jobs=3000, at=900)
    report = fit_site(jobs, 64)
    assert (report.site.limits, report.site.out_of_service) == (after.limits, 0)
    assert abs(np.searchsorted(jobs.submit_time, report.site.fitted.since) - 900) < 250
    assert check_trust(jobs.take(slice(900, None)), Settings(site=report.site)).verdict == "good"
    assert "so only later jobs were fitted" in report.description[-1]


def test_waits_with_no_known_cause_do_not_turn_backfill_off():
    jobs = history_on(Site.parse({"gpus": 32} | FAIR), seed=3, jobs=2000)
    held = np.random.default_rng(0).random(len(jobs)) < 0.1
    # They seem to have been submitted a day before they could run.
    columns = jobs.columns() | {"submit_time": jobs.submit_time - 86_400 * held}
    order = np.argsort(columns["submit_time"], kind="stable")
    jobs = Workload(**{name: x[order] for name, x in columns.items()}, speedups=None)
    site = fit.fit_site(jobs, 32)
    assert (site.backfill.enabled, site.out_of_service) == (True, 0)


def test_gpus_that_the_later_jobs_need_are_not_out_of_service():
    small = history_on(Site(gpus=64, out_of_service=32), seed=1, jobs=600, load=0.4)
    grown = history_on(Site(gpus=64), seed=2, jobs=2400)
    grown = replace(grown, submit_time=grown.submit_time + small.submit_time[-1] + 1)
    jobs = small.followed_by(recorded_on(Site(gpus=64), grown))
    report = fit_site(jobs, 64, until=grown.submit_time[0])
    assert report.site.out_of_service == 0
    assert report.trust.mean_ratio < 3


def test_a_gain_in_one_stretch_is_no_evidence_and_a_growing_queue_diverges():
    submit = np.arange(1200) * 100.0
    jobs = Workload.from_columns(
        submit, np.ones(1200), duration=np.ones(1200), recorded_start=submit + 3000
    )
    score = Scorer(Record(jobs), effort=1).score_waits
    usual, steady = score(np.full(1200, 1000.0)), score(np.full(1200, 1100.0))
    lucky = score(np.r_[np.full(100, 3000.0), np.full(1100, 1000.0)])
    evidence = Evidence(gain=0.02, doubt=1)
    assert lucky.loss < steady.loss
    assert lucky.margin_over(usual, evidence) < 0 < steady.margin_over(usual, evidence)
    assert not usual.diverges
    assert score(np.r_[np.full(1000, 3000.0), np.linspace(3000, 30_000, 200)]).diverges


def test_the_last_starts_that_a_fit_sees_are_no_outage():
    jobs = history_on(Site(gpus=32), seed=1, jobs=800)
    until = jobs.submit_time[400]
    last = [400 - 1 - list(jobs.user[399::-1]).index(user) for user in ("u0", "u1", "u2")]
    late = jobs.recorded_start.copy()
    late[last] = until + 5 * 86_400
    assert fit.fit_site(replace(jobs, recorded_start=late), 32, quick=True).outages == ()


def test_near_fits_really_differ_and_give_points_the_same_worth():
    site = fit.fit_site(history_on(capped(3), seed=1, jobs=800, load=0.2), 64)
    fits = [site, *site.near_fits()]
    assert len(fits) == 4
    assert all(abs(x.priority_scale - site.priority_scale) <= 2 for x in fits)
    assert all(x.backfill.enabled and x.backfill.reservations != 0 for x in fits)
    for one, other in combinations(fits, 2):
        moved = [
            abs(getattr(one.priority, name) - getattr(other.priority, name))
            for name in ("age", "fair_share", "size")
        ]
        assert (
            max(moved) > 0.3 * site.priority_scale
            or one.priority.favor_small != other.priority.favor_small
            or one.backfill.reservations != other.backfill.reservations
        )


def test_fitted_rules_are_not_described_as_the_real_ones():
    site = Site.parse({"gpus": 32, "out_of_service": 1} | FAIR)
    words = describe_site(site.replace(fitted={"since": 1_678_780_800, "until": 1.7e9}))
    assert set(words) & set(describe_site(site)) == {"32 GPUs in one pool."}
    assert sum(sentence.startswith("In the model, ") for sentence in words) == 3
    assert any("not the scheduler's real settings" in sentence for sentence in words)
    assert "before about 2023-03-14 08:00 UTC" in words[-1]


def test_the_waits_of_jobs_that_had_not_ended_count():
    jobs = history_on(capped(3), seed=1, jobs=800)
    marked = replace(jobs, background=np.arange(800) % 10 == 9)
    until = jobs.submit_time[400]
    assert fit.fit_site(marked, 64, until=until) == fit.fit_site(jobs, 64, until=until)


@pytest.mark.parametrize("count", [20, 700])
@pytest.mark.parametrize(
    "odd",
    [
        lambda jobs: {"recorded_start": jobs.submit_time},
        lambda jobs: {"recorded_start": jobs.submit_time - 50},
        lambda jobs: {"recorded_start": jobs.submit_time + 1e8},
        lambda jobs: {"submit_time": jobs.submit_time * 0},
        lambda jobs: {"time_limit": jobs.time_limit * np.nan},
        lambda jobs: {"gpus": jobs.gpus / 10, "nodes": jobs.nodes * np.nan},
        lambda jobs: {"gpus": jobs.gpus * 0 + 32, "nodes": jobs.nodes * np.nan},
        lambda jobs: {"background": np.arange(len(jobs)) < len(jobs) - 1},
        lambda jobs: {"qos": jobs.user, "partition": jobs.account, "gpu_type": jobs.account},
    ],
    ids=[
        "no waits",
        "early starts",
        "years of waiting",
        "all at once",
        "no limits",
        "parts of GPUs",
        "far too small",
        "one scored job",
        "many names",
    ],
)
def test_an_odd_history_gets_a_site_that_runs_it(odd, count):
    jobs = history_on(Site.parse(NODES), seed=1, jobs=count)
    jobs = replace(jobs, **odd(jobs))
    site = fit.fit_site(jobs, 32 if count > 20 else None, until=np.inf, quick=True)
    assert check_trust(jobs, Settings(site=site)).log_error is not None


def test_lonestar6_is_reproduced_on_jobs_that_the_fit_did_not_see(shared):
    _, report = fitted(shared / "data/sites/lonestar6.csv", 228)
    assert report.site.limits.user.jobs == 8
    assert report.trust.log_error <= 0.85
    assert report.trust.rank_correlation >= 0.58
    assert 0.65 <= report.trust.mean_ratio <= 1.5
    near = report.site.near_fits()
    assert len({report.site, *near}) == len(near) + 1 > 1


def test_on_a_cluster_that_ran_easy_the_fit_is_no_worse_than_easy(shared):
    jobs, report = fitted(shared / "data/sites/kth-sp2.swf", 100)
    easy = Site(gpus=100, backfill={"reservations": 1, "window": "52w"}, fitted=report.site.fitted)
    assert report.trust.log_error <= check_trust(jobs, Settings(site=easy)).log_error


def test_on_production_histories_the_fit_keeps_backfill_and_beats_easy(shared):
    errors = []
    for name, gpus in FIVE.items():
        jobs, report = fitted(shared / "data/sites" / name, gpus)
        easy = Site.parse({"gpus": gpus, "fitted": report.site.fitted} | EASY)
        errors.append(report.trust.log_error)
        assert errors[-1] <= check_trust(jobs, Settings(site=easy)).log_error + 0.03, name
        assert report.site.backfill.enabled, name
        assert report.trust.mean_ratio < 2, name
    assert np.mean(errors) <= 1.08


def test_a_history_that_was_quiet_at_first_can_be_trusted_when_it_is_busy(shared):
    _, report = fitted(shared / "data/sites/lonestar6-raw.txt", 228, 3)
    assert (report.site.backfill.enabled, report.trust.verdict) == (True, "fair")
