"""Where a job with no real priority stands among those that have one. Worked by hand.

One job of an hour has run for a minute on all four GPUs, so the next starts in 59 minutes.
"""

import pytest

from queuetune.scheduler.job import JobRequest
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.database import Database
from tests.scheduler.mirrors import DAY, HOUR, NOW, Watched, ended, job, running
from tests.scheduler.rig import Rig

NEXT = HOUR - 60
FAIR_SHARE = {"gpus": 4, "priority": {"fair_share": 10_000, "age": 1000}}


@pytest.fixture
def watch(tmp_path):
    with Database(tmp_path / "mirror.db") as db:
        yield lambda *past, **settings: Watched(db, past, **settings)


def waiting(user, count, priority, **fields):
    return [job(f"{user}{n}", user=user, priority=priority, **fields) for n in range(count)]


@pytest.mark.parametrize("priority", [1, 2500, 10_000, 4_294_901_000])
@pytest.mark.parametrize("settings", [{"site": FAIR_SHARE}, {"gpus": 4}], ids=["site", "pool"])
def test_a_seventh_like_job_goes_behind_the_six_whatever_the_scale(watch, settings, priority):
    mirror = watch(**settings)
    mirror.poll(running(1, account="lab"), *waiting("ada", 6, priority, account="lab"))
    for user in ("ada", ""):
        found = mirror.quote(user=user)
        assert found.predicted_start - NOW == NEXT + 6 * HOUR
        assert found.waiting_for.message.startswith("6 jobs wait ahead of it")


def test_a_user_with_waiting_jobs_keeps_their_place_among_other_users(watch):
    mirror = watch(site=FAIR_SHARE)
    # The site's rule alone would put Ada last, since she is the only one who has been charged.
    queue = [*waiting("ada", 2, 900), *waiting("bo", 3, 500), *waiting("cy", 1, 100)]
    mirror.poll(running(1), *queue)
    ahead = [(mirror.wait(user=user) - NEXT) / HOUR for user in ("ada", "bo", "cy")]
    assert ahead == [2, 5, 6]
    assert mirror.quote(user="bo").waiting_for.message == "5 jobs wait ahead of it."
    assert mirror.wait(user="bo", time_limit=HOUR / 2) == NEXT + 5 * HOUR


def test_a_new_job_lacks_the_points_that_its_users_jobs_have_gained_by_waiting(watch):
    mirror = watch(site=FAIR_SHARE)
    old = waiting("ada", 1, 3000, submitted=NOW - 7 * DAY)
    mirror.poll(running(1), *old, *waiting("bo", 2, 2500), *waiting("cy", 1, 1500))
    assert mirror.wait() == NEXT + 3 * HOUR


def test_a_higher_qos_gains_its_points_on_the_real_scale(watch):
    qos = {"normal": {}, "high": {"priority": 1}}
    mirror = watch(site={"gpus": 4, "qos": qos, "priority": {"fair_share": 10_000, "qos": 500}})
    mirror.poll(running(1), *waiting("ada", 3, 100), *waiting("bo", 2, 700))
    assert mirror.wait(qos="high") == NEXT + 2 * HOUR


def test_a_user_with_no_waiting_job_is_placed_among_the_others_by_past_use(watch):
    hours = {"bo": 2, "between": 4, "cy": 8, "heavy": 16}
    past = [ended(user, NOW - 2 * DAY, n * HOUR, user=user) for user, n in hours.items()]
    mirror = watch(*past, site=FAIR_SHARE)
    # Slurm counts many users whom the site does not know, so its figures are far from the rule's.
    mirror.poll(running(1, user="cy"), *waiting("bo", 2, 90), *waiting("cy", 3, 40))
    ahead = [(mirror.wait(user=user) - NEXT) / HOUR for user in ("new", "between", "heavy")]
    assert ahead == [0, 2, 5]


def test_a_new_user_does_not_pass_one_who_has_the_whole_fair_share(watch):
    mirror = watch(site=FAIR_SHARE)
    mirror.poll(running(1), *waiting("ada", 2, 10_000, submitted=NOW))
    assert mirror.wait(user="new") == NEXT + 2 * HOUR


def test_priorities_that_only_count_down_put_every_new_job_last(watch):
    mirror = watch(site={"gpus": 4})
    users = ["ada", "bo", "bo"]
    queue = [job(n, user=x, priority=900 - n, submitted=NOW - 9 + n) for n, x in enumerate(users)]
    mirror.poll(running("first"), *queue)
    assert mirror.wait() == mirror.wait(user="new") == NEXT + 3 * HOUR


def test_a_mirrored_job_with_no_priority_goes_with_its_like(watch):
    mirror = watch(site=FAIR_SHARE)
    told = mirror.poll(running(1), *waiting("ada", 2, 50), job("unranked", submitted=NOW - 1))
    assert told["unranked"].predicted_start - NOW == NEXT + 2 * HOUR


def test_on_kueue_a_new_job_goes_with_its_priority_class(watch):
    mirror = watch(gpus=4, scheduler="kueue")
    queue = [
        *waiting("a", 1, 100, qos="high"),
        *waiting("b", 2, 0),
        *waiting("c", 1, -5, qos="low"),
    ]
    mirror.poll(running(1), *queue)
    assert [(mirror.wait(qos=x) - NEXT) / HOUR for x in ("high", "", "low")] == [1, 3, 4]


def test_expected_arrivals_are_ranked_on_the_real_scale_too(watch):
    # Ada's jobs of yesterday are expected again from now on, one an hour, and so behind these.
    past = [ended(n, NOW - (n + 2) * HOUR) for n in range(60)]
    mirror = watch(*past, site=FAIR_SHARE, predict_on="learned")
    told = mirror.poll(running(1), *waiting("ada", 6, 20))
    assert told["ada5"].p90_basis == "learned"
    assert told["ada5"].predicted_start - NOW == NEXT + 5 * HOUR
    assert mirror.wait() == NEXT + 6 * HOUR


def test_an_account_is_charged_for_its_users_who_have_no_unfinished_job():
    accounts = {"a": {"users": {"ada": {}, "al": {}}}, "b": {"users": {"bo": {}}}}
    rig = Rig(site=Site.parse(FAIR_SHARE | {"accounts": accounts}))
    rig.run(DAY, gpus=4, duration=DAY, user="al")
    rig.start(4, HOUR, user="bo")
    rig.at(DAY + 600)
    ada, bo = (rig.cluster.submit(JobRequest(gpus=4, duration=HOUR, user=x)) for x in ("ada", "bo"))
    assert [rig.view(x).predicted_start - DAY for x in (bo, ada)] == [HOUR, 2 * HOUR]
