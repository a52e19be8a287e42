"""What each of Slurm's settings becomes in a site."""

import pytest

from queuetune.simulator.model.sites.entitlements import Cap, Partition, Preemption
from queuetune.simulator.model.sites.nodes import Elsewhere
from queuetune.traces.sites.slurm import parse_slurm
from tests.traces.sites.slurm_texts import left_out, site_with

DAY = 86_400
FRIDAY = 1_767_312_000
BY_QOS = ("PreemptType=preempt/qos", "PreemptMode=REQUEUE")
CPU_NODES = ("NodeName=c[1-9] CPUs=10", "PartitionName=cpu Nodes=c[1-9] PriorityJobFactor=1000")


def reservation(name="up", nodes="g[1-2]", flags="", tres="", start=FRIDAY, end=FRIDAY + 3600):
    return (
        f"ReservationName={name} StartTime={start} EndTime={end} Duration=01:00:00 Nodes={nodes} "
        f"PartitionName=(null) Flags={flags} TRES={tres} Users=root State=INACTIVE"
    )


@pytest.mark.parametrize(
    ("node", "setting", "cpus", "memory"),
    [
        ("Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=2", "", 28, None),
        ("CPUs=16 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=2", "", 14, None),
        ("Boards=2 SocketsPerBoard=2 CoresPerSocket=4 CpuSpecList=0-2,5", "", 12, None),
        ("CPUs=8 RealMemory=900 MemSpecLimit=100", "", 8, 800),
        ("CPUs=8 RealMemory=900", "SelectTypeParameters=CR_Core", 8, None),
        ("CPUs=8 RealMemory=900", "SelectTypeParameters=CR_CPU_Memory,CR_LLN", 8, 900),
        ("CPUs=8 RealMemory=900", "SelectType=select/linear", 8, None),
        ("", "", None, None),
    ],
)
def test_what_a_node_has_for_jobs(node, setting, cpus, memory):
    (group,) = parse_slurm(f"{setting}\nNodeName=n Gres=gpu:1 {node}").nodes
    assert (group.cpus, group.memory) == (cpus, memory)


def test_each_gpu_type_of_a_node_has_all_its_cpus():
    nodes = parse_slurm("NodeName=n CPUs=48 Gres=gpu:v100:3,gpu:t4:1").nodes
    assert [(x.type, x.gpus, x.cpus) for x in nodes] == [("v100", 3, 48), ("t4", 1, 48)]


def test_nodes_without_gpus_count_in_size_or_compete():
    apart = site_with(*CPU_NODES, "PriorityWeightJobSize=500", "PriorityWeightPartition=10")
    assert (len(apart.nodes), apart.elsewhere) == (1, Elsewhere(nodes=9, cpus=90))
    assert (apart.priority.size, apart.priority.partition) == (500, 10)
    assert apart.partitions["cpu"] == Partition(priority=1000)
    assert site_with(*CPU_NODES).elsewhere == Elsewhere()
    shared = site_with(*CPU_NODES, "PartitionName=all Nodes=g[1-4],c[1-2]")
    assert [(x.count, x.gpus, x.partitions) for x in shared.nodes][1:] == [(2, 0, ("all",))]


def test_caps_on_cpus_memory_types_and_time():
    site = site_with(
        "PartitionName=gpu MaxTime=2-0",
        "Name|MaxTRESPU|MaxWall\nnormal|cpu=8,gres/gpu:a100=2,gres/gpu=3,mem=1.50T|04:00:00",
        "Account|User|GrpTRES|MaxWall\nlab||mem=512|\nlab|ana|cpu=4|30",
    )
    assert site.qos["normal"].user == Cap(gpus=3, cpus=8, memory="1536G", types={"a100": 2})
    assert site.limits.accounts["lab"] == Cap(memory=512)
    ana, partition = site.accounts["lab"].users["ana"], site.partitions["gpu"]
    assert (ana.cpus, ana.max_wall, site.qos["normal"].max_wall) == (4, 1800, 14_400)
    assert (partition.max_wall, partition.max_time, site.max_time) == (2 * DAY, None, None)


def test_relative_caps_are_parts_of_the_partition_or_the_cluster():
    site = site_with(
        "PartitionName=small Nodes=g1 QOS=Own",
        "Name|Flags|GrpTRES|GrpJobs\nown|Relative|gres/gpu=50,cpu=10|7\nany|Relative|gres/gpu=50|",
    )
    assert site.qos["own"].total == Cap(gpus=2, cpus=3, jobs=7)
    assert site.qos["any"].total == Cap(gpus=8)


def test_billing():
    def rates(weights, *lines):
        x = site_with(f"PartitionName=gpu TRESBillingWeights={weights}", *lines).partitions["gpu"]
        return x.billing, x.type_billing, x.cpu_billing, x.memory_billing, x.bills_largest

    weights = "CPU=.5,Mem=0.25G,GRES/gpu=2,GRES/gpu:A100=10"
    assert rates(weights) == (2, {"a100": 12}, 0.5, 0.25, False)
    assert rates(weights, "PriorityFlags=MAX_TRES") == (2, {"a100": 10}, 0.5, 0.25, True)
    assert rates("Mem=0.5") == (0, {}, 0, 512, False)
    assert rates("") == (0, {}, 1, 0, False)


def test_without_the_nodes_cpus_a_gpu_is_charged_its_part():
    site = parse_slurm("PartitionName=gpu TRES=cpu=64,gres/gpu=8\ng1|gpu|idle|gpu:8")
    assert (site.partitions["gpu"].billing, site.counted) == (8, frozenset())


@pytest.mark.parametrize(
    ("line", "exclusive"),
    [
        ("PartitionName=gpu OverSubscribe=EXCLUSIVE", True),
        ("PartitionName=gpu OverSubscribe=NO Exclusive=NODE", True),
        ("SelectType=select/linear", True),
        ("PartitionName=gpu Exclusive=USER", False),
    ],
)
def test_whole_nodes(line, exclusive):
    site = site_with(line)
    assert site.partitions["gpu"].exclusive == exclusive
    assert ("exclusive" in left_out(site).lower()) != exclusive


def test_preemption_by_qos():
    table = (
        "Name|Preempt|PreemptMode|GraceTime|PreemptExemptTime\n"
        "high|low,gone,safe,nap|cluster||\nlow||cluster|00:02:00|00:30:00\ngone||cancel||\n"
        "safe||off||\nnap||gang,suspend||"
    )
    site = site_with(*BY_QOS, "PreemptExemptTime=5", "PreemptParameters=youngest_first", table)
    low = site.qos["low"]
    assert site.qos["high"].preempts == ("low", "gone")
    assert (low.preempt_mode, low.grace, low.exempt) == ("requeue", 120, 1800)
    assert site.qos["gone"].preempt_mode == "cancel"
    assert site.preemption == Preemption(exempt=300, youngest_first=True, requeue_delay=121)
    assert "PreemptMode=SUSPEND on 'nap'" in left_out(site)
    assert site_with(*BY_QOS, "JobRequeue=0", table).qos["low"].preempt_mode == "cancel"
    for line, delay in (
        ("AuthInfo=cred_expire=30", 31),
        ("SchedulerParameters=requeue_delay=0", 1),
    ):
        assert site_with(*BY_QOS, line, table).preemption.requeue_delay == delay
    assert not site_with(table).preempts


def test_preemption_by_tier():
    site = site_with(
        "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL",
        "PartitionName=own Nodes=g1 PriorityTier=5 PreemptMode=OFF",
        "PartitionName=spare Nodes=ALL PreemptMode=REQUEUE GraceTime=90",
    )
    modes = {name: (x.preempt_mode, x.grace) for name, x in site.partitions.items()}
    assert modes == {"own": (None, 0), "spare": ("requeue", 90), "gpu": ("cancel", 0)}


def test_a_reservation_of_named_nodes_in_both_forms():
    one = reservation(tres="cpu=64")
    several = one.replace(" Nodes", "\n   Nodes").replace(" TRES", "\n   TRES") + "\n"
    site = site_with(one)
    assert site_with(several, "JobRequeue=1") == site
    assert [(x.count, x.reservations) for x in site.nodes] == [(2, ("up",)), (2, ())]
    assert [(x.start, x.until, x.gpus) for x in site.reservations] == [(FRIDAY, FRIDAY + 3600, 8)]
    dated = site_with(reservation(start="2026-01-02T00:00:00", end="2026-01-02T01:00:00"))
    assert dated.reservations == site.reservations
    assert "no zone" in left_out(dated)


@pytest.mark.parametrize(
    ("given", "gpus", "said"),
    [
        ({"nodes": "g[1-4]", "flags": "MAINT"}, [None], ""),
        ({"nodes": "g[1-2]", "flags": "MAINT,ALL_NODES"}, [None], ""),
        ({"nodes": "g1", "tres": "cpu=4,gres/gpu=1"}, [1], ""),
        ({"nodes": "(null)", "flags": "ANY_NODES", "tres": "license/matlab=2"}, [], ""),
        ({"nodes": "c[1-9]"}, [], ""),
        ({"nodes": "g1", "tres": "cpu=4"}, [], "some of a node's cores"),
        ({"flags": "TIME_FLOAT"}, [], "a while from now"),
    ],
)
def test_reservations_that_name_no_nodes_of_the_site(given, gpus, said):
    site = site_with(*CPU_NODES, reservation(**given))
    assert [x.gpus for x in site.reservations] == gpus
    assert [x.reservations for x in site.nodes] == [()]
    assert said in left_out(site)


def test_a_reservation_recurs_for_thirty_days():
    def days(flag):
        return [(x.start - FRIDAY) / DAY for x in site_with(reservation(flags=flag)).reservations]

    assert days("DAILY") == list(range(31))
    assert days("WEEKLY") == [0, 7, 14, 21, 28]
    assert days("WEEKDAY")[:7] == [0, 3, 4, 5, 6, 7, 10]


def test_past_reservations_keep_the_nodes_that_they_had():
    site = site_with(
        reservation(),
        "Cluster|Name|TimeStart|TimeEnd|NodeName|TRES|Flags",
        "heron|up|100|200|g4|cpu=32|DAILY",
        f"heron|up|{FRIDAY - 60}|{FRIDAY + 60}|g[1-2]|cpu=64|",
        "heron|deleted|300|300|g1|cpu=32|",
        "other|theirs|100|200|g1|cpu=32|",
    )
    assert [(x.name, x.start, x.until) for x in site.reservations] == [
        ("up#2", 100, 200),
        ("up", FRIDAY - 60, FRIDAY + 3600),
    ]
    assert [x.reservations for x in site.nodes] == [("up",), (), ("up#2",)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("SomethingNew=7", "SomethingNew=7"),
        ("KillWait=600", "KillWait=600"),
        ("SchedulerParameters=bf_interval=300,defer", "bf_interval=300; defer"),
        ("SelectTypeParameters=CR_Core,CR_LLN", "cr_lln"),
        ("PartitionName=gpu OverTimeLimit=UNLIMITED", "OverTimeLimit=UNLIMITED on 'gpu'"),
        ("PartitionName=gpu MaxNodes=2", "MaxNodes on 'gpu'"),
        ("PartitionName=gpu OverSubscribe=FORCE:2", "OverSubscribe=FORCE:2"),
        ("Name|Flags|UsageThres\nnormal|NoDecay|0.5", "NoDecay on 'normal'; UsageThres"),
        ("Account|User|MaxJobsAccrue\nlab|ana|0", "MaxJobsAccrue on 'ana'"),
        ("Name|GrpTRES\nnormal|billing=9", "GrpTRES for billing"),
        ("g1|gpu|idle|gpu:4,shard:32", "shard on 'g1'"),
        ("PreemptMode=REQUEUE,WITHIN", "PreemptMode=WITHIN"),
    ],
)
def test_a_setting_that_is_not_known_to_be_harmless_is_named(line, words):
    assert words in left_out(site_with(line))


def test_harmless_settings_and_defaults_are_not_named():
    harmless = site_with(
        "SlurmctldLogFile=/var/log/x\nKillWait = 30 sec\nMCSPlugin=mcs/none\nSomethingNew=no",
        "SchedulerParameters=bf_continue,bf_interval=10,default_queue_depth=100",
        "PartitionName=gpu AllowGroups=ALL MaxNodes=UNLIMITED MinNodes=0 OverTimeLimit=NONE",
    )
    assert harmless.not_modelled == site_with().not_modelled


def test_many_small_settings_take_one_sentence_and_no_secret_is_repeated():
    site = site_with("NewPass=hunter2", *(f"New{n}=1" for n in range(300)), "TopologyPlugin=tree")
    assert len(site.not_modelled) == len(site_with().not_modelled) + 2
    assert "TopologyPlugin=tree" in left_out(site)
    assert "hunter2" not in left_out(site)
