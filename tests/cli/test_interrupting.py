"""Ctrl-C ends a long simulation, in whichever command it runs."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import queuetune
from tests.support.kernels import load_pool_kernels
from tests.support.waiting import wait_for_work

# Far longer than stopping takes, and far shorter than these commands would.
PATIENCE_SECONDS = 120


@pytest.fixture(scope="module")
def backlog(tmp_path_factory):
    """So many jobs at once that predicting them all under a reordering policy takes hours."""
    load_pool_kernels()
    duration = np.random.default_rng(0).uniform(100, 10_000, 60_000)
    jobs = queuetune.Workload.from_columns(np.zeros(60_000), np.ones(60_000), duration=duration)
    path = tmp_path_factory.mktemp("backlog") / "jobs.csv"
    queuetune.write_trace(jobs, path)
    return path


@pytest.mark.parametrize(
    "command",
    [
        "simulate --mode elastic --policy themis",
        "optimize --mode elastic --evaluations 100000",
    ],
)
def test_a_long_command_shows_progress_and_ends_on_ctrl_c(backlog, command):
    name, *flags = command.split()
    with subprocess.Popen(
        [sys.executable, "-m", "queuetune", name, backlog, "--gpus", "4", *flags],
        stderr=subprocess.PIPE,
        text=True,
        # A job in a shell's background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any("Ctrl-C stops it" in line for line in process.stderr)
            wait_for_work(process.pid, 3)
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_SECONDS) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
