"""Running Slurm's commands on a login node."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from queuetune.base.errors import InputError
from queuetune.traces.queues.queue_state import SchedulerDownError
from queuetune.traces.sites.slurm_dumps import DUMP_COMMANDS
from queuetune.traces.sites.slurm_installed import ANSWER, ASK, SCRIPT_FILE


def slurm_config(timeout: float) -> str:
    return run_slurm(*DUMP_COMMANDS[0], timeout=timeout)


def dump_slurm(config: str, timeout: float) -> str:
    """The dumps that a site is read from, with what can be learnt of our own queues."""
    rest = (run_slurm(*command, timeout=timeout) for command in DUMP_COMMANDS[1:])
    text = "\n".join([config, *rest])
    if not re.search(r"^JobSubmitPlugins\s*=.*lua", text, re.MULTILINE):
        return text
    said = _completed(ASK, timeout).stderr.decode(errors="replace").splitlines()
    answer = [line for line in said if ANSWER in line]
    return "\n".join([text, *(answer or _script_that_cannot_answer(text))])


def _script_that_cannot_answer(dumps: str) -> list[str]:
    """That of release 0.2.0, where this node shares the controller's folder."""
    if conf := re.search(r"^SLURM_CONF\s*=\s*(/.*)", dumps, re.MULTILINE):
        with suppress(OSError, ValueError):
            ours, own = (
                Path(conf[1]).with_name(x).read_text() for x in (SCRIPT_FILE, "job_submit.lua")
            )
            return [ours] if SCRIPT_FILE in own and ANSWER + " status" not in ours else []
    return []


def run_slurm(*command: str, timeout: float) -> str:
    """Times come as seconds since 1970, which need no time zone."""
    done = _completed(command, timeout)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise SchedulerDownError(f"{command[0]} failed: {said.rstrip('.') or done.returncode}.")
    # One job's name must not stop a watch, and different names must stay different.
    return done.stdout.decode(errors="backslashreplace")


def _completed(command: tuple[str, ...], timeout: float) -> subprocess.CompletedProcess[bytes]:
    # A user's own defaults would filter or reformat the output, or ask another cluster.
    own = ("SQUEUE_", "SACCT_", "SINFO_", "SBATCH_", "SCONTROL_", "SLURM_CLUSTERS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    try:
        return subprocess.run(
            command,
            env=env | {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"},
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
