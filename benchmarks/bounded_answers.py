"""How long each step of the main job takes on a history, as whole commands.

    python -m benchmarks.bounded_answers TRACE --gpus N [OPTIMIZE FLAGS]

Each time is also given as a multiple of `inspect`, which starts Python and reads the same file.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

from tests.support.kernels import load_pool_kernels

QUERY = ("prederr ≤ 5% and fairness ≥ θ", "--param", "θ=0.6")


def run(*arguments: object) -> tuple[Any, float]:
    command = [sys.executable, "-m", "queuetune", *map(str, arguments), "--json"]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    parser.add_argument("--to", default="slurm")
    arguments, flags = parser.parse_known_args()
    load_pool_kernels()
    _, unit = run("inspect", arguments.trace)
    print("| Command | Seconds | Times inspect | Result |\n|---|---|---|---|")

    def show(name: str, seconds: float, result: str = "") -> None:
        print(f"| {name} | {seconds:.1f} | {seconds / unit:.1f} | {result} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        db = ("--db", f"{folder}/study.db")
        front, took = run("optimize", arguments.trace, *flags, *db)
        points = front["front"]
        tried = run("studies", *db)[0]["items"][0]["evaluations"]
        checked = [point for point in points if point["holdout"]]
        unstable = [point for point in checked if not point["holdout_verdict"]["feasible"]]
        counts = f"{len(points)} on the front, {len(checked)} held out, {len(unstable)} ruled out"
        baselines = " ".join(baseline["name"] for baseline in front["baselines"])
        megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        show("optimize", took, f"{tried} tried, {counts}; {baselines}; {megabytes:.0f} MB")
        answer, took = run("query", 1, *QUERY, *db)
        answer = answer["schederr"] or answer
        show("query", took, f"{answer['match_count']} matches")
        point = (answer["best"] or (answer["nearest"] or points)[0])["id"]
        # Ideal queues may starve jobs under a real scheduler's rules. Only the time counts here.
        files = ("--to", arguments.to, "--force", "--out", f"{folder}/q")
        show("export", run("export", point, *files, *db)[1])
        show("report", run("report", 1, "--out", f"{folder}/report.html", *db)[1])
        advice, took = run("advise", 1, "--out", f"{folder}/brief.html", *db)
        show("advise", took, advice["recommendation"])


if __name__ == "__main__":
    main()
