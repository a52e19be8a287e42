"""No promise is impossible: by hand, and on seeded random queues, cold and learned."""

import math
from itertools import pairwise

import numpy as np
import pytest

from queuetune.scheduler.predictions import playing
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.database import Database
from queuetune.usecases.live.setup import ClusterRequest
from tests.scheduler.mirrors import DAY, HOUR, NOW, Watched, ended, job, running
from tests.scheduler.rig import Rig

SLACK = 0.01
CLOSED = [(NOW + 5 * HOUR, NOW + 9 * HOUR), (NOW + 20 * HOUR, NOW + 3 * DAY)]
RULES = {
    "nodes": [{"count": 2, "gpus": 4, "type": "a100", "partitions": ["gpu"]}],
    "partitions": {"gpu": {"default": True, "max_wall": 12 * HOUR}},
    "priority": {"fair_share": 10_000, "age": 1000},
    "limits": {"users": {"cy": {"jobs": 1}}},
    "reservations": [{"from": since, "until": until} for since, until in CLOSED],
}
PREEMPTING = RULES | {"qos": {"normal": {"preempts": ["low"]}, "low": {"grace": 60}}}
CLUSTERS = {"pool": {"gpus": 8}, "site": {"site": RULES}, "preempting": {"site": PREEMPTING}}
USERS = ("ada", "bo", "cy")
# Each is dead in another way: by the scheduler's word, or by the site's rules alone.
HELD = {"state": "held", "reason": "DependencyNeverSatisfied"}
REFUSED = ({"time_limit": DAY}, {"gpu_type": "v100"}, {"partition": "gone"})


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("promises") / "mirror.db") as database:
        yield database


def request(rng):
    return {
        "gpus": int(rng.choice([1, 2, 4, 8])),
        "time_limit": int(rng.choice([1, 2, 6])) * HOUR,
        "user": str(rng.choice(USERS)),
        "qos": str(rng.choice(["normal", "normal", "low"])),
    }


def made_up_past(rng, count=90):
    """Its jobs came in bursts, and began far sooner than any queue would have let them."""
    past = []
    for number in range(count):
        asked, start = request(rng), NOW - 7 * HOUR - (number // 6) * 4 * HOUR - number
        run = asked["time_limit"] * rng.choice([0.01, rng.uniform(0.1, 1), 1])
        past.append(ended(number, start, round(run), int(rng.integers(300)), **asked))
    return past


def random_queue(rng, prefix):
    queue, free = [], 8
    for number in range(int(rng.integers(4, 25))):
        asked, name = request(rng), f"{prefix}-{number}"
        if number < 4 and asked["gpus"] <= free and asked["time_limit"] < 5 * HOUR:
            free -= asked["gpus"]
            queue.append(running(name, int(rng.integers(200, 3000)), **asked))
            continue
        asked |= {"priority": int(rng.integers(1, 9000)), "submitted": NOW - 100 + number}
        if rng.random() < 0.25:
            asked["not_before"] = NOW + int(rng.integers(1, 30 * HOUR))
        if queue and rng.random() < 0.35:
            asked["after"] = sorted({queue[at]["id"] for at in rng.integers(len(queue), size=2)})
        if rng.random() < 0.2:
            asked["duration"] = asked["time_limit"] // 3
        queue.append(job(name, **asked))
    return queue


def check(told, given, parents, closed):
    assert NOW <= told.predicted_start <= told.p90_start <= told.p90_finish
    assert told.predicted_start < told.predicted_finish <= told.p90_finish
    assert told.predicted_start >= given.get("not_before", NOW) - SLACK
    for parent in parents:
        assert told.predicted_start >= parent.predicted_finish - SLACK
        assert told.p90_start >= parent.p90_finish - SLACK
    for since, until in closed:
        for start in (told.predicted_start, told.p90_start):
            assert start >= until - SLACK or start + told.time_limit <= since + SLACK


def four_times(told):
    return told.predicted_start, told.p90_start, told.predicted_finish, told.p90_finish


@pytest.mark.parametrize("source", ["limit", "stated", "learned"])
@pytest.mark.parametrize("kind", CLUSTERS)
def test_no_promise_precedes_what_it_waits_for_and_the_dead_delay_nobody(
    db, kind, source, monkeypatch
):
    rng, closed = np.random.default_rng(len(kind + source)), [] if kind == "pool" else CLOSED
    past = made_up_past(rng) if source != "limit" else ()
    mirror = Watched(db, past, name=kind + source, predict_on=source, **CLUSTERS[kind])
    bases = set()
    for seed in range(8):
        if seed == 5:
            # From here on, plays give up half way, as in a very long queue.
            monkeypatch.setattr(playing, "_MOST_EFFORT", 300)
            monkeypatch.setattr(playing, "_MOST_EFFORT_FOR_A_NEWCOMER", 300)
        queue = random_queue(rng, seed)
        told = mirror.poll(*queue)
        for given in (one for one in queue if one["state"] == "waiting"):
            check(told[given["id"]], given, [told[x] for x in given.get("after", ())], closed)
            bases.add(told[given["id"]].p90_basis)
        asked, parent = request(rng), told[queue[rng.integers(len(queue))]["id"]]
        for awaited in ([], [parent.job]):
            found = mirror.quote(**asked, dependencies=awaited, widths=[8], time_limits=[HOUR])
            for one in (found, *found.alternatives):
                check(one, {}, [parent] if awaited else [], closed)

        before = four_times(mirror.quote(**asked))
        ways = [HELD, *(REFUSED if closed else ())]
        dead = [
            job(f"{seed}-dead{n}", **{"priority": 10**6, "submitted": NOW - 50} | way)
            for n, way in enumerate(ways)
        ]
        behind = [job(f"{x['id']}+", after=[x["id"]], submitted=NOW - 40) for x in dead]
        again = mirror.poll(*queue, *dead, *behind)
        for name, one in told.items():
            assert four_times(again[name]) == pytest.approx(four_times(one), abs=SLACK)
        assert four_times(mirror.quote(**asked)) == pytest.approx(before, abs=SLACK)
        # They leave as if they had never run, so that the past stays as it was.
        mirror.poll(*({**one, "state": "cancelled", "started": None} for one in queue))
    assert ("learned" in bases) >= (source == "learned")


def hours_in_turn(count, waits, spread=0):
    """Each took all four GPUs for about an hour."""
    rng = np.random.default_rng(count)
    return [
        ended(n, NOW - (n + 26) * HOUR, HOUR - int(rng.integers(spread + 1)), waits(n, rng))
        for n in range(count)
    ]


PASTS = {
    "never waited": hours_in_turn(80, lambda n, rng: 0),
    "in bursts": hours_in_turn(85, lambda n, rng: (84 - n) % 4 * HOUR),
    "waited at random": hours_in_turn(90, lambda n, rng: int(rng.integers(9 * HOUR)), spread=200),
}


@pytest.mark.parametrize("past", PASTS)
def test_what_is_learned_leaves_each_job_its_turn(db, past):
    mirror = Watched(db, PASTS[past], name=past.replace(" ", "-"), gpus=4, predict_on="learned")
    for users in (["ada"] * 8, USERS * 2):
        queue = [job(f"{len(users)}-{n}", user=user) for n, user in enumerate(users)]
        told = mirror.poll(running(1), *queue)
        line = [told["1"], *(told[one["id"]] for one in queue), mirror.quote()]
        assert {one.p90_basis for one in line} == {"learned"}
        for turn, one in enumerate(line[1:], 1):
            assert one.predicted_start >= line[0].predicted_finish
            assert one.predicted_start >= NOW - 60 + turn * (HOUR - 200)
        for earlier, later in pairwise(line[1:] if len(set(users)) == 1 else ()):
            assert later.predicted_start >= earlier.predicted_start + HOUR - 200
            assert later.p90_start >= earlier.p90_start + HOUR - 200
            assert later.predicted_finish > earlier.predicted_finish


def never_waited(db, name, **settings):
    """Its past jobs came all at once and began at once, as no play would have had them."""
    past = [ended(n, NOW - (n // 17 + 2) * DAY + n) for n in range(85)]
    return Watched(db, past, name=name, predict_on="learned", **settings)


def hours_until(told):
    assert {one.p90_basis for one in told} == {"learned"}
    return [round((one.predicted_start - NOW) / HOUR) for one in told]


@pytest.mark.parametrize(
    ("name", "limits", "users"),
    [
        ("user-jobs", {"user": {"jobs": 2}}, ["ada"] * 6),
        ("user-gpus", {"user": {"gpus": 8}}, ["ada"] * 6),
        ("account", {"accounts": {"lab": {"gpus": 8}}}, USERS * 2),
    ],
)
def test_what_is_learned_keeps_to_the_caps(db, name, limits, users):
    mirror = never_waited(db, name, site={"gpus": 32, "limits": limits})
    queue = [job(n, user=user, account="lab") for n, user in enumerate(users, 1)]
    told = mirror.poll(running("all", gpus=32, user="di"), *queue)
    assert hours_until([told[str(one["id"])] for one in queue]) == [1, 1, 2, 2, 3, 3]
    found = mirror.quote(account="lab", widths=[8])
    assert hours_until([found, *found.alternatives]) == [4, 4]


def test_what_is_learned_lets_no_job_pass_its_users_own_by_asking_a_little_differently(db):
    mirror = never_waited(db, "differing", gpus=8)
    queue = [job(n, time_limit=HOUR + n) for n in range(1, 7)]
    told = mirror.poll(running("all", gpus=8, user="di"), *queue)
    assert hours_until([told[str(one["id"])] for one in queue]) == [1, 1, 2, 2, 3, 3]
    found = mirror.quote(widths=[2, 8])
    assert hours_until([found, *found.alternatives]) == [4, 4, 4]


def test_beyond_the_end_of_a_play_a_cap_still_spaces_a_users_jobs(db, monkeypatch):
    monkeypatch.setattr(playing, "_MOST_EFFORT", 100)
    site = {"gpus": 64, "limits": {"user": {"gpus": 2}}}
    told = Watched(db, name="capped", site=site).poll(job("a", gpus=1, tasks="0-99"))
    assert math.isclose(told["a_99"].predicted_start - NOW, 49 * HOUR, abs_tol=HOUR)


@pytest.mark.parametrize(("mode", "victims_finish"), [("requeue", 1180), ("cancel", 1000)])
def test_a_grace_time_that_has_begun_counts_only_for_its_rest(mode, victims_finish):
    qos = {"normal": {"preempts": ["low"]}, "low": {"grace": 30, "preempt_mode": mode}}
    rig = Rig(site=Site.parse({"gpus": 4, "qos": qos}))
    victim = rig.start(4, 1000, qos="low")
    preemptor = rig.at(100).submit(4, 50)
    assert rig.at(120).view(preemptor).predicted_start == 130
    assert rig.view(victim).predicted_finish >= victims_finish


def test_a_submitted_job_that_the_site_refuses_delays_nobody_and_goes_last():
    rig = Rig(site=Site.parse({"gpus": 4, "qos": {"brief": {"max_wall": 10}}}))
    rig.start(4, 100)
    dead = rig.submit(4, 5000, qos="brief", time_limit=5000)
    behind = rig.submit(4, 5000, dependencies=[dead.id])
    last, dead, behind = map(rig.view, (rig.submit(4, 100), dead, behind))
    assert (last.predicted_start, last.promised_start) == (100, 100)
    assert last.predicted_finish <= dead.predicted_start
    assert dead.predicted_finish <= behind.predicted_start


def test_a_user_whose_last_job_no_longer_fits_the_site_is_still_charged(db):
    site = {"nodes": [{"count": 2, "gpus": 4}], "priority": {"fair_share": 1000}}
    mirror = Watched(db, [ended(1, NOW - DAY, gpus=8, user="bo")], name="shrunk", site=site)
    mirror.clusters.set_up("shrunk", ClusterRequest(site=site | {"nodes": [{"gpus": 4}]}))
    mirror.poll(running(1), job(2, priority=10))
    assert (mirror.wait(user="new"), mirror.wait(user="bo")) == (HOUR - 60, 2 * HOUR - 60)


def test_a_quote_is_kept_back_with_the_users_like_jobs(db):
    mirror = Watched(db, name="budget", gpus=4)
    spent = job(1, gpus=2, reason="AssocGrpGRESMinutes")
    mirror.poll(spent | {"scheduler_start": NOW + DAY})
    found = mirror.quote(gpus=2, widths=[1], time_limits=[60])
    assert [x.predicted_start - NOW for x in (found, *found.alternatives)] == [DAY, 0, 0]
    assert mirror.wait(user="bo") == 0
    mirror.poll(spent)
    assert mirror.quote().notices == (
        "Your job 1 is kept back (AssocGrpGRESMinutes), so a job like it may wait far longer than "
        "this says.",
    )
