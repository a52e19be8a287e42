import pytest

from queuetune.base.errors import InputError
from queuetune.base.words import format_times
from queuetune.optimizer.advice.phrases import interval_in_words
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import (
    describe_config,
    describe_rules,
    format_change,
    format_duration,
)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (1.234, "1.23s"), (59.97, "1m"), (3599.6, "1h"), (11520, "3h 12m"), (9e4, "1d 1h")],
)
def test_durations_read_at_a_glance(seconds, text):
    assert format_duration(seconds) == text


def test_a_list_with_bad_entries_is_not_also_called_empty():
    with pytest.raises(InputError, match=r"^queues\.0\.max_size: [^;]*$"):
        Config.parse({"queues": [{"weight": 1, "max_size": "big"}]})
    with pytest.raises(InputError, match="at least 1 item"):
        Config.parse({"queues": []})


def test_a_configuration_in_plain_words():
    config = Config(queues=[{"weight": 19, "max_size": 1620}, {"weight": 1}])
    assert describe_config(config) == [
        "jobs up to 27 GPU-minutes get 95% of the cluster",
        "all other jobs get 5% of the cluster",
    ]


def test_bounds_are_inclusive_and_a_job_with_no_estimate_goes_last():
    bounded = {"weight": 1, "max_size": 100, "max_gpus": 2, "min_scaling": 0.5}
    config = Config(queues=[bounded, {"weight": 1}])
    assert config.route(100, 50, 2, 0.5) == 0
    others = [(100.1, 2, 0.5), (100, 3, 0.5), (100, 2, 0.49), (None, 1, 1)]
    assert [config.route(size, 50, *shape) for size, *shape in others] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("queues", "cause"),
    [
        ([{"weight": 1, "max_size": 5}], "remove its bounds"),
        ([{"weight": 0}], "weight"),
        ([{"weight": float("nan")}], "weight"),
        ([{"weight": 1, "name": "a"}, {"weight": 1, "name": "a"}], "two queues are named"),
        ([{"weight": 1, "max_sise": 5}], "max_sise"),
    ],
)
def test_a_bad_configuration_names_its_fault(queues, cause):
    with pytest.raises(InputError, match=cause):
        Config.parse({"version": 1, "queues": queues})


def test_metric_names():
    names = ["JCT", "p99.90_prederr", "median_wait", "utilization"]
    assert [Metric.parse(name).name for name in names] == [
        "avg_jct",
        "p99.9_prederr",
        "p50_wait",
        "utilization",
    ]
    with pytest.raises(InputError, match="Did you mean prederr"):
        Metric.parse("avg_preder")
    with pytest.raises(InputError, match="Unknown measure"):
        Metric.parse("p101_jct")


def test_work_follows_the_curve_which_stays_level_past_its_end():
    workload = Workload.from_columns(
        [5, 0, 0],
        [8, 1.5, 4],
        duration=[10, 10, 10],
        model=["net", "net", "other"],
        speedups=Speedups({"net": [1, 1.5]}),
    )
    assert workload.work.tolist() == [12.5, 40, 15]
    assert workload.unknown_models() == ["other"]


@pytest.mark.parametrize("duration", [0, -1, float("nan"), float("inf"), 1e300])
def test_a_bad_number_names_its_job(duration):
    with pytest.raises(InputError, match="Job 'b' has duration"):
        Workload.from_columns([0, 1], [1, 1], duration=[1, duration], job_id=["a", "b"])


@pytest.mark.parametrize(
    ("target", "mapping", "sharing", "overtaking"),
    [
        (None, None, "lends", "if that does not delay it"),
        ("kueue", None, "lends", "even if that delays it"),
        ("volcano", None, "lends", "even if that delays it"),
        ("slurm", "priority", "only set the order", "if that does not delay it"),
        ("slurm", "caps", "never lent", "if that does not delay it"),
    ],
)
def test_rules_are_told_as_the_target_applies_them(target, mapping, sharing, overtaking):
    queues = [{"weight": 9, "max_size": 60}, {"weight": 1}]
    config = Config(mode="gang", queues=queues, backfill="all", slurm_mapping=mapping)
    rules = describe_rules(config, target)
    assert sharing in rules[0]
    assert overtaking in rules[1]


def test_weights_are_told_as_the_scheduler_applies_them():
    config = Config(queues=[{"weight": 1, "max_gpus": 2}, {"weight": 4}])
    assert describe_config(config, "slurm")[0] == "jobs at most 2 GPUs wide get place 2 in line"
    overlay = config.replace(points=2000)
    assert describe_config(overlay)[1] == "all other jobs get 2,000 priority points"
    assert describe_config(config.replace(points=4))[0].endswith(" get 1 priority point")
    assert "lends" not in " ".join(describe_rules(overlay))


@pytest.mark.parametrize(
    ("ratio", "times", "change"),
    [
        (1e-6, "under 0.01×", "−100%"),
        (0.85, "0.85×", "−15%"),
        (2.54, "2.5×", "2.5×"),
        (37.2, "37×", "37×"),
        (519_271.5, "over 100×", "over 100×"),
        (float("inf"), "over 100×", "over 100×"),
    ],
)
def test_a_ratio_has_no_more_digits_than_it_can_mean(ratio, times, change):
    assert (format_times(ratio), format_change(ratio)) == (times, change)


def test_sentences_give_no_ratio_to_next_to_nothing():
    gain = PairedGain(ratio=519_271.5, low=4e5, high=6e5, today=0, point=519_271.5)
    assert interval_in_words(gain) == "over 100×"
    said = Trust(verdict="poor", policy="easy", jobs=9, log_error=9, mean_ratio=8e4).summary
    assert "more than a factor of 100 from the recorded ones, and average over 100× as" in said
