import numpy as np
import pytest

from queuetune.scheduler import ledger
from queuetune.scheduler.answers.accuracy import accuracy
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import Expectation
from queuetune.scheduler.predictions.calibration import measured_stretch, ninety_percent
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.traces import generate
from tests.scheduler.rig import SMALL_AND_LARGE, Rig
from tests.support.replay import cluster_spec, replay

EXPECTATION = Expectation(study=1, point=2, prederr=5)


def p90(rig, **fields):
    quote = rig.quote(**fields)
    return round(quote.p90_jct / quote.predicted_jct, 1), quote.p90_basis


def test_a_default_stands_in_until_a_queue_has_ten_jobs_of_its_own():
    rig = Rig(config={"queues": SMALL_AND_LARGE}, expectation=EXPECTATION)
    for _ in range(9):
        rig.run(30, duration=10)
    assert p90(rig) == (6, "default")
    assert rig.quote(duration=80, time_limit=90).p90_jct == 90 + LIMIT_GRACE
    rig.run(30, duration=10)
    assert p90(rig) == (3, "learned")
    assert p90(rig, duration=1000) == (6, "default")


@pytest.mark.parametrize("mode", ["elastic", "gang"])
def test_the_first_jobs_of_a_cluster_keep_their_time_on_poor_estimates(mode):
    kept = []
    for seed in range(10):
        workload = generate("small", jobs=12, load=0.7, seed=seed)
        settings = Settings(gpus=64, mode=mode, estimates="noisy", noise_seed=seed)
        live = replay(workload, settings, cluster_spec(workload, settings, Config.single_queue()))
        kept.append(live.finish <= live.p90)
    assert 0.85 <= np.mean(kept) <= 0.97


@pytest.mark.parametrize(("took", "promised"), [(100, 802), (900, 902), (1100, 1110)])
def test_a_learned_guess_moves_to_what_jobs_needed_but_not_below_the_low_one(took, promised):
    guess, age = np.full(50, 1000.0), np.full(50, took)
    stretch = measured_stretch(guess, np.inf, age, np.zeros(50), room=guess - 800)
    _, finish = ninety_percent((0, 0), (800, 1000), stretch, np.inf)
    assert finish == pytest.approx(promised)


def test_early_jobs_do_not_lower_a_single_predicted_time():
    rig = Rig()
    for _ in range(20):
        rig.run(10, duration=100)
    quote = rig.quote(duration=100)
    assert quote.p90_jct == pytest.approx(1.01 * quote.predicted_jct)


def test_a_new_configuration_starts_its_evidence_afresh():
    rig = Rig()
    for _ in range(10):
        rig.run(10, duration=10)
    rig.cluster.reconfigure(rig.cluster.spec.replace(grace_period=1))
    assert p90(rig) == (1, "learned")
    rig.cluster.reconfigure(rig.cluster.spec.replace(config=Config(queues=SMALL_AND_LARGE)))
    assert p90(rig) == (6, "default")


def test_late_jobs_count_before_they_finish():
    rig = Rig(gpus=64)
    for _ in range(20):
        rig.run(10, duration=10)
    for _ in range(20):
        rig.start(duration=10)
    rig.at(rig.cluster.now + 50)
    assert p90(rig)[0] > 5


@pytest.mark.parametrize("mode", ["elastic", "gang"])
def test_about_nine_jobs_in_ten_meet_the_time_and_none_is_told_of_the_future(mode):
    workload = generate("small", jobs=800, load=0.7, seed=5)
    settings = Settings(gpus=64, mode=mode, estimates="noisy", sigma=0.5)
    spec = cluster_spec(workload, settings, Config(queues=[{"weight": 1}]))
    whole = replay(workload, settings, spec)
    assert 0.87 <= np.mean(whole.finish <= whole.p90) <= 0.96
    assert np.mean(whole.finish <= whole.promised) < 0.7
    assert (
        replay(workload.take(slice(150)), settings, spec).p90.tolist() == whole.p90[:150].tolist()
    )


def test_a_server_that_starts_late_has_learned_the_same(monkeypatch):
    monkeypatch.setattr(ledger, "REMEMBERED_JOBS", 12)
    rig = Rig()
    for seconds in range(40, 10, -1):
        rig.run(seconds, name=f"job {seconds // 4}")
    late = Cluster("test", rig.cluster.spec, list(rig.jobs.values())[-12:]).ledger
    for learned in (rig.cluster.ledger, late):
        assert learned.promises(0, 0)[2].tolist() == learned.record["run"].tolist()
        assert learned.record["run"].tolist() == list(range(22, 10, -1))
        assert learned.median_duration() == 16.5
        assert np.isnan(learned.last_durations("", "job 6")).all()
        assert learned.last_durations("", "job 5") == (20, 21)


@pytest.mark.parametrize(
    ("seconds", "drifted"),
    [
        ([104, 93] * 20, False),
        ([150, 125] * 20, True),
        ([150] * 29, False),
        ([100] * 39 + [9e4], False),
    ],
    ids=["as predicted", "far off", "too few", "one wild job"],
)
def test_drift_from_the_studys_error(seconds, drifted):
    rig = Rig(expectation=EXPECTATION)
    for one in seconds:
        rig.run(one, duration=100)
    scores = accuracy(rig.cluster)
    assert (scores.drifted, "queuetune retune test" in scores.message) == (drifted, drifted)
    assert scores.avg_prederr == pytest.approx(np.abs(np.array(seconds) - 100).mean())
    assert [job.finish - job.submitted for job in scores.jobs] == seconds


def test_coverage_and_width_are_given_by_predicted_wait():
    rig = Rig()
    assert (accuracy(rig.cluster).p90_width, accuracy(rig.cluster).by_predicted_wait) == (None, ())
    first, second = rig.start(4, None, time_limit=7140), rig.submit(4, None, time_limit=540)
    rig.at(3000).report(first, "finished")
    rig.report(second, "started")
    rig.at(15_600).report(second, "finished")
    scores = accuracy(rig.cluster)
    # With the grace after each limit, they were promised 7,200 s and 7,800 s.
    assert [tuple(dict(group).values()) for group in scores.by_predicted_wait] == [
        ("under 10 minutes", 1, 1, 2.4),
        ("1 to 6 hours", 1, 0, 0.5),
    ]
    assert scores.p90_width == pytest.approx(1.45)
    assert "A 90% time was typically 1.4 times the real one." in scores.message
