"""A watcher beside made-up Slurm commands, which print files and talk to no server."""

import os
import sys
import time
from pathlib import Path

from queuetune.storage.database import Database
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.watching import Watcher

CASES = Path(__file__).parents[1] / "scheduler" / "slurm_cases"
COMMANDS = ("scontrol", "sinfo", "sacctmgr", "squeue", "sacct")
HOUR, DAY = 3600, 86_400


def line(id_, gpus=8, **cells):
    """A row of squeue. Times are seconds from the test's beginning."""
    asked = f"cpu=1,node={max(gpus // 8, 1)}" + f",gres/gpu={gpus}" * bool(gpus)
    cells = {"JobArrayID": id_, "tres-alloc": cells.pop("tres", asked)} | cells
    return "; ".join(f"{name}={value}" for name, value in cells.items())


def running(id_, gpus=8, **cells):
    return line(id_, gpus, **{"State": "RUNNING", "StartTime": -300, "Reason": "None"} | cells)


def ended(id_, state="COMPLETED", gpus=8, **cells):
    """A row of sacct."""
    cells = {
        **{"JobID": id_, "State": state, "Submit": -600, "Start": -300, "End": -60},
        **{"AllocTRES": f"cpu=1,node=1,gres/gpu={gpus}", "Timelimit": "02:00:00", "User": "ada"},
        **{"Account": "lab", "QOS": "normal", "Partition": "gpu", "JobName": "job"},
    } | cells
    return "sacct: " + "; ".join(f"{name}={value}" for name, value in cells.items())


class StandIn:
    def __init__(self, folder, monkeypatch):
        self._folder, self.began = folder / "slurm", int(time.time())
        self._folder.mkdir()
        for command in COMMANDS:
            self.before(command, "")
        (self._folder / "real").mkdir()
        for command in COMMANDS:
            (self._folder / "real" / command).symlink_to(CASES / "slurm-stand-in")
        monkeypatch.setenv("PATH", f"{self._folder}:{os.environ['PATH']}")
        monkeypatch.setenv("T0", str(self.began))
        for name in ("DUMP", "QUEUE"):
            monkeypatch.setenv(name, str(self._folder / name))
        self.settings()
        self.queue()
        self.clusters = Clusters(Database())

    def before(self, command, script):
        """Run this shell script ahead of the stand-in, which it may also call as `real`."""
        path = self._folder / command
        path.write_text(
            f'#!/bin/sh\necho "{command} $*" >> {self._folder}/calls\n'
            f'real() {{ {sys.executable} -IS {self._folder}/real/{command} "$@"; }}\n'
            f'{script}\nreal "$@"\n'
        )
        path.chmod(0o755)

    def calls(self, command):
        """Since this was last asked."""
        lines = (log := self._folder / "calls").read_text().splitlines()
        log.write_text("".join(f"{x}\n" for x in lines if x.split()[0] != command))
        return [x for x in lines if x.split()[0] == command]

    def settings(self, name="dump.txt", change=lambda text: text):
        (self._folder / "DUMP").write_text(change((CASES / name).read_text()))

    def queue(self, *lines):
        (self._folder / "QUEUE").write_text("\n".join(lines) + "\n")

    def case(self, name):
        self.queue((CASES / name).read_text())

    def watcher(self, *partitions, clusters=None, history=HOUR, **size):
        source = SlurmQueue(partitions)
        return Watcher(clusters or self.clusters, "main", source, history=history, **size)

    def job(self, id_):
        (job,) = self.clusters.eta("main", str(id_)).jobs
        return job

    def hours(self, job=None):
        """Until each unfinished job starts, to the nearest quarter. None if it runs or has none."""
        jobs = self.clusters.eta("main", job, limit=20_000).jobs
        return {
            x.id: x.predicted_start and round((x.predicted_start - self.began) / 900) / 4
            for x in jobs
        }

    @property
    def notice(self):
        return self.clusters.get("main").freshness.notice
