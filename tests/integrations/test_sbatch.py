"""The wrapper in front of a real Slurm's sbatch, with a real server that mirrors its queue."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from queuetune.base.user_tokens import Holder
from tests.integrations.parts import INTEGRATIONS, PATIENT
from tests.support import slurm as real
from tests.support.daemons import missing_programs
from tests.support.server import TOKEN_ENV, TOKENS, bearer, serve
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*real.PROGRAMS)), reason="needs Slurm and MariaDB"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to submit as another user"),
]

ADA = real.USERS[0]
JOB = "--output=/dev/null --gres=gpu:4 --time=60 --wrap='sleep 3000'"
HOURS = r"in (\d+h \d+m|\d+[dhm]|\d+d \d+h)"


class LoginNode:
    """Job `running` holds four of the five GPUs for ten hours, and the last poll saw only it."""

    def __init__(self, slurm, server):
        self.slurm, self.server = slurm, server
        folder = slurm.folder / "wrapper"
        folder.mkdir(0o755)
        shutil.copy(INTEGRATIONS / "sbatch", folder)
        self.env = PATIENT | {
            "PATH": f"{folder}:/usr/bin:/bin",
            "SLURM_CONF": slurm.env["SLURM_CONF"],
            "QUEUETUNE_SERVER": server.url,
            "QUEUETUNE_CLUSTER": "main",
            "QUEUETUNE_TOKEN": TOKENS["read"],
        }
        self.running = slurm.submit("--gres=gpu:4", "--time=600", seconds=3000)
        wait_until(lambda: slurm.run("squeue", "-h", "-o", "%T") == "RUNNING")
        watch = ("-m", "queuetune", "watch", "slurm", "--cluster", "main", "--once")
        watch += ("--interval", "1h", "--server", server.url)
        env = slurm.env | {"QUEUETUNE_TOKEN": TOKENS["admin"]}
        subprocess.run([sys.executable, *watch], env=env, check=True)

    def start(self, script, **env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        where = {"env": self.env | env, "cwd": self.slurm.folder, "user": ADA}
        return subprocess.Popen(["bash", "-c", script], text=True, **where, **pipes)

    def run(self, script, given="", **env):
        with self.start(script, **env) as shell:
            out, err = shell.communicate(given)
        return shell.returncode, out, err


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('server') / 'served.db'}"
    with real.slurm(gpus=5) as slurm, serve(url, "--no-run-studies", env=TOKEN_ENV) as server:
        slurm.add_account("vision", users=[ADA])
        yield LoginNode(slurm, server)


@pytest.fixture(autouse=True)
def _leave_nothing_waiting(node):
    """It would keep a later test's job from starting."""
    yield
    node.slurm.run("scancel", f"--user={ADA}")


def test_a_job_that_no_poll_has_seen_gets_times_beside_sbatchs_own_output(node):
    for option, printed in (("", r"Submitted batch job (\d+)\n"), ("--parsable", r"(\d+)\n")):
        status, out, err = node.run(f"sbatch {option} {JOB}")
        job = re.fullmatch(printed, out)[1]
        times = rf"start in (9h \d+m|10h) \(90%: {HOURS}\), and to finish in (10h \d+m|11h) "
        assert re.match(f"queuetune: job {job} is likely to {times}", err), err
        assert status == 0
    script = "#!/bin/sh\n#SBATCH --gpus=a100:4 --time=1-0 --array=0-3 -J 'a|b\x1b[2J'\nsleep 9\n"
    err = node.run("sbatch --output=/dev/null", script, SQUEUE_STATES="failed")[2]
    assert re.match(r"queuetune: the first task of job \d+ .* finish in 1d (9|10)h", err), err


def test_no_times_are_given_that_the_job_could_not_keep(node):
    def said(options):
        status, out, err = node.run(f"sbatch --parsable {JOB} {options}")
        assert status == 0, err
        return out.strip(), err

    held, err = said("--hold")
    assert err == f"queuetune: job {held} has no times yet: Slurm says JobHeldUser.\n"
    assert "Slurm says BeginTime" in said("--begin=now+2days")[1]
    assert "takes whole nodes" in said("--gres=gpu:1 --exclusive")[1]
    assert "depends on another job" in said(f"--dependency=afterok:{held}")[1]
    after = said(f"--gres=gpu:1 --dependency=afterany:{node.running}")[1]
    assert re.search(r"start in (9h \d+m|10h) ", after), after
    assert node.run("sbatch --hold --output=/dev/null --wrap=true")[2] == ""


@pytest.mark.parametrize(
    "arguments",
    [f"{JOB} --partition=none", "--no-such-option", "missing.sh", "--version", f"--quiet {JOB}"],
)
def test_it_answers_as_sbatch_does(node, arguments):
    assert node.run(f"sbatch {arguments}") == node.run(f"PATH=/usr/bin sbatch {arguments}")


def test_the_job_gets_the_same_script_arguments_and_environment(node):
    report = r"""<(printf '#!/bin/bash\nprintf "[%%s]" "$@"; env -0 | grep -zv ^SLURM | sort -z')"""
    out = node.slurm.folder / "out"
    out.mkdir()
    out.chmod(0o777)
    for name, program in (("ours", "sbatch"), ("theirs", "/usr/bin/sbatch")):
        # A shell would lose the function, and Python would add a locale.
        script = f"""f() {{ :; }}; export -f f; env -u _ {program} --parsable -o out/{name} \
            {report} 'a  b' '' $'\\xff' '$(x)'"""
        status, job, err = node.run(script)
        assert status == 0, err
        wait_until(lambda job=job: job.strip() not in node.slurm.run("squeue", "-ho%i").split())
    ours = (out / "ours").read_bytes()
    assert ours.startswith(b"[a  b][][\xff][$(x)]")
    assert b"BASH_FUNC_f%%" in ours
    assert ours == (out / "theirs").read_bytes()


def test_with_wait_the_times_come_first_and_then_the_jobs_status_or_a_signal(node):
    assert node.run("sbatch --wait --output=/dev/null --wrap='exit 7'")[0] == 7
    with node.start(f"exec sbatch --wait {JOB} --gres=gpu:1 --time=5") as waiting:
        assert "likely to" in waiting.stderr.readline()
        waiting.terminate()
        assert waiting.wait() == -signal.SIGTERM


def test_a_program_that_reads_both_outputs_as_one_gets_only_the_id(node):
    assert re.fullmatch(r"\d+\n", node.run(f"sbatch --parsable {JOB} 2>&1")[1])


def test_a_server_in_trouble_costs_one_line(node, silent_server, stopped_server):
    for env, words in (
        ({"QUEUETUNE_SERVER": stopped_server}, "cannot be reached"),
        ({"QUEUETUNE_SERVER": silent_server, "QUEUETUNE_PATIENCE": ""}, "no answer came in time"),
        ({"QUEUETUNE_TOKEN": "wrong"}, "does not know that token"),
        ({"QUEUETUNE_TOKEN": "a\nsecret"}, "could not be had"),
    ):
        status, out, err = node.run(f"sbatch --parsable {JOB}", **env)
        assert (status, out.strip().isdecimal(), err.count("\n")) == (0, True, 1)
        assert words in err


def test_on_a_private_cluster_it_needs_the_users_own_token(node):
    def set_private(private):
        body = {"json": {"private": private}, "headers": bearer("admin")}
        node.server.client.put("/v1/clusters/main", **body).raise_for_status()

    set_private(True)
    try:
        assert "token of your own" in node.run(f"sbatch {JOB}")[2]
        own = Holder("main", ADA).token(TOKENS["submit"])
        assert "likely to start in" in node.run(f"sbatch {JOB}", QUEUETUNE_TOKEN=own)[2]
    finally:
        set_private(False)
