"""Running `queuetune optimize` as a user would, for the search benchmarks."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_speedups, read_trace
from tests.support.kernels import load_pool_kernels

GPUS = 64


@dataclass(frozen=True)
class Searched:
    front: list[dict[str, Any]]
    baselines: list[dict[str, Any]]
    seconds: float
    megabytes: float

    def fastest_within(self, prederr: float) -> Config | None:
        """The point with the lowest avg_jct among those with at most this avg_prederr."""
        points = [point for point in self.front if point["metrics"]["avg_prederr"] <= prederr]
        if not points:
            return None
        return Config.parse(min(points, key=lambda point: point["metrics"]["avg_jct"])["config"])

    def __str__(self) -> str:
        exact = sum(point["exact"] for point in self.front)
        return (
            f"{self.seconds:.1f} s and {self.megabytes:.0f} MB for the whole command; "
            f"{len(self.front)} points, {exact} of them exact"
        )


def optimize(trace: Path, speedups: Path | None, *flags: object) -> Searched:
    load_pool_kernels()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        arguments = ["optimize", trace, "--gpus", GPUS, "--db", f"sqlite:///{folder}/study.db"]
        arguments += [*(["--speedups", speedups] if speedups else []), *flags, "--json"]
        command = [sys.executable, "-m", "queuetune", *map(str, arguments)]
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            errors = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit(errors)
        output.seek(0)
        answer = json.load(output)
    return Searched(answer["front"], answer["baselines"], seconds, usage.ru_maxrss / 1024)


def simulator_for(trace: Path, speedups: Path | None) -> Simulator:
    curves = read_speedups(speedups) if speedups else None
    return Simulator(read_trace(trace, speedups=curves).workload, Settings(gpus=GPUS))
