"""A watched queue of 20,000 unfinished jobs on 4,000 GPUs: polls, eta, an array and quotes.

    python -m benchmarks.live_watch [--jobs N] [--pool]

The output of squeue and sacct is made up, and comes from files through the real reader.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import numpy as np

from queuetune.scheduler.job import JobRequest
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.database import Database
from queuetune.traces.queues.queue_state import JobBatch
from queuetune.traces.queues.slurm_rows import SQUEUE_COLUMNS
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest
from queuetune.usecases.live.watching import Watcher
from tests.support.kernels import load_pool_kernels
from tests.support.server import serve

GPUS = 4000
SITE = Site.parse(
    {
        "nodes": [{"count": GPUS // 8, "gpus": 8}],
        "limits": {"user": {"gpus": 256}},
        "priority": {"age": 1000, "fair_share": 10_000},
    }
)
# Each stands in for its command, and uses the separator that it is given.
COMMANDS = {
    "squeue": 'for a; do :; done; sed "s/~/|${a##*:|}/g" "$(dirname "$0")/squeue.txt"',
    "sacct": "true",
    "scontrol": "echo No settings are made up >&2; false",
}


class MadeUpSlurm:
    def __init__(self, folder: Path, jobs: int) -> None:
        self._folder, self._rng = folder, np.random.default_rng(0)
        self.rows: list[dict[str, object]] = []
        self._last_id = 0
        for name, script in COMMANDS.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
        self.submit(jobs)
        self.turn_over(0)

    def submit(self, count: int, tasks: str = "") -> None:
        rng = self._rng
        for _ in range(count):
            self._last_id += 1
            after = self._last_id > 5000 and rng.random() < 0.05
            self.rows.append(
                {
                    "id": f"{self._last_id}{tasks}",
                    "state": "PENDING",
                    "submitted": int(time.time()) - (3600 if count > 1000 else 0),
                    "limit": f"{rng.choice([1, 2, 4, 12, 24, 48])}:00:00",
                    "gpus": (gpus := 1 if tasks else int(rng.choice([1, 1, 1, 2, 4, 8, 16]))),
                    "resources": f"cpu={8 * gpus},node={max(gpus // 8, 1)},gres/gpu={gpus}",
                    "user": (user := f"user{rng.integers(300)}"),
                    "account": "lab",
                    "qos": "normal",
                    "partition": "gpu",
                    "name": f"{user}-train",
                    "reason": "Dependency" if after else "Priority",
                    "priority": int(rng.integers(1000, 11_000)),
                    "dependency": f"afterok:{self._last_id - 1}(unfulfilled)" if after else "",
                }
            )

    def turn_over(self, count: int) -> None:
        """So many jobs end and arrive, and others start in their place."""
        now = int(time.time())
        self.rows = [row for row in self.rows if row["state"] != "COMPLETED"]
        running = [row for row in self.rows if row["state"] == "RUNNING"]
        for row in running[:count]:
            row |= {"state": "COMPLETED", "ended": now}
        free = GPUS - sum(row["gpus"] for row in running[count:])
        for row in self.rows:
            if row["state"] == "PENDING" and not row["dependency"] and row["gpus"] <= free:
                free -= row["gpus"]
                row |= {"state": "RUNNING", "started": now - (0 if count else 1800)}
        self.submit(count)

    def age(self) -> None:
        """As Slurm does every five minutes."""
        for row in self.rows:
            row["priority"] += 1

    def publish(self) -> None:
        lines = (
            "".join(f"{row.get(name, 'N/A')}~" for name in SQUEUE_COLUMNS) for row in self.rows
        )
        (self._folder / "squeue.txt").write_text("\n".join(lines) + "\n")


def past_jobs(count: int) -> JobBatch:
    rng, now = np.random.default_rng(1), time.time()
    starts = np.sort(rng.uniform(now - 20 * 86_400, now - 3 * 86_400, count))
    jobs = [
        {
            "id": f"past{number}",
            "gpus": int(rng.choice([1, 1, 1, 2, 4, 8, 16])),
            "state": "finished",
            "submitted": start - rng.exponential(3600),
            "started": start,
            "time_limit": (limit := 3600.0 * rng.choice([1, 2, 4, 12, 24, 48])),
            "ended": start + limit * rng.uniform(0.01, 1),
            "user": (user := f"user{rng.integers(300)}"),
            "name": f"{user}-train",
        }
        for number, start in enumerate(starts)
    ]
    return JobBatch.parse({"jobs": jobs})


def measure(label: str, action: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label:<44}{wall:6.2f} s  ({cpu:.2f} s of CPU here)")


def latency(client: httpx2.Client, path: str, **query: object) -> float:
    began = time.perf_counter()
    client.get(path, params=query).raise_for_status()
    return time.perf_counter() - began


def summarize(label: str, seconds: list[float]) -> None:
    median, p99, worst = 1000 * np.percentile(seconds, [50, 99, 100])
    print(f"{label:<44}median {median:.0f} ms, p99 {p99:.0f} ms, worst {worst:.0f} ms")


def ask_a_server(url: str, slurm: MadeUpSlurm, poll: Callable[[], object]) -> None:
    rng = np.random.default_rng(2)
    with serve(url, "--no-run-studies") as server, ThreadPoolExecutor(61) as pool:

        def eta() -> float:
            row = slurm.rows[rng.integers(1000, len(slurm.rows))]
            query = {"job": row["id"]} if rng.random() < 0.5 else {"user": row["user"]}
            return latency(server.client, "/v1/clusters/main/eta", **query)

        def quote(**more: object) -> None:
            job = {"gpus": 4, "time_limit": 7200, "user": "user1", **more}
            server.client.post("/v1/clusters/main/quotes", json=job).raise_for_status()

        summarize("eta, by id or user", [eta() for _ in range(300)])
        polling, seconds = pool.submit(lambda: [poll() for _ in range(2)]), []
        while not polling.done():
            seconds.append(eta())
        summarize("eta, while polls are stored", seconds)
        quote()
        measure("A quote", quote)
        measure("A quote of 16 other widths", lambda: quote(widths=list(range(1, 9)) * 2))
        quotes, seconds = [pool.submit(quote) for _ in range(60)], []
        while not all(one.done() for one in quotes):
            seconds.append(latency(server.client, "/healthz"))
            time.sleep(0.02)
        for one in quotes:
            one.result()
        summarize("/healthz, beside 60 quotes", seconds)


def time_a_submit(clusters: Clusters, jobs: int) -> None:
    """On an advisory cluster, which decides for itself."""
    config = {"queues": [{"weight": 1}], "backfill": "all"}
    clusters.set_up("own", ClusterRequest.parse({"gpus": GPUS, "config": config}))
    rng = np.random.default_rng(3)
    with clusters._changing("own") as (cluster, _):
        for _ in range(jobs):
            request = JobRequest(gpus=rng.choice([1, 2, 4, 8]), duration=rng.uniform(600, 86_400))
            cluster.update(job := cluster.draft(request))
            cluster.last_job = job.id
        cluster.decide()
    request = JobRequest(gpus=4, duration=7200)
    measure("A submit to an advisory cluster", lambda: clusters.submit("own", request))
    with clusters._store.reading("own") as (cluster, _):
        measure("  its decision, under the write lock", cluster.decide)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--pool", action="store_true", help="one pool under EASY, with no site")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    load_pool_kernels()
    with tempfile.TemporaryDirectory() as name, Database(Path(name, "watch.db")) as database:
        slurm, clusters = MadeUpSlurm(Path(name), arguments.jobs), Clusters(database)
        size = {"gpus": GPUS} if arguments.pool else {"site": SITE}
        watcher = Watcher(clusters, "main", SlurmQueue(), history=60, **size)
        rows, slurm.rows = slurm.rows, slurm.rows[:3]
        slurm.publish()
        watcher.poll()
        clusters.add_history("main", past_jobs(5000))
        clusters.learn("main")
        slurm.rows = rows

        def poll(label: str) -> None:
            slurm.publish()
            measure(label, watcher.poll)

        poll(f"The first poll, of {arguments.jobs:,} jobs")
        for _ in range(2):
            slurm.turn_over(50)
            poll("A poll with 50 ends and 50 arrivals")
        slurm.age()
        poll("A poll in which every priority has changed")
        ask_a_server(str(database), slurm, watcher.poll)
        slurm.submit(1, tasks="_[0-9999]")
        poll("A poll with a new array of 10,000 tasks")
        time_a_submit(clusters, arguments.jobs)


if __name__ == "__main__":
    main()
