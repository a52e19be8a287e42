import io
import re

import pytest

from queuetune import InputError
from queuetune.simulator.model.sites.entitlements import Cap
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.ordering import BackfillRules, Priority
from queuetune.traces.sites.slurm import parse_slurm, read_slurm
from tests.support.server import EXAMPLES

DUMP = (EXAMPLES / "slurm.txt").read_text()


def with_settings(**settings):
    text = DUMP
    for name, value in settings.items():
        text = re.sub(rf"(?m)^{name} .*\n", "", text) + f"{name} = {value}\n"
    return parse_slurm(text)


def left_out(site):
    return " ".join(site.not_modelled)


def test_the_dumps_give_the_site_in_any_order_and_in_several_files():
    site = parse_slurm(DUMP)
    assert site.nodes == (NodeGroup(count=4, gpus=8, type="a100", partitions=["gpu"]),)
    assert site.priority == Priority(age=1000, fair_share=10_000, half_life="14d")
    assert site.backfill == BackfillRules(window="2d")
    assert site.qos["normal"].user == Cap(jobs=6)
    assert (site.partitions["gpu"].default_time, site.partitions["gpu"].billing) == (3600, 1)
    parts = re.split(r"(?m)^(?=PartitionName|NODELIST|Name\||Cluster\|)", DUMP)
    files = [io.BytesIO(part.replace("\n", "\r\n").encode("utf-16")) for part in reversed(parts)]
    assert read_slurm(files) == site


def test_tables_without_headers_are_read_by_their_width():
    site = parse_slurm(
        "a1|gpu*|mixed|gpu:a100:8(S:0,1),shard:16\na1|debug|mixed|gpu:a100:8(S:0,1)\n"
        "b1|gpu|drained*|gpu:2\nc1|cpu|idle|(null)\n"
        "high|5|OverPartQOS|2.000000||gres/gpu=12||gres/gpu=4|2-00:00:00|cpu=9,gres/gpu=8|3||\n"
        "vision|root|||10|gres/gpu=16|||||normal|\nnets|vision|||parent||||||normal|\n"
        "nets||ana||1|||4|gres/gpu=2||high|\n"
    )
    assert [(x.gpus, x.type, x.partitions) for x in site.nodes] == [
        (8, "a100", ("debug", "gpu")),
        (2, None, ("gpu",)),
    ]
    high, ana = site.qos["high"], site.accounts["nets"].users["ana"]
    assert (high.total.gpus, high.job_gpus, high.user) == (12, 4, Cap(jobs=3, gpus=8, cpus=9))
    assert (high.usage_factor, high.over_partition) == (2, True)
    assert (ana.jobs, ana.job_gpus, ana.default_qos) == (4, 2, "high")
    assert site.lineage("nets") == ["nets", "vision", "root"]
    assert site.limits.accounts == {"vision": Cap(gpus=16)}
    for words in ("out of service now count as working: 'b1'", "`scontrol show config`"):
        assert words in left_out(site)


def test_caps_that_slurm_does_not_enforce_are_left_out():
    site = with_settings(AccountingStorageEnforce="none")
    assert site.qos["normal"].user == Cap()
    assert "lacks `limits`" in left_out(site)


def test_the_plugins_decide_what_the_weights_and_parameters_mean():
    assert with_settings(PriorityType="priority/basic").priority == Priority()
    assert with_settings(AccountingStorageType="(null)").priority.fair_share == 0
    assert with_settings(PriorityWeightTRES="CPU=5,GRES/gpu=700").priority.gpus == 700
    assert with_settings(PriorityDecayHalfLife="00:00:00").priority.half_life == 0
    assert not with_settings(SchedulerType="sched/builtin").backfill.enabled
    tuned = with_settings(SchedulerParameters="bf_job_part_count_reserve=2,bf_max_job_test=50")
    assert tuned.backfill == BackfillRules(reservations=2, depth=50)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PreemptType", "preempt/qos"),
        ("PriorityFlags", "NO_FAIR_TREE"),
        ("SchedulerParameters", "assoc_limit_stop"),
        ("JobSubmitPlugins", "lua"),
        ("PriorityWeightAssoc", "50"),
    ],
)
def test_a_setting_that_is_not_modelled_is_listed(name, value):
    assert name not in left_out(parse_slurm(DUMP))
    assert name in left_out(with_settings(**{name: value}))


def test_associations_of_other_clusters_are_ignored():
    assert parse_slurm(DUMP + "other|spies|root|||1|||||normal|\n") == parse_slurm(DUMP)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", "holds no output of scontrol"),
        (DUMP.partition("NODELIST")[0], "No nodes are listed"),
        (DUMP.replace("gpu:a100:8", "fpga:1"), "No node has GPUs"),
        (DUMP.replace("g1|", "g[1-|"), "line 25: 'g.1-' is not a list of nodes"),
        (DUMP.replace("|6|200", "|six|200"), "line 30: MaxJobsPU is 'six'"),
        (DUMP.replace("|6|200", "|200||"), "line 30: a row of 13 cells"),
        (DUMP.replace("14-00:00:00", "long"), "line 9: PriorityDecayHalfLife"),
    ],
    ids=range(7),
)
def test_a_bad_dump_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_slurm(text)
