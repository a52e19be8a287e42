"""The time of a quote over HTTP, as the backlog of a live cluster grows."""

import argparse
import tempfile
import time
from pathlib import Path

import httpx2
import numpy as np

from queuetune.scheduler.job import JobRequest
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import Mode
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.live.store import ClusterStore
from queuetune.traces import read_config, read_speedups, read_trace
from queuetune.traces.queues.queue_state import JobBatch, QueueState
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.past_jobs import BATCH_JOBS, ended_jobs
from queuetune.usecases.live.setup import ClusterRequest
from queuetune.usecases.sites import fit_site
from tests.support.replay import cluster_spec, requests
from tests.support.server import serve

_AGE_SECONDS = 30 * 86400


def fill(db: Database, name: str, jobs: Workload, mode: Mode, config: Config) -> list[JobRequest]:
    """Stores the jobs as a month-old backlog, with one prediction for all instead of one each."""
    settings = Settings(gpus=64, mode=mode)
    store = ClusterStore(db, lambda: time.time() - _AGE_SECONDS)
    store.create(name, cluster_spec(jobs, settings, config))
    asked = requests(jobs, settings)
    with store.changing(name) as (cluster, _):
        for request in asked:
            cluster.update(cluster.draft(request))
            cluster.last_job += 1
        cluster.decide()
        seen = cluster.foresee()
        for job in list(cluster.jobs.values()):
            job.state.promise = seen.promise(job.id)
        cluster.advance(time.time())
        for job in list(cluster.engaged.values()):
            cluster.hold(job, job.state.allocation, cluster.now)
    return asked


def fill_from_history(db: Database, history: str, count: int) -> list[JobRequest]:
    """The cluster `learned`: a fitted site that has learned from a history's first jobs, and
    whose queue holds the next ones."""
    path, _, gpus = history.rpartition(":")
    jobs, now = read_trace(path).workload, time.time()
    clusters = Clusters(db)
    clusters.set_up("learned", ClusterRequest(site=fit_site(jobs, int(gpus)).site))
    ended = ended_jobs(jobs.take(slice(BATCH_JOBS + count)))
    clusters.add_history("learned", JobBatch(jobs=tuple(ended[:BATCH_JOBS])))
    clusters.learn("learned")
    unfinished = {"state": "waiting", "submitted": now - 3600, "started": None, "ended": None}
    queue = [job.replace(**unfinished) for job in ended[BATCH_JOBS:]]
    clusters.take_queue("learned", QueueState(jobs=tuple(queue)))
    return [JobRequest(gpus=x.gpus, time_limit=x.time_limit, user=x.user) for x in queue]


def milliseconds(client: httpx2.Client, path: str, request: JobRequest) -> float:
    body = request.model_dump(mode="json", exclude_defaults=True)
    began = time.perf_counter()
    client.post(path, json=body).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Philly traces")
    parser.add_argument("--jobs", type=int, nargs="+", default=[1000, 3000, 10_000])
    parser.add_argument("--history", metavar="FILE:GPUS", help="also quote on its fitted site")
    parser.add_argument("--quotes", type=int, default=400)
    parser.add_argument("--db", help="an empty database; by default a temporary SQLite file")
    arguments = parser.parse_args()

    speedups = read_speedups(arguments.data / "speedups.csv")
    workload = read_trace(arguments.data / "6214e9.csv", speedups=speedups).workload
    workload = workload.take(workload.gpus <= 64)
    balanced = read_config(arguments.data / "configs" / "0e4a51-bal.json")
    policies: dict[str, tuple[Mode, Config]] = {
        "elastic": ("elastic", balanced),
        "gang": ("gang", balanced),
        "gang-backfill-all": ("gang", balanced.replace(backfill="all")),
    }
    print("Milliseconds on 64 GPUs. Growth is the median over that of the first row.")
    print("policy             unfinished  quote p50  quote p99  growth  submit p50")
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.db or f"sqlite:///{folder}/quotes.db"
        with Database(url) as db, serve(url, "--no-run-studies") as server:
            for label, (mode, config) in policies.items():
                medians = []
                for count in arguments.jobs:
                    name = f"{label}-{count}"
                    asked = fill(db, name, workload.take(slice(count)), mode, config)
                    path, client = f"/v1/clusters/{name}", server.client
                    milliseconds(client, f"{path}/quotes", asked[0])  # Loads the cluster.
                    picks = np.random.default_rng(0).integers(count, size=arguments.quotes)
                    quotes = [milliseconds(client, f"{path}/quotes", asked[at]) for at in picks]
                    submits = [milliseconds(client, f"{path}/jobs", one) for one in asked[:20]]
                    medians.append(np.median(quotes))
                    print(
                        f"{label:19}{count:10,}{medians[-1]:11.1f}{np.quantile(quotes, 0.99):11.1f}"
                        f"{medians[-1] / medians[0]:7.1f}x{np.median(submits):12.1f}",
                        flush=True,
                    )
            if arguments.history:
                count, path = arguments.jobs[0], "/v1/clusters/learned/quotes"
                asked = fill_from_history(db, arguments.history, count)[: arguments.quotes + 1]
                _, *quotes = (milliseconds(server.client, path, request) for request in asked)
                median, p99 = np.quantile(quotes, [0.5, 0.99])
                print(f"{'learned, on a site':19}{count:10,}{median:11.1f}{p99:11.1f}")


if __name__ == "__main__":
    main()
