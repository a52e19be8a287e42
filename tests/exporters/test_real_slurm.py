import io
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_trace
from queuetune.usecases.fronts.export import write_export
from tests.exporters.samples import NAMES, OVERLAY, POINTS, THREE_QUEUES, exported
from tests.support.daemons import missing_programs
from tests.support.slurm import PROGRAMS, slurm
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs Slurm, munge and MariaDB"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to submit as another user"),
]

CONFIG = THREE_QUEUES.replace(slurm_mapping="priority")
REQUESTS = {
    "--gres=gpu": 1,
    "--gpus=2": 2,
    "--gpus=a100:4": 4,
    "--gres=gpu:2": 2,
    "--gres=gpu:a100": 1,
    "--gres=gpu:a100:2 --nodes=2": 4,
    "--gres=gpu:1 --nodelist=n1,n2": 2,
    "--gpus-per-node=5 --nodes=2": 10,
    "--gpus-per-node=2 --nodes=1-2": 2,
    "--gpus-per-task=2 --ntasks=2": 4,
    "--gpus-per-task=1 --ntasks-per-node=2 --nodes=2": 4,
    "--gpus-per-socket=2 --sockets-per-node=2": 4,
    "--ntasks-per-gpu=3 --ntasks=6": 2,
    "--ntasks-per-gpu=2 --gpus=5": 5,
}
# As systemd would, if it ran the controller. The test makes the restart, and removes the file.
SYSTEMCTL = """#!/bin/sh
[ -e "${SLURM_CONF%/*}/systemd" ] || exit 1
cd "${SLURM_CONF%/*}"
[ "$1" = restart ] || exec cat slurmctld.pid
touch restart-wanted
while [ -e restart-wanted ]; do sleep 0.1; done
"""


def qos_lists(cluster):
    return cluster.run("sacctmgr", "-nP", "show", "assoc", "format=account,user,qos")


def state_of(cluster):
    return cluster.run(
        *("sh", "-c"),
        "scontrol show config | grep -E '^(Priority|Sched|JobSubmit|AccountingStorageEnf|HASH)'; "
        "sacctmgr -P show qos; sacctmgr -P show assoc; sacctmgr -P show assoc WOPLimits; "
        "cksum slurm.conf; ls | grep -E 'lua|queuetune' || true",
    )


def restart_as_it_is(cluster):
    with patch.object(cluster, "_write_conf"):
        cluster.restart()


def follow(cluster, script):
    """Runs a script, and restarts the controller whenever it asks systemd to."""
    wanted = cluster.folder / "restart-wanted"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cluster.run, "sh", script)
        while True:
            wait_until(lambda: wanted.exists() or running.done(), timeout=600)
            if running.done():
                return running.result()
            restart_as_it_is(cluster)
            wanted.unlink()


def field(cluster, job, name):
    return cluster.run("squeue", "-h", "-j", job, "-O", f"{name}:200")


def hold(cluster, *options):
    return cluster.submit("--hold", *options, user="nobody")


@pytest.fixture(scope="module")
def site():
    """A cluster with a team QOS, and a user who has a QOS list of their own."""
    with slurm(gpus=8, nodes=2) as cluster:
        cluster.run("sacctmgr", "-i", "add", "qos", "team")
        cluster.run("sacctmgr", "-i", "modify", "user", "nobody", "set", "qos=normal,team")
        cluster.lists_before = qos_lists(cluster)
        cluster.applied = None
        (cluster.folder / "bin").mkdir()
        (cluster.folder / "bin" / "systemctl").write_text(SYSTEMCTL)
        (cluster.folder / "bin" / "systemctl").chmod(0o755)
        cluster.env["PATH"] = f"{cluster.folder / 'bin'}:{cluster.env['PATH']}"
        yield cluster


@pytest.fixture
def load(site, tmp_path):
    def apply(config):
        write_export(exported("slurm", config), tmp_path)
        if site.applied != config:
            site.apply(tmp_path)
            site.applied = config
        return site

    yield apply
    site.cancel_all()


@pytest.fixture
def bare(site):
    """With none of our files, and Slurm's own choice of priorities."""
    (site.folder / "job_submit.lua").unlink(missing_ok=True)
    site.restart()
    site.applied = None
    yield site
    site.cancel_all()


def test_one_script_installs_a_pools_queues_and_one_takes_all_of_it_back(bare, tmp_path):
    def qos_of(*jobs):
        return [field(bare, job, "qos") for job in jobs]

    (bare.folder / "systemd").touch()
    capped = CONFIG.replace(slurm_mapping="priority-caps", backfill="none")
    write_export(exported("slurm", capped), tmp_path)
    write_export(exported("slurm", CONFIG), tmp_path / "second")
    early = [hold(bare, *x.split()) for x in ("-G1 -t1", "-G1 -t60", "-G8", "-t1", "-G1 -qteam")]
    before = state_of(bare)
    assert "which install.sh makes" in bare.run("sh", tmp_path / "check.sh")
    assert state_of(bare) == before

    follow(bare, tmp_path / "install.sh")
    first = state_of(bare)
    for setting in ("priority/multifactor", "1000000", "sched/builtin", "associations,limits"):
        assert f"= {setting}\n" in first
    assert qos_of(*early) == [NAMES[0], NAMES[2], "normal", "normal", "team"]
    assert "installed already" in follow(bare, tmp_path / "install.sh")
    assert state_of(bare) == first

    follow(bare, tmp_path / "second" / "install.sh")
    assert "bf_job_part_count_reserve=1" in state_of(bare)
    assert "Undo it first" in bare.attempt("sh", tmp_path / "uninstall.sh").stderr
    follow(bare, tmp_path / "second" / "uninstall.sh")
    assert state_of(bare) == first

    running = bare.submit("-G1", "-t9", "--exclude=n2", seconds=600, user="nobody")
    wait_until(lambda: field(bare, running, "state") == "RUNNING")
    assert f"still run in the QOS {NAMES[0]}" in follow(bare, tmp_path / "uninstall.sh")
    assert qos_of(*early, hold(bare, "-G1", "-t1")) == [*["normal"] * 4, "team", "normal"]
    assert field(bare, running, "state") == "RUNNING"
    bare.cancel_all()
    for _ in range(2):
        follow(bare, tmp_path / "uninstall.sh")
        assert state_of(bare) == before
    (bare.folder / "systemd").unlink()


def test_without_systemd_the_restart_is_left_and_a_failed_install_leaves_no_qos(bare, tmp_path):
    write_export(exported("slurm", CONFIG), tmp_path)
    before, script = state_of(bare), tmp_path / "job_submit.lua"
    whole = script.read_text()
    script.write_text(whole[:-10])
    assert "was taken back" in bare.attempt("sh", tmp_path / "install.sh").stderr
    assert state_of(bare) == before

    script.write_text(whole)
    assert "Now restart slurmctld" in bare.run("sh", tmp_path / "install.sh")
    assert "Now restart" not in bare.run("sh", tmp_path / "uninstall.sh")
    assert state_of(bare) == before

    bare.run("sh", tmp_path / "install.sh")
    restart_as_it_is(bare)
    assert "Now restart" not in bare.run("sh", tmp_path / "install.sh")
    # The site goes on to add a plugin of its own to the line that the install wrote.
    conf = bare.folder / "slurm.conf"
    conf.write_text(conf.read_text().replace("Plugins=lua", "Plugins=lua,require_timelimit"))
    bare.run("scontrol", "reconfigure")
    assert "Now restart slurmctld" in bare.run("sh", tmp_path / "uninstall.sh")
    assert conf.read_text().startswith("JobSubmitPlugins=require_timelimit\n")
    conf.write_text(conf.read_text().partition("\n")[2])
    restart_as_it_is(bare)
    assert state_of(bare) == before


def test_every_way_of_asking_for_gpus_is_routed_as_the_simulator_routes_it(load):
    cluster, jobs = load(CONFIG), []
    for request, gpus in REQUESTS.items():
        # On each size bound, and one second past it.
        for seconds in (bound // gpus + past for bound in (600, 1200) for past in (0, 1)):
            number = hold(cluster, *request.split(), f"--time=0:{seconds}")
            jobs.append((number, gpus, seconds))
    jobs += [(hold(cluster, "-G1", *limit), 1, float("nan")) for limit in ([], ["-tUNLIMITED"])]
    numbers, gpus, limits = zip(*jobs, strict=True)
    zeros = [0] * len(jobs)
    workload = Workload.from_columns(zeros, gpus, duration=[1] * len(jobs), time_limit=limits)
    simulated = Simulator(workload, Settings(gpus=16, target="slurm")).run(CONFIG, False).queue
    rows = cluster.run("squeue", "-h", "-O", "jobid:20,qos:40,tres-alloc:200").splitlines()
    seen = {number: (qos, tres) for number, qos, tres in map(str.split, rows)}
    assert [seen[number][0] for number in numbers] == [NAMES[queue] for queue in simulated]
    assert set(simulated) == {0, 1, 2}
    for number, width in zip(numbers, gpus, strict=True):
        assert f"gres/gpu={width}" in seen[number][1].split(",")


def test_other_jobs_keep_their_qos_and_nobody_picks_a_queue(load):
    cluster = load(CONFIG)
    assert field(cluster, hold(cluster, "-t1"), "qos") == "normal"
    assert field(cluster, hold(cluster, "-G1", "-t1", "--qos=team"), "qos") == "team"
    large = hold(cluster, "-G8", "-t60", f"--qos={NAMES[0].upper()}")
    small = hold(cluster, "-G1", "-t1")
    for job, change in ((large, f"qos={NAMES[0]}"), (small, "gres=gpu:8"), (small, "numnodes=2")):
        refused = cluster.attempt("scontrol", "update", f"job={job}", change, user="nobody")
        assert refused.returncode != 0, change
    cluster.run("scontrol", "update", f"job={small}", "name=renamed", user="nobody")
    assert [field(cluster, job, "qos") for job in (large, small)] == [NAMES[2], NAMES[0]]


def test_a_heavier_queue_goes_first_and_the_history_reads_back_as_a_workload(load):
    cluster = load(CONFIG)
    blocker = cluster.submit("-G8", "--exclude=n2", "-t9", seconds=600)
    wait_until(lambda: field(cluster, blocker, "state") == "RUNNING")
    large = cluster.submit("-G6", "--exclude=n2", "-t30", seconds=2)
    small = cluster.submit("-G5", "--exclude=n2", "-t2", seconds=2)
    cluster.run("scancel", blocker)
    wait_until(lambda: cluster.history().count("COMPLETED") == 2, pause=0.5)
    workload = read_trace(io.BytesIO(cluster.history().encode())).workload
    rows = [list(workload.job_id).index(job) for job in (large, small)]
    assert workload.gpus[rows].tolist() == [6, 5]
    assert workload.time_limit[rows].tolist() == [1800, 120]
    assert min(workload.duration[rows]) >= 2
    assert workload.recorded_start[rows[0]] > workload.recorded_start[rows[1]]


def test_caps_never_lend_and_narrow_jobs_overtake_under_them(load):
    cluster = load(CONFIG.replace(slurm_mapping="caps", backfill="none"))
    first, second, blocked, last = (
        cluster.submit(f"-G{gpus}", "--exclude=n2", "-t5", seconds=600) for gpus in (2, 2, 2, 1)
    )
    wait_until(lambda: field(cluster, last, "state") == "RUNNING")
    assert [field(cluster, job, "state") for job in (first, second)] == ["RUNNING"] * 2
    assert field(cluster, blocked, "reason") == "QOSGrpGRES"
    too_wide = cluster.attempt("sbatch", "-G2", "-t60", "--wrap=true")
    assert "QOSGrpGRES" in too_wide.stderr


def test_the_script_goes_in_and_out_where_there_is_none(site, tmp_path):
    site.restart()
    site.applied = None
    (site.folder / "job_submit.lua").unlink(missing_ok=True)
    fitted = Site(gpus=16, priority={"age": 1000}, fitted={"until": 0})
    write_export(exported("slurm", OVERLAY, site=fitted), tmp_path)
    site.restart(["PriorityType=priority/basic"])
    assert "not priority/multifactor" in site.attempt("sh", tmp_path / "install.sh").stderr
    weights = ["PriorityType=priority/multifactor", "PriorityWeightAge=3000"]
    site.restart(weights)
    conf = (site.folder / "slurm.conf").read_text()
    write_export(exported("slurm", OVERLAY, site=fitted, trial=True), tmp_path / "trial")
    assert "JobSubmitPlugins: unset -> lua" in site.run("sh", tmp_path / "trial" / "install.sh")
    site.run("sh", tmp_path / "install.sh")
    assert "another export" in site.attempt("sh", tmp_path / "trial" / "uninstall.sh").stderr
    job = site.submit("-G1", "-t1", "--exclude=n1")
    assert site.run("sprio", "-h", "-j", job, "-o", "%S") == str(3 * POINTS[0])
    site.run("sh", tmp_path / "uninstall.sh")
    assert (site.folder / "slurm.conf").read_text() == conf
    assert not list(site.folder.glob("*.lua*"))
    site.cancel_all()
    site.restart()


def test_undoing_leaves_every_qos_list_as_it_was(load, tmp_path):
    cluster = load(CONFIG.replace(slurm_mapping="caps", backfill="none"))
    # While a script that was put in by hand gives the QOS, no GPU job could do without them.
    assert "Take that out first" in cluster.attempt("sh", tmp_path / "uninstall.sh").stderr
    write_export(exported("slurm", CONFIG), tmp_path / "other")
    assert "still gives it" in cluster.attempt("sh", tmp_path / "other" / "uninstall.sh").stderr
    assert field(cluster, hold(cluster, "-G1", "-t1"), "qos") == NAMES[0]
    cluster.cancel_all()
    cluster.restart()
    cluster.applied = None
    cluster.run("sh", tmp_path / "remove-qos.sh")
    assert qos_lists(cluster) == cluster.lists_before
    assert cluster.run("sacctmgr", "-nP", "show", "qos", "format=name").split() == [
        "normal",
        "team",
    ]
    assert field(cluster, hold(cluster, "-G1", "-t1"), "qos") == "normal"
