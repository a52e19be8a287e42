"""Running Slurm's commands on a login node."""

import os
import subprocess

from queuetune.base.errors import InputError
from queuetune.traces.queues.queue_state import SchedulerDownError


def run_slurm(*command: str, timeout: float) -> str:
    """Times come as seconds since 1970, which need no time zone."""
    # A user's own defaults would filter or reformat the output.
    own = ("SQUEUE_", "SACCT_", "SINFO_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    try:
        done = subprocess.run(
            command,
            env=env | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except FileNotFoundError:
        raise InputError(
            f"Cannot find {command[0]}. Run this where Slurm's commands are on PATH."
        ) from None
    except subprocess.TimeoutExpired:
        raise SchedulerDownError(f"{command[0]} did not answer within {timeout:g} s.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise SchedulerDownError(f"{command[0]} failed: {said.rstrip('.') or done.returncode}.")
    # One job's name must not stop a watch, and different names must stay different.
    return done.stdout.decode(errors="backslashreplace")
