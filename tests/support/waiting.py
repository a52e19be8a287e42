"""Waiting on a condition, so that tests hold on a loaded machine."""

import os
import time
from pathlib import Path


def wait_until(condition, timeout=120, pause=0.05):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true in {timeout} s"
        time.sleep(pause)
    return value


def wait_for_work(pid, seconds):
    """Unlike the clock, CPU time shows that work is under way, however busy the machine is."""

    def used():
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        assert state != "Z", "The process has ended."
        return (int(fields[10]) + int(fields[11])) / os.sysconf("SC_CLK_TCK")

    until = used() + seconds
    wait_until(lambda: used() > until, timeout=300)
