"""How long POST /v1/studies/{id}/query takes, on an idle server and while another study runs.

    python -m benchmarks.queries [--db URL]

A real server on loopback answers one request at a time, and no two queries are the same.
Exits with 1 if a p99 is over its limit.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.large_study import GPUS, large_study
from queuetune.storage.database import Database
from queuetune.traces import builtin_speedups, generate, write_speedups, write_trace
from tests.support.server import TOKEN_ENV, Server, serve
from tests.support.waiting import wait_until

LIMITS_MS = {"idle": 50, "while a study runs": 200}


def random_query(draw: random.Random, front: list[dict[str, Any]]) -> dict[str, Any]:
    """Bounds near a point of the front, so that some queries match much and some nothing."""
    metrics = draw.choice(front)["metrics"]

    def near(name: str) -> float:
        return float(metrics[name] * draw.uniform(0.8, 1.3))

    texts = (
        f"prederr ≤ {near('avg_prederr'):.3f}% and fairness ≥ θ",
        f"p99 prederr < {near('p99_prederr'):.3f}% and "
        f"(avg_jct <= {near('avg_jct') / 3600:.3f}h or queues <= 3) minimize p99_jct",
        f"jct <= {draw.uniform(0.9, 2):.3f}x maximize fairness",
    )
    text = draw.choice(texts)
    return {"query": text, "params": {"θ": min(1, near("avg_fairness"))} if "θ" in text else {}}


def time_queries(
    server: Server, study: int, queries: list[dict[str, Any]]
) -> tuple[list[float], int]:
    """Milliseconds for each query, and how many had a match."""
    times, matched = [], 0
    for query in queries:
        began = time.perf_counter()
        response = server.client.post(f"/v1/studies/{study}/query", json=query)
        times.append(1000 * (time.perf_counter() - began))
        matched += response.raise_for_status().json()["best"] is not None
    return times, matched


def start_rival(server: Server, folder: Path) -> int:
    trace, curves = folder / "rival.csv", folder / "curves.csv"
    write_trace(generate("training", jobs=2500, gpus=GPUS, seed=1), trace)
    write_speedups(builtin_speedups(), curves)
    workload = server.upload(trace, curves)
    rival = server.start_study(workload, gpus=GPUS, evaluations=100_000, patience=100_000)
    wait_until(lambda: server.get(f"/v1/studies/{rival}")["evaluations"], timeout=600)
    return rival


def measure(server: Server, study: int, count: int, folder: Path) -> dict[str, float]:
    front, draw = server.get(f"/v1/studies/{study}/front")["front"], random.Random(0)
    stored = server.get(f"/v1/studies/{study}")["evaluations"]
    print(f"{stored:,} evaluations, {len(front):,} on the front; {count:,} queries a row")
    (first,), _ = time_queries(server, study, [random_query(draw, front)])
    print(f"The first query, which loads the study, took {first:,.0f} ms and is not counted below.")
    p99s = {}

    def run(label: str) -> None:
        queries = [random_query(draw, front) for _ in range(count)]
        times, matched = time_queries(server, study, queries)
        median, p99s[label] = np.percentile(times, (50, 99))
        print(
            f"{label:<20} p50 {median:5.1f} ms   p99 {p99s[label]:5.1f} ms (limit "
            f"{LIMITS_MS[label]})   max {max(times):6.1f} ms   {matched:,} had a match"
        )

    run("idle")
    rival = f"/v1/studies/{start_rival(server, folder)}"
    before = server.get(rival)["evaluations"]
    run("while a study runs")
    after = server.get(rival)
    server.client.delete(rival)
    if after["state"] != "running" or after["evaluations"] == before:
        sys.exit(f"The other study did not run throughout, so the last row is void: {after}")
    print(f"The other study stored {after['evaluations'] - before:,} evaluations meanwhile.")
    print(f"It made p99 {p99s['while a study runs'] / p99s['idle']:.1f} times as long.")
    return p99s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="keeps the study for the next run (default: a temporary file)")
    parser.add_argument("--evaluations", type=int, default=10_000)
    parser.add_argument("--queries", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.db or f"sqlite:///{folder}/benchmark.db"
        with Database(url) as db:
            study = large_study(db, arguments.evaluations)
        with serve(url, env=TOKEN_ENV) as server:
            p99s = measure(server, study, arguments.queries, Path(folder))
    sys.exit(any(p99s[label] >= limit for label, limit in LIMITS_MS.items()))


if __name__ == "__main__":
    main()
