"""A change that was applied is part of today, month after month."""

from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune import Config, InputError, Settings, Site, recognised, with_installed
from queuetune.optimizer.advice.recorded import invents_waits
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.model.in_force import eras
from queuetune.simulator.simulator import Simulator
from queuetune.traces.sites.site_file import site_text
from queuetune.traces.sites.slurm import parse_slurm
from queuetune.usecases.fronts.measuring import Inquiry
from queuetune.usecases.installed import installed_of, mark_of
from tests.support.capped import HOUR, bursts, kueue, settings_of, settings_on, slurm

OPTIONS = queuetune.SearchOptions(evaluations=12)
JANUARY, DAY = 1_704_067_200, 24 * HOUR
TIERS = [{"name": "short", "weight": 4, "max_time": "1h"}, {"name": "long", "weight": 1}]
QUEUES = Config(mode="gang", queues=TIERS, points=2000)
RAISE = Config(mode="gang", site={"limits": {"user": {"jobs": 8}}})
BOTH = QUEUES.replace(site=RAISE.site)


def month(number):
    jobs = bursts(seed=number)
    return replace(jobs, submit_time=jobs.submit_time + JANUARY + 30 * DAY * number)


def starts(jobs, settings, policy="today"):
    return Simulator(jobs, settings).run(policy, False).start


def recorded(jobs, site, policy="today"):
    return replace(jobs, recorded_start=starts(jobs, settings_on(site), policy))


def search(db, jobs, settings, **more):
    return queuetune.optimize(db, jobs, settings, OPTIONS, **more).study


def stored(db, study, config):
    return Inquiry(db, study).point_of(config).id


def db_site(db, study):
    return queuetune.get_study(db, study).settings.site


def cap(jobs, **more):
    return slurm(limits={"user": {"jobs": jobs}}, **more)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """Study 1 is of the first month, whose record is that of the site's own rules."""
    with queuetune.Database(tmp_path_factory.mktemp("installed") / "q.db") as database:
        search(database, recorded(month(0), slurm()), settings_on(slurm()))
        yield database


@pytest.fixture(scope="module")
def both(db):
    return stored(db, 1, BOTH)


@pytest.mark.parametrize("site", [cap(4), cap(8), None])
def test_today_runs_as_the_point_did_on_a_site_from_before_or_after_or_on_none(db, both, site):
    jobs, old = month(1), settings_on(slurm())
    now = with_installed(db, Settings(gpus=16, site=site), both)
    assert (starts(jobs, now) == starts(jobs, old, BOTH)).all()
    assert (starts(jobs, now) != starts(jobs, old, RAISE)).any()
    assert (starts(jobs, now, "easy") == starts(jobs, settings_on(cap(8)), "easy")).all()
    record = installed_of(now)
    assert (record.point, record.since) == (both, month(0).submit_time[-1])
    assert with_installed(db, now, both) == now


def test_settings_alone_keep_the_installed_queues_and_other_queues_replace_them(db, both):
    jobs, old = month(1), settings_on(slurm())
    now = with_installed(db, old, both)
    lower = Config(site={"limits": {"user": {"jobs": 6}}})
    assert (starts(jobs, now, lower) == starts(jobs, old, QUEUES.replace(site=lower.site))).all()
    other = Config(queues=[{"weight": 1, "max_gpus": 1}, {"weight": 9}], points=500)
    assert (starts(jobs, now, other) == starts(jobs, old, other.replace(site=RAISE.site))).all()
    assert "It keeps the 2 queues installed today." in queuetune.export(lower, "slurm", now).how
    with pytest.raises(InputError, match="this is today's policy"):
        queuetune.export(Config.single_queue("gang"), "slurm", now)


def test_a_setting_that_somebody_has_set_otherwise_stays_with_a_notice(db, both):
    now = with_installed(db, settings_on(cap(5)), both)
    assert now.site.limits.user.jobs == 5
    assert any("to 8, but the site has 5" in x for x in Simulator(month(1), now).notices)


def test_the_site_file_keeps_all_that_is_known(db, both, tmp_path):
    change = Config(site={"priority": {"favor_small": True}, "limits": {"user": {"gpus": 9}}})
    site = with_installed(db, settings_on(slurm()), both)
    site = with_installed(db, site, stored(db, 1, change.replace(mode="gang"))).site
    assert site.installed.earlier
    (tmp_path / "site.yaml").write_text(site_text(site))
    assert queuetune.read_site(tmp_path / "site.yaml") == site
    assert "at most 1h get 2,000 priority points" in site_text(site)


def test_jobs_are_held_only_against_the_rules_that_they_ran_under(db, both):
    before, after = recorded(month(0), slurm()), recorded(month(1), slurm(), BOTH)
    now = with_installed(db, settings_on(slurm()), both)
    for jobs, count, earlier in (
        (before.followed_by(after), 600, False),
        (before.followed_by(after.take(slice(40))), 600, True),
    ):
        trust = check_trust(jobs, now)
        assert (trust.jobs, trust.before_change) == (count, earlier)
        assert trust.log_error < 0.05
    timeless = now.replace(site=now.site.replace(installed=now.site.installed.replace(since=None)))
    assert check_trust(before, timeless).log_error > 0.3


def test_a_history_on_a_clock_of_its_own_is_all_from_after_the_change(db):
    point = stored(db, search(db, bursts(days=12), settings_on(slurm())), BOTH)
    same, other = (with_installed(db, Settings(gpus=16), point, bursts(x, 12)) for x in (0, 1))
    assert (installed_of(same).since, installed_of(other).since) == (
        bursts(days=12).submit_time[-1],
        None,
    )


def test_advice_on_an_earlier_study_comes_from_a_small_one_that_is_made_once(db, cli):
    first = queuetune.advise(db, 1).point
    assert settings_of(first.config) == {"limits.user.jobs": 8}
    advice = queuetune.advise(db, 1, installed=first.id)
    assert advice.study != 1
    assert settings_of(advice.candidate.config).get("limits.user.jobs", 16) > 8
    assert (advice.trust.verdict, advice.trust.before_change) == ("good", True)
    waits = advice.recorded[0]
    assert "before the installed change" in waits.label
    assert waits.today == pytest.approx(waits.recorded, rel=0.05)
    assert not invents_waits(waits)
    url = db.url.render_as_string()
    again = cli("advise", 1, "--installed", first.id, "--db", url, "--json").json
    assert again["study"] == advice.study
    assert queuetune.advise(db, advice.study, installed=first.id).study == advice.study


def test_a_third_month_builds_on_both_changes_and_follows_the_second_up(db):
    queues = stored(db, 1, QUEUES)
    two = recorded(month(0), slurm()).followed_by(recorded(month(1), slurm(), QUEUES))
    study = search(db, two, Settings(gpus=16, predict_on="limit"), installed=queues, warm_start=1)
    front = queuetune.get_front(db, study)
    assert (front.trust.jobs, front.trust.verdict) == (600, "good")
    point = stored(db, study, RAISE)
    assert (
        "It keeps the 2 queues installed today." in queuetune.export_point(db, point, "slurm").how
    )

    with_queues = cap(8, installed={"queues": db_site(db, study).installed.queues})
    assert [recognised(db, x, [point]) for x in (with_queues, cap(8))] == [point, None]

    third = month(2)
    now = with_installed(db, settings_on(slurm()), point)
    assert (starts(third, now) == starts(third, settings_on(slurm()), BOTH)).all()
    assert [
        (x.settings.site.limits.user.jobs, len(x.settings.site.installed.queues))
        for x in eras(now, third)
    ] == [(8, 2), (4, 2), (4, 0)]

    # The change came only on the month's eleventh day.
    install = JANUARY + 70 * DAY - 1
    late = np.where(
        third.submit_time > install,
        starts(third, now),
        recorded(third, slurm(), QUEUES).recorded_start,
    )
    found = queuetune.follow_up(db, point, replace(third, recorded_start=late), since=install)
    assert (found.result, found.jobs) == ("came", 400)


def test_a_file_from_before_two_changes_gets_both(db):
    raised = stored(db, 1, RAISE)
    study = search(db, month(1), settings_on(slurm()), installed=raised)
    now = with_installed(db, settings_on(slurm()), stored(db, study, QUEUES))
    assert (now.site.limits.user.jobs, len(now.site.installed.queues)) == (8, 2)


def test_a_fits_cap_and_points_are_carried_over_to_the_real_settings(db):
    fitted = slurm(fitted={"until": JANUARY})
    point = stored(db, search(db, month(0), settings_on(fitted)), BOTH)
    weights = {"age": 5000, "fair_share": 5000, "qos": 10**6}
    qos = {"normal": {"user": {"jobs": 4}}, "debug": {"user": {"jobs": 4}}}
    now = with_installed(db, Settings(site=Site(gpus=16, priority=weights, qos=qos)), point).site
    assert [now.qos[name].user.jobs for name in qos] == [8, 4]
    assert now.limits.user.jobs is None
    assert [queue.points for queue in now.installed.queues] == [10_000, 2500]
    assert with_installed(db, Settings(gpus=32), point).site.fitted == fitted.fitted


def test_a_job_from_before_that_is_wider_than_an_installed_share_is_not_left_waiting():
    queues = [
        {"name": "short", "points": 9, "max_time": "1h"},
        {"name": "long", "points": 0, "max_share": 1 / 16},
    ]
    settings = settings_on(slurm(installed={"queues": queues}))
    with pytest.raises(InputError, match="wider than the share of its installed queue"):
        Simulator(month(0), settings)
    assert np.isfinite(starts(month(0), settings.replace(too_wide="drop"))).all()


def test_on_a_pool_today_is_the_configuration(db, both):
    jobs, pool = month(0), Settings(gpus=6, target="slurm", predict_on="limit")
    study = search(db, jobs, pool)
    config = Config(mode="gang", queues=TIERS, backfill="all", slurm_mapping="priority")
    point = stored(db, study, config)
    now = with_installed(db, Settings(gpus=6), point)
    assert (starts(jobs, now) == starts(jobs, pool, config)).all()
    assert (starts(jobs, now) != starts(jobs, pool, "easy")).any()
    advice = queuetune.advise(db, study, installed=point)
    assert advice.today == "today"
    assert advice.candidate is None or advice.candidate.config != config
    with pytest.raises(InputError, match="for gang mode"):
        with_installed(db, Settings(gpus=6, mode="elastic"), point)
    with pytest.raises(InputError, match="searched for one pool"):
        with_installed(db, settings_on(slurm()), point)
    with pytest.raises(InputError, match="searched on a site"):
        search(db, jobs, Settings(gpus=16), site="none", installed=both)


def test_a_point_of_another_scheduler_or_site_is_refused(db, both):
    with pytest.raises(InputError, match="is for Slurm, and this cluster runs Kueue"):
        with_installed(db, settings_on(kueue()), both)
    with_qos = slurm(qos={"high": {"priority": 1}})
    change = Config(mode="gang", site={"qos": {"high": {"priority": 2}}})
    point = stored(db, search(db, bursts(days=3), settings_on(with_qos)), change)
    with pytest.raises(InputError, match=r"does not suit this site: the site has no qos\.high"):
        with_installed(db, settings_on(slurm()), point)


def test_our_classes_in_a_history_are_no_jobs_own(db):
    jobs, site = month(0), kueue()
    point = stored(db, search(db, jobs, settings_on(site)), QUEUES)
    plain = starts(jobs, settings_on(site), QUEUES)
    # These are the wrong way round, so they would show if they counted.
    short = jobs.time_limit <= HOUR
    names, values = np.where(short, "ml-1-long", "ml-0-short"), np.where(short, 500.0, 2000.0)
    routed = replace(jobs, qos=names.astype(object), priority=values)
    assert (starts(routed, settings_on(site), QUEUES) != plain).any()
    assert (starts(routed, with_installed(db, settings_on(site), point, routed)) == plain).all()


def test_a_point_is_recognised_by_its_mark_or_its_values_and_never_by_its_id_alone(db, both):
    raised, mark = stored(db, 1, RAISE), mark_of(db, queuetune.get_point(db, both))
    queues = with_installed(db, settings_on(slurm()), both).site.installed.queues

    def read(mark, jobs=8, **more):
        return cap(jobs, installed={"queues": queues, "mark": mark}, **more)

    script = queuetune.export_point(db, both, "slurm").files["job_submit.lua"]
    assert recognised(db, parse_slurm(f"n1|gpu|idle|gpu:16\n{script}")) == both
    assert recognised(db, read(f"{both}-{'0' * 12}")) is None
    assert recognised(db, read(f"999999-{'0' * 12}")) is None
    # Release 0.2.0 left the id alone, and an export from a file leaves nothing.
    assert [
        recognised(db, read(str(x))) for x in (both, stored(db, 1, QUEUES.replace(points=7)))
    ] == [both, None]
    assert [recognised(db, read(None), x) for x in ([both], [])] == [both, None]
    assert [recognised(db, x, [raised]) for x in (cap(8), cap(4), cap(8, gpus=99))] == [
        raised,
        None,
        None,
    ]
    # With the mark, the site is from after the change, whatever its values.
    assert with_installed(db, settings_on(read(mark, jobs=4)), both).site.limits.user.jobs == 4
