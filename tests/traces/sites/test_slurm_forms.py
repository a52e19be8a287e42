"""Slurm's settings in the forms that people keep them in."""

import io

import pytest

from queuetune import InputError, read_scheduler
from queuetune.base.errors import LimitError
from queuetune.simulator.model.sites.entitlements import Cap
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.traces.sites.slurm import parse_slurm
from tests.traces.sites.slurm_texts import CONF, fixed_widths, left_out, site_with

MAIN = "ClusterName=heron\nNodeName=DEFAULT CPUs=64\nInclude {}\nPriorityWeightAge=7\n"
NODES = "NodeName=t[01-06] Gres=gpu:4\nPartitionName=train Nodes=ALL\n"
SIX = (NodeGroup(count=6, gpus=4, cpus=64, partitions=["train"]),)


def read(*sources):
    return read_scheduler("slurm", list(sources)).site


def upload(text):
    return io.BytesIO(text.encode())


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_a_slurm_conf_as_people_write_it():
    site = parse_slurm(
        """# nodes | and | a | bar
        priorityweightfairshare = 8000   # was 100
        PriorityWeightAge=1 PriorityWeightQOS=30
        PRIORITYWEIGHTAGE=2000
        PriorityDecayHalfLife=10-0
        SchedulerParameters=bf_continue,\\
            bf_window=4320
        NodeName=DEFAULT Sockets=2 CoresPerSocket=8 ThreadsPerCore=2
        NodeName=DEFAULT RealMemory=1000
        nodename=r[1-2]n[08-10],big \\ # seven of them
            gres=gpu:A100:4 Feature=ib,new
        NodeName=old CPUs=8 Gres=gpu
        NodeName=spare Gres=gpu:8
        NodeName=next Gres=gpu:8 State=FUTURE
        #NodeName=gone Gres=gpu:8
        NodeSet=fast Feature=ib
        PartitionName=DEFAULT MaxTime=90 Priority=3
        PartitionName=a Nodes=fast,next Default=yes TRESBillingWeights="CPU=2,GRES/gpu=5"
        PartitionName=b Nodes=old,r1n[08-09] MaxTime=INFINITE
        PriorityMaxAge=60
        """
    )
    assert [(x.count, x.gpus, x.type, x.cpus, x.memory, x.partitions) for x in site.nodes] == [
        (2, 4, "a100", 32, 1000, ("a", "b")),
        (5, 4, "a100", 32, 1000, ("a",)),
        (1, 1, None, 8, 1000, ("b",)),
    ]
    rule, (a, b) = site.priority, site.partitions.values()
    assert (rule.fair_share, rule.age, rule.qos) == (8000, 2000, 30)
    assert (rule.half_life, rule.max_age, site.backfill.window) == (864_000, 3600, 259_200)
    assert (a.max_wall, a.tier, a.priority, a.default, a.billing) == (5400, 3, 3, True, 5)
    assert (b.max_wall, b.default) == (None, False)


@pytest.mark.parametrize("name", ["conf.d/heron.conf", "/etc/slurm/conf.d/%c.conf"])
def test_a_folder_is_read_as_slurm_reads_it(tmp_path, name):
    files = {
        "slurm.conf": MAIN.format(name),
        "conf.d/heron.conf": NODES,
        "gres.conf": "NodeName=t[01-02] Name=gpu Type=t4 File=/dev/nvidia[0-3]\n",
        "slurm.conf.bak": "NodeName=old Gres=gpu:8\nPriorityWeightAge=1\n",
        "slurmdbd.conf": "StoragePass=secret\nPrivateData=jobs\n",
        "prolog.sh": "cat x | sort | uniq | wc\nX=1\n",
        "empty": "",
        "qos.txt": "Name|Priority\nhigh|5\n",
    }
    write(tmp_path, files)
    site = read(tmp_path)
    assert site.nodes == (SIX[0].replace(count=2, type="t4"), SIX[0].replace(count=4))
    assert (site.priority.age, site.qos["high"].priority) == (7, 5)
    assert read(tmp_path / "slurm.conf").nodes == site.nodes


def test_an_included_file_that_is_also_given_is_read_once_and_in_its_place(tmp_path):
    write(tmp_path, {"main.conf": MAIN.format("a.conf"), "a.conf": NODES})
    assert read(tmp_path).nodes == read(upload(NODES), upload(MAIN.format("a"))).nodes == SIX


def test_an_upload_includes_no_file_of_this_machine(tmp_path, monkeypatch):
    write(tmp_path, {"nodes.conf": NODES, "slurm.conf": MAIN.format("nodes.conf")})
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "slurm.conf").open("rb") as named:
        for source in (upload(MAIN.format(tmp_path / "nodes.conf")), named):
            with pytest.raises(InputError, match=r"line 3: the included file .* is missing"):
                read(source)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Include slurm.conf", "includes itself"),
        ("Include /dev/zero", "is missing"),
        ("Include other\n" * 1001, "at most 1,000 files"),
    ],
    ids=range(3),
)
def test_includes_are_bounded(tmp_path, text, message):
    write(tmp_path, {"slurm.conf": CONF + text, "other": "JobRequeue=1"})
    with pytest.raises(InputError, match=message):
        read(tmp_path / "slurm.conf")


@pytest.mark.parametrize("names", ["n[1-999999999999]", "a[1-999]b[1-999]c[1-999]"])
def test_too_many_nodes_are_refused_before_they_are_spelt_out(names):
    with pytest.raises(LimitError, match="more than 100,000 nodes"):
        site_with(f"NodeName={names}")


def test_a_record_cannot_grow_without_bound():
    with pytest.raises(LimitError, match="at most 200 settings"):
        site_with(*(f"NodeName=DEFAULT Key{n}=1" for n in range(300)))


def test_sacctmgr_in_fixed_widths_and_with_other_columns():
    site = site_with(
        fixed_widths([10, 9, 13], "Name|MaxJobsPU|MaxTRESPU", "normal||gres/gpu=3", "brève|1|"),
        "[ana@login ~]$ sacctmgr -p show qos format=Name,GrpJobs",
        "Name|GrpJobs|\nnormal|9|",
        "Account|GrpTRES\nlab|gres/gpu=6\nlab|gres/gpu=1",
        fixed_widths([8, 8, 9], "Account|User|Def QOS", "lab|ana|brève"),
        "User|MaxJobs\nana|2",
    )
    assert (site.qos["normal"].user, site.qos["normal"].total) == (Cap(gpus=3), Cap(jobs=9))
    assert site.qos["brève"].user == Cap(jobs=1)
    assert site.limits.accounts == {"lab": Cap(gpus=6)}
    ana = site.accounts["lab"].users["ana"]
    assert (ana.jobs, ana.default_qos) == (2, "brève")
    assert "not among the dumps" not in left_out(site)


def test_a_cut_cell_is_refused_only_if_it_is_needed_and_no_other_table_has_it():
    def table(column, cell):
        return fixed_widths([10, 11], f"Name|{column}", f"normal|{cell}")

    cut = table("MaxTRESPU", "gres/gpu=128")
    with pytest.raises(InputError, match=r"line 9: MaxTRESPU is cut short, to 'gres/gpu=1\+'"):
        site_with(cut)
    assert site_with(cut, "Name|MaxTRESPU\nnormal|gres/gpu=128").qos["normal"].user.gpus == 128
    assert "GrpTRESMins on 'normal'" in left_out(site_with(table("GrpTRESMins", "gres/gpu=9000")))
    with pytest.raises(InputError, match="Name is cut short"):
        site_with(fixed_widths([6, 8], "Name|Priority", "scavenger|1"))


def test_a_tree_gives_the_parents():
    rows = "root|\n root|root\n lab|\n  lab|ana\n  nets|\n   nets|bo\n other|"
    site = site_with(f"Account|User\n{rows}")
    assert site.lineage("nets") == ["nets", "lab", "root"]
    assert site.lineage("other") == ["other", "root"]


@pytest.mark.parametrize(
    "text",
    [
        "PARTITION AVAIL  NODES  STATE NODELIST CPUS MEMORY GRES\n"
        "gpu*         up      2    mix g[1-2]   32   1000   gpu:a100:4(S:0-1)\n"
        "empty        up      0    n/a",
        "Thu Dec 31 21:53:44 2026\nNODELIST PARTITION CPUS MEMORY REASON GRES\n"
        "g1 gpu* 32 1000 none gpu:a100:4\ng2 gpu* 32 1000 a bad fan gpu:a100:4",
        "g[1-2]|gpu*|idle|gpu:a100:4|32|1000",
        "".join(
            f"NodeName=g{n} Arch=x86_64 CoresPerSocket=18\n   CPUAlloc=0 CPUEfctv=32 CPUTot=36\n"
            "   Gres=gpu:a100:4(S:0-1)\n   OS=Linux #1 SMP\n   RealMemory=1200 Sockets=2\n"
            "   MemSpecLimit=200\n   Partitions=gpu\n   AllocTRES=\n   Reason=try Gres=gpu:1\n\n"
            for n in (1, 2)
        ),
    ],
    ids=["sinfo", "sinfo -Nl", "no header", "scontrol"],
)
def test_nodes_in_each_usual_form(text):
    assert parse_slurm(text).nodes == (
        NodeGroup(count=2, gpus=4, type="a100", cpus=32, memory=1000, partitions=["gpu"]),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NODELIST GRES\ng1 gpu:a10", "Gres is 'gpu:a10'"),
        (f"{'GRES':20}NODELIST\ngpu:a100_80gb_pcie:1g1", "one cell for each column"),
        (f"NODELIST {'GRES':20}\ng1       gpu:a100_80gb_pcie:1", "GRES is cut short"),
    ],
)
def test_what_sinfo_has_cut_is_not_misread(text, message):
    with pytest.raises(InputError, match=message):
        parse_slurm(text)


def test_what_slurm_printed_goes_before_its_file():
    site = site_with("PriorityWeightAge = 9", "PriorityWeightAge=1", "g1|gpu|idle|gpu:a100:3")
    assert site.priority.age == 9
    assert [(x.count, x.gpus, x.cpus) for x in site.nodes] == [(1, 3, 32), (3, 4, 32)]


def test_users_inherit_the_limits_that_only_their_accounts_show():
    site = site_with(
        "Account|ParentName|User|MaxJobs|MaxTRES|MaxWall",
        "root|||||1-00:00:00",
        "science|root||2|gres/gpu=4|",
        "lab|science||3||",
        "lab||ana|||",
        "lab||bo|9||01:00:00",
    )
    users = site.accounts["lab"].users.values()
    assert [(x.jobs, x.job_gpus, x.max_wall) for x in users] == [(3, 4, 86_400), (9, 4, 3600)]
    assert not site.limits.accounts


@pytest.mark.parametrize(
    "other",
    [
        "Account|Descr|Org\nlab|the lab|science",
        "User|Def Acct|Admin\nana|lab|None",
        "Cluster|ControlHost|ControlPort|RPC|Share\nheron|head|6817|9728|1",
        "Type|Name|ID\ngres|gpu|1001",
    ],
)
def test_the_other_lists_of_sacctmgr_are_passed_over(other):
    qos = "Name|MaxJobsPU\nnormal|2"
    assert site_with(qos, other) == site_with(other, qos) == site_with(qos)


def test_a_jobs_limit_on_one_type_is_named_as_slurm_spells_it():
    site = site_with("Name|MaxTRES", "normal|gres/gpu:a100=2")
    assert "MaxTRES for gres/gpu:a100 on 'normal'" in left_out(site)
