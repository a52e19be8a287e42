"""The scripts' decisions, against commands that only print what a live Slurm would."""

import shutil
import subprocess

import pytest

from queuetune.simulator.model.sites.site import Site
from queuetune.usecases.fronts.export import write_export
from tests.exporters.lua import lua, needs_lua
from tests.exporters.samples import BY_TIME, NAMES, OVERLAY, POINTS, exported

WEIGHTS = {"age": 1000, "fair_share": 10_000}
READ = Site(nodes=[{"count": 4, "gpus": 8}], priority=WEIGHTS)
FITTED = READ.replace(fitted={"until": 0})
TIMED = BY_TIME.replace(points=500)
SETTINGS = {
    "PriorityType": "priority/multifactor",
    "PriorityWeightAge": 1000,
    "PriorityWeightFairShare": 10_000,
    "JobSubmitPlugins": "lua",
    "AccountingStorageEnforce": "associations,limits",
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "SlurmUser": "slurm(64030)",
}
STAND_IN = """#!/bin/sh
case "$(basename "$0") $*" in
  scontrol*config) cat "$LIVE/config" ;;
  scontrol*partition) echo "PartitionName=gpu DefaultTime=NONE" ;;
  sinfo*) echo "gpu|gpu:a:1(S:0,1),gpu:b:2,nic:9|4" ;;
  sacctmgr*-P\\ show\\ qos*) cat "$LIVE/qos" ;;
  sacctmgr*-P\\ show\\ assoc*) cat "$LIVE/assoc" ;;
  sbatch*) ! grep -q queuetune.lua "$LIVE/etc/job_submit.lua" || echo "queuetune is loaded" ;;
esac
"""
TOOLS = "basename cat cmp cp cut date dirname find grep mkdir mv rm rmdir sed sh sort tail touch tr"
RULES = """function slurm_job_submit(job) job.comment = "seen" return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
"""


@pytest.fixture
def run(tmp_path):
    """Runs one of an export's scripts, with these live settings and tables."""
    for folder in ("bin", "etc"):
        (tmp_path / folder).mkdir()
    for name in ("scontrol", "sinfo", "sacctmgr", "sacct", "sbatch", "squeue", "sprio", "sleep"):
        (tmp_path / "bin" / name).write_text(STAND_IN)
        (tmp_path / "bin" / name).chmod(0o755)
    # The real cluster's tests run the usual awk.
    (tmp_path / "bin" / "awk").symlink_to(shutil.which("mawk") or shutil.which("awk"))
    (tmp_path / "etc" / "slurm.conf").touch()
    (tmp_path / "etc" / "job_submit.lua").write_text(RULES)
    for name in TOOLS.split():
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    env = {"PATH": str(tmp_path / "bin"), "LIVE": str(tmp_path)}

    def script(name, config=OVERLAY, site=FITTED, qos=(), assoc=(), **settings):
        live = SETTINGS | {"SLURM_CONF": tmp_path / "etc" / "slurm.conf"} | settings
        tables = {
            "config": [f"{key} = {value}" for key, value in live.items()],
            "qos": ["Name|Flags|MaxWall|MaxTRESMins|MinPrioThres", *qos],
            "assoc": ["Account|User|Partition|QOS|Def QOS|MaxWall|MinPrioThreshold", *assoc],
        }
        for table, rows in tables.items():
            (tmp_path / table).write_text("\n".join(rows) + "\n")
        write_export(exported("slurm", config, site=site), tmp_path / "out")
        command = ["sh", tmp_path / "out" / name]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return script


def submitted(tmp_path, *jobs):
    """The points that the installed files give each job."""
    calls = "".join(
        f"job = {{tres_per_job = 'gres/gpu=1', partition = 'gpu', {job}}} "
        "slurm_job_submit(job, parts) assert(job.comment == 'seen') print(job.site_factor or 0)\n"
        for job in jobs
    )
    load = f"slurm.log_info = function() end dofile([[{tmp_path}/etc/job_submit.lua]])"
    return list(map(int, lua(f"{load} parts = {{gpu = {{name = 'gpu', qos = 'home'}}}}\n{calls}")))


@needs_lua
@pytest.mark.parametrize(
    "unrelated",
    [
        {"PriorityWeightQOS": 10**6},
        {"PriorityWeightPartition": 10**7},
        {"PriorityWeightTRES": "CPU=50,GRES/gpu:a100=1000000"},
    ],
)
def test_a_weight_that_the_fit_lacks_does_not_scale_the_points(run, tmp_path, unrelated):
    tripled = {"PriorityWeightAge": 3000, "PriorityWeightFairShare": 30_000}
    assert "multiplied by 3," in run("install.sh", **tripled, **unrelated).stdout
    assert submitted(tmp_path, "time_limit = 1") == [3 * POINTS[0]]


def test_weights_in_other_ratios_stop_the_install_and_a_typed_weight_does_not(run):
    with_qos = FITTED.replace(priority=WEIGHTS | {"qos": 500})
    assert "other ratios" in run("install.sh", site=with_qos, PriorityWeightQOS=10**6).stderr
    assert run("check.sh", site=READ, PriorityWeightTRES="GRES/gpu:a100=1000000").returncode == 0
    swamped = READ.replace(priority=WEIGHTS | {"qos": 10**6})
    stopped = run("install.sh", site=swamped, PriorityWeightQOS=10**6, PriorityWeightAge=90_000)
    assert "PriorityWeightAge is 90000, but the site has 1000" in stopped.stderr


def test_the_warning_on_starvation_counts_only_what_a_waiting_job_can_earn():
    swamped = READ.replace(priority=WEIGHTS | {"qos": 10**6})
    warnings = exported("slurm", OVERLAY.replace(points=20_000), site=swamped).warnings
    assert any("16,000 points apart" in text and "at most 11,000" in text for text in warnings)


@needs_lua
@pytest.mark.parametrize(
    "script",
    [
        RULES + "return slurm.SUCCESS\n--[[\nChanges\n]]\n",
        RULES + "return\n  slurm.SUCCESS",
        RULES + "local x = 0; return x --[==[ a\n]] return\n]==]\n\n",
        RULES + "if slurm then return 0 end\nerror('not reached')\n",
        "#!/usr/bin/lua\r\n" + (RULES + "return 0;\n").replace("\n", "\r\n"),
        "\ufeff" + RULES,
    ],
)
def test_no_ending_of_the_sites_script_breaks_it(run, tmp_path, script):
    own = tmp_path / "etc" / "job_submit.lua"
    own.write_bytes(script.encode())
    assert run("install.sh").returncode == 0
    assert submitted(tmp_path, "time_limit = 1") == [POINTS[0]]
    # As on a backup controller that was given only one of the files.
    (tmp_path / "etc" / "queuetune.lua").unlink()
    assert submitted(tmp_path, "time_limit = 1") == [0]
    assert run("uninstall.sh").returncode == 0
    assert own.read_bytes() == script.encode()


def test_with_no_sbatch_that_answers_the_install_says_so_and_leaves_nothing(run, tmp_path):
    def files():
        return {path.name: path.read_bytes() for path in (tmp_path / "etc").iterdir()}

    before, sbatch = files(), tmp_path / "bin" / "sbatch"
    sbatch.write_text("#!/bin/sh\necho 'sbatch: error: name a project' >&2; exit 1\n")
    failed = run("install.sh")
    assert "may also have refused the test. sbatch said: sbatch: error: name a" in failed.stderr
    assert (failed.returncode, files()) == (1, before)
    sbatch.unlink()
    for script in ("check.sh", "install.sh"):
        stopped = run(script)
        assert "There is no sbatch" in stopped.stderr
        assert (stopped.returncode, files()) == (1, before)


def test_the_check_and_the_readme_say_where_switching_lua_on_restarts_slurmctld(run, tmp_path):
    (tmp_path / "job_submit_lua.so").touch()
    (tmp_path / "etc" / "job_submit.lua").unlink()
    (tmp_path / "bin" / "ls").symlink_to(shutil.which("ls"))
    cases = {("23.11.1", "(null)"): True, ("23.02.7", "(null)"): False, ("23.11.1", "lua"): False}
    for (version, plugins), restarts in cases.items():
        ran = run("check.sh", SLURM_VERSION=version, JobSubmitPlugins=plugins, PluginDir=tmp_path)
        assert (ran.returncode, "restarts this slurmctld" in ran.stdout) == (0, restarts)
    assert "restarts slurmctld" in (tmp_path / "out" / "README.md").read_text()


@needs_lua
def test_a_job_without_a_limit_counts_with_the_live_ones_of_its_qos_and_association(run, tmp_path):
    qos = [
        "normal||||",
        "brief||00:10:00||",
        "minutes|DenyOnLimit||gres/gpu=60|",
        "lenient|||gres/gpu=5|",
        "over|OverPartQOS|1-00:00:00||",
    ]
    assoc = [
        "lab|||normal||01:00:00|",
        "lab|ana||normal||01:00:00|",
        'lab|b"\\en||brief||01:00:00|',
        "lab|cai|gpu|normal||00:05:00|",
    ]
    jobs = {
        "account = 'other'": 2,
        "qos = 'Brief'": 0,
        "default_qos = 'brief'": 0,
        "qos = 'minutes'": 1,
        "qos = 'minutes', tres_per_node = 'gres/gpu=2', min_nodes = 3": 1,
        "qos = 'lenient'": 2,
        "default_account = 'lab', user_name = 'ana'": 1,
        "account = 'lab', user_name = 'new'": 1,
        "account = 'lab', user_name = [[b\"\\en]]": 0,
        "account = 'lab', user_name = 'cai'": 0,
        "account = 'lab', qos = 'over'": 2,
    }
    assert run("install.sh", TIMED, qos=qos, assoc=assoc).returncode == 0
    assert submitted(tmp_path, *jobs) == [POINTS[queue] for queue in jobs.values()]

    run("install.sh", TIMED, qos=[*qos, "home||01:00:00||"])
    assert submitted(tmp_path, "qos = 'brief'", "qos = 'over'") == POINTS[1:]
    run("install.sh", TIMED, qos=qos, AccountingStorageEnforce="none")
    assert submitted(tmp_path, "qos = 'brief'") == [POINTS[2]]


@needs_lua
def test_whole_nodes_are_the_live_ones_where_the_site_lists_none(run, tmp_path):
    jobs = "time_limit = 6", "time_limit = 6, shared = 0", "time_limit = 7, shared = 0"
    fit = Site(gpus=12, priority=WEIGHTS, fitted={"until": 0})
    run("install.sh", site=fit)
    assert submitted(tmp_path, *jobs) == POINTS
    run("install.sh", site=fit, SelectType="select/linear")
    assert submitted(tmp_path, jobs[0]) == [POINTS[1]]


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ({"qos": ["normal||||300"]}, "MinPrioThreshold of the QOS normal"),
        ({"assoc": ["lab|ana||normal|||300"]}, "MinPrioThreshold of ana in the account lab"),
        ({"SchedulerParameters": "bf_min_prio_reserve=300"}, "bf_min_prio_reserve"),
        ({"qos": ["normal|DenyOnLimit||billing=900|"]}, "Give that partition a DefaultTime"),
    ],
)
def test_a_limit_that_the_figures_leave_out_stops_the_install(run, tmp_path, tables, reason):
    for site in (FITTED, None):
        stopped = run("install.sh", site=site, SLURM_VERSION="24.05.1", **tables)
        assert (stopped.returncode, reason in stopped.stderr) == (1, True)
    assert (tmp_path / "etc" / "job_submit.lua").read_text() == RULES


@needs_lua
def test_the_exported_script_has_the_limits_that_the_simulation_has():
    site = Site(
        gpus=8,
        qos={"normal": {}, "brief": {"max_wall": "10m"}},
        accounts={"lab": {"users": {"ana": {"max_wall": "1h"}, "ben": {"default_qos": "brief"}}}},
    )
    calls = """for _, user in ipairs {"ben", "ana", "cai"} do
        job = {tres_per_job = "gres/gpu=1", account = "lab", user_name = user}
        slurm_job_submit(job) print(job.site_factor) end"""
    script = exported("slurm", TIMED, site=site).files["job_submit.lua"]
    assert list(map(int, lua(script + calls))) == POINTS


@needs_lua
def test_slurms_own_user_may_resize_a_waiting_job_which_then_loses_points(run, tmp_path):
    run("install.sh")
    calls = f"""slurm.log_user = function() end dofile([[{tmp_path}/etc/job_submit.lua]])
        job = {{tres_per_node = "gres/gpu=1", time_limit = 1}} slurm_job_submit(job)
        for _, uid in ipairs {{1000, 64030}} do change = {{min_nodes = 2}}
        print(slurm_job_modify(change, job, {{}}, uid), change.site_factor) end"""
    assert lua(calls) == ["-1", "nil", "0", str(POINTS[2])]


@needs_lua
@pytest.mark.parametrize(("site", "given"), [(READ, POINTS), (None, NAMES)])
def test_the_last_part_of_a_heterogeneous_job_is_routed_as_the_whole(site, given):
    result = exported("slurm", OVERLAY, site=site)
    calls = """for _, part in ipairs {{0, 2}, {1, 2}, {2, 0}, {3, 2}, {0, 1}, {slurm.NO_VAL, 2}} do
        job = {het_job_offset = part[1], tres_per_job = "gres/gpu=" .. part[2], time_limit = 5}
        slurm_job_submit(job) print(job.qos or job.site_factor) end"""
    expected = [str(given[queue]) for queue in (0, 1, 1, 2, 0, 0)]
    assert lua(result.files["job_submit.lua"] + calls) == expected
    assert any("earlier ones may join another" in text for text in result.untranslated)
