"""Whole commands beside another checkout's, in one run. The two take turns.

    git worktree add ../before COMMIT
    python -m benchmarks.against_release ../before DATA [--only site evaluation short long demo]

Each checkout runs its own code and its own benchmarks, on this environment's libraries.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

HERE = Path(__file__).resolve().parents[1]
_SEEDS = range(4)


class Ran(NamedTuple):
    output: str
    cpu: float
    wall: float

    def figure(self, pattern: str) -> float:
        found = re.search(pattern, self.output)
        assert found, self.output
        return float(found[1])


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(checkout: Path, *words: object, compiled: bool = True, check: bool = True) -> Ran:
    """`python -m WORDS`, in an empty folder and with a new database."""
    with tempfile.TemporaryDirectory() as folder:
        own = {"PYTHONPATH": str(checkout), "QUEUETUNE_DB": f"sqlite:///{folder}/q.db"}
        own |= {} if compiled else {"NUMBA_CACHE_DIR": folder}
        cpu, began = _cpu_of_children(), time.perf_counter()
        command = [sys.executable, "-m", *map(str, words)]
        ran = subprocess.run(
            command, cwd=folder, env=os.environ | own, capture_output=True, text=True, check=False
        )
    if check and ran.returncode:
        sys.exit(ran.stderr)
    return Ran(ran.stdout, _cpu_of_children() - cpu, time.perf_counter() - began)


def site_search(checkout: Path, data: Path, _: int) -> float:
    history, site = data / "sites" / "lonestar6.csv", data / "sites" / "known" / "lonestar6.yaml"
    search = partial(run, checkout, "queuetune", "optimize", history, "--site", site)
    search("--evaluations", 1)
    return search("--evaluations", 150).cpu


def evaluation(checkout: Path, data: Path, _: int) -> float:
    return run(checkout, "benchmarks.evaluation", data / "philly").figure(r"included +([\d.]+) ms")


def paper_ratio(seconds: int, checkout: Path, data: Path, seed: int) -> float:
    # It exits with 1 unless every published configuration is beaten.
    words = ("benchmarks.published_fronts", data / "philly", f"0e4a51:{seconds}", "--seed", seed)
    return run(checkout, *words, check=False).figure(r"ratios: ([\d.]+)")


def first_demo(checkout: Path, *_: object) -> float:
    return run(checkout, "queuetune", "demo", compiled=False).wall


_CASES: dict[str, tuple[str, Callable[[Path, Path, int], float], range]] = {
    "site": ("150 evaluations on a site, CPU seconds", site_search, range(1)),
    "evaluation": ("One evaluation of 0e4a51, CPU ms", evaluation, range(1)),
    "short": ("A 5 s search, JCT over the paper's", partial(paper_ratio, 5), _SEEDS),
    "long": ("A 60 s search, JCT over the paper's", partial(paper_ratio, 60), _SEEDS),
    "demo": ("The first demo, seconds", first_demo, range(1)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("data", type=Path, help="the folder with philly/ and sites/")
    parser.add_argument("--only", nargs="+", choices=_CASES, default=list(_CASES))
    arguments = parser.parse_args()
    sides, data = (arguments.checkout.resolve(), HERE), arguments.data.resolve()
    for title, measure, seeds in map(_CASES.__getitem__, arguments.only):
        rounds = [[measure(side, data, seed) for side in sides] for seed in seeds]
        there, here = map(geometric_mean, zip(*rounds, strict=True))
        print(f"{title}: {there:.3g} there, {here:.3g} here, {here / there:.2f}x", flush=True)
        if len(rounds) > 1:
            print("  by seed:", *(f"{x:.3g} and {y:.3g};" for x, y in rounds), flush=True)


if __name__ == "__main__":
    main()
