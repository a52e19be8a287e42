"""Time and memory to read sacct rows, and how quickly input past a limit is refused.

    python -m benchmarks.read_sacct

Each figure is a whole `queuetune inspect` process, start-up included. Every row is a GPU job with
its own id and times, which is the costly case. Exits with 1 if a target is missed.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from queuetune.traces.files.input_limits import MAX_BYTES, MAX_ROWS

SIZES = (100_000, 300_000, 1_000_000)
TARGET_SECONDS, TARGET_MB, REFUSAL_SECONDS = 15, 1000, 10
# Ten times the rows may take this much more than ten times as long.
LINEAR_SLACK = 1.3
HEADER = (
    "JobID|User|Account|Partition|QOS|State|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|"
    "NNodes|AllocTRES|JobName\n"
)
BLOCK = 10_000


@dataclass(frozen=True)
class Outcome:
    code: int
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return (
            f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU-s, {self.megabytes:.0f} MB at peak"
        )


def sacct_block(first: int, random: np.random.Generator) -> Iterator[str]:
    ids = np.arange(first, first + BLOCK)
    submit = np.datetime64("2025-01-01T00:00:00") + 30 * ids + random.integers(30, size=BLOCK)
    start = submit + random.integers(7200, size=BLOCK)
    elapsed = 1 + random.lognormal(7.5, 1.5, BLOCK).astype(int)
    times = (np.datetime_as_string(each).tolist() for each in (submit, start, start + elapsed))
    widths = (2 ** random.integers(5, size=BLOCK)).tolist()
    for job, submitted, started, ended, seconds, gpus in zip(
        ids.tolist(), *times, elapsed.tolist(), widths, strict=True
    ):
        yield (
            f"{5_000_000 + job}|user{job % 499}|lab{job % 37}|gpu|normal|COMPLETED|{submitted}|"
            f"{submitted}|{started}|{ended}|{seconds}|{60 * (seconds // 3600 + 2)}|1|"
            f"billing={8 * gpus},cpu={8 * gpus},gres/gpu:a100={gpus},gres/gpu={gpus},"
            f"mem={16 * (1 + job % 32)}G,node=1|train-{job % 49_999}\n"
        )


def write_sacct(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(HEADER)
        for first in range(0, rows, BLOCK):
            file.writelines(sacct_block(first, random))


def inspect(path: Path) -> Outcome:
    command = [sys.executable, "-m", "queuetune", "inspect", str(path), "--json"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout is not None
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    return Outcome(
        code=os.waitstatus_to_exitcode(status),
        output=output,
        seconds=time.perf_counter() - began,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        megabytes=usage.ru_maxrss * 1024 / 1e6,
    )


def measure_reading(path: Path) -> bool:
    outcomes = []
    for rows in SIZES:
        write_sacct(path, rows)
        outcome = inspect(path)
        if outcome.code or json.loads(outcome.output)["jobs"] != rows:
            sys.exit(f"Misread: {outcome.output}")
        outcomes.append(outcome)
        print(f"{rows:>9,} rows ({path.stat().st_size / 1e6:3.0f} MB): {outcome}")
    small, large = outcomes[0], outcomes[-1]
    growth, more_rows = large.cpu_seconds / small.cpu_seconds, SIZES[-1] / SIZES[0]
    print(f"{more_rows:.0f} times the rows take {growth:.1f} times the CPU time")
    return (
        large.seconds < TARGET_SECONDS
        and large.megabytes < TARGET_MB
        and growth < LINEAR_SLACK * more_rows
    )


def measure_refusals(path: Path) -> bool:
    megabyte = gzip.compress((b"0" * 1023 + b"\n") * 1024)
    files = {
        "size, after decompression": megabyte * (4 * MAX_BYTES >> 20),
        "rows": b"submit_time,gpus,duration\n" + b"0,1,1\n" * (MAX_ROWS + 1),
        "nesting": b"[" * 10_000_000,
    }
    quick = True
    for limit, content in files.items():
        path.write_bytes(content)
        outcome = inspect(path)
        if outcome.code != 2 or "limit" not in outcome.output:
            sys.exit(f"Not refused for its {limit}: {outcome.output}")
        print(f"Refused for {limit}: {outcome}")
        quick &= outcome.seconds < REFUSAL_SECONDS
    return quick


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace")
        met = [measure_reading(path), measure_refusals(path)]
    if not all(met):
        sys.exit("A target is missed.")


if __name__ == "__main__":
    main()
