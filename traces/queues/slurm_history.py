"""A history from Slurm's accounting, made on a login node. Every command here only reads."""

import io
from typing import BinaryIO

from queuetune.base.errors import InputError
from queuetune.traces.formats.slurm.accounting import SACCT_FIELDS
from queuetune.traces.queues.slurm_commands import run_slurm
from queuetune.traces.queues.slurm_privacy import (
    PROMOTION,
    accounting_settings,
    hides_jobs,
    user_kept_out,
)

_DAY = 86_400
# A week at a time spares the accounting database, and stays within a usual MaxQueryTimeRange.
_SPAN, _OVERLAP = 7 * _DAY, 600
_LONGEST, _PATIENCE = 3660 * _DAY, 600


def slurm_history(seconds: float) -> BinaryIO:
    """sacct's table of everybody's jobs of the last so many seconds."""
    if not 1 <= seconds <= _LONGEST:
        raise InputError("Give a --history-span from a second to ten years.")
    _require_everybodys_jobs()
    table = io.BytesIO()
    table.name = "sacct"
    table.write(SACCT_FIELDS.replace(",", "|").encode() + b"\n")
    for ago in range(int(seconds), 0, -_SPAN):
        # The spans overlap, since now moves. A job that stands in two is read once.
        since, until = f"--starttime=now-{ago}", f"--endtime=now-{max(ago - _SPAN - _OVERLAP, 0)}"
        command = ("sacct", "-a", "-X", "-D", "-n", "-P", since, until, "-o", SACCT_FIELDS)
        table.write(run_slurm(*command, timeout=_PATIENCE).encode())
    table.seek(0)
    return table


def _require_everybodys_jobs() -> None:
    """sacct leaves out what it may not show, and says nothing of it."""
    settings = accounting_settings(_PATIENCE)
    if hides_jobs(settings) and (me := user_kept_out(settings, _PATIENCE)):
        raise InputError(
            f"PrivateData hides others' jobs from {me}, so the review would be of too few. "
            f"Run it as a Slurm operator: {PROMOTION.format(me)}"
        )
