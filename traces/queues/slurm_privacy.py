"""Whether Slurm hides users' jobs from each other, and from us. It does so without a word."""

import os
import re
from typing import NamedTuple

from queuetune.base.errors import InputError
from queuetune.traces.queues.queue_state import SchedulerDownError
from queuetune.traces.queues.slurm_commands import run_slurm

PROMOTION = "sacctmgr modify user {} set AdminLevel=Operator"
_UNSURE = "Slurm's PrivateData may hide jobs from the watcher, so these times may be too early."
_NO_PAST = "Slurm's PrivateData hides ended jobs from the watcher, so little is learned from them."


class Privacy(NamedTuple):
    private: bool | None = None
    """None until Slurm has said."""
    notice: str | None = None
    refusal: str | None = None
    """Why the queue cannot be mirrored."""


def read_privacy(config: str, timeout: float) -> Privacy:
    """The controller and the accounting database each have a PrivateData of their own."""
    try:
        accounting = accounting_settings(timeout)
    except (SchedulerDownError, InputError):
        accounting = ""
    if not (settings := next(filter(hides_jobs, (config, accounting)), None)):
        return Privacy(False if accounting else None)
    try:
        me = user_kept_out(settings, timeout)
    except (SchedulerDownError, InputError):
        return Privacy(True, _UNSURE)
    if not me:
        return Privacy(True)
    if not hides_jobs(config):
        return Privacy(True, _NO_PAST)
    return Privacy(
        True,
        refusal=f"PrivateData hides others' jobs from {me}, so the cluster would look idle. "
        f"Watch it as a Slurm operator: {PROMOTION.format(me)}",
    )


def accounting_settings(timeout: float) -> str:
    shown = run_slurm("sacctmgr", "show", "config", timeout=timeout)
    return shown.rpartition("SlurmDBD configuration")[2]


def hides_jobs(settings: str) -> bool:
    return bool(re.search(r"^PrivateData\s*=.*(jobs|\ball\b)", settings, re.MULTILINE))


def user_kept_out(settings: str, timeout: float) -> str | None:
    """This user's name, unless they see through PrivateData."""
    uid = os.getuid()
    if uid == 0 or re.search(rf"^SlurmUser\w*\s*=.*\({uid}\)", settings, re.MULTILINE):
        return None
    me = run_slurm("id", "-un", timeout=timeout).strip()
    level = run_slurm("sacctmgr", "-nP", "show", "user", me, "format=AdminLevel", timeout=timeout)
    return None if level.strip() in ("Operator", "Administrator") else me
