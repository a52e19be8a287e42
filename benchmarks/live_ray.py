"""A workload run on a real Ray with logical GPUs, against its simulation.

Start-up overhead is measured first, on other jobs. Run it under scripts/loopback-only.
"""

import argparse
import tempfile
import time
from typing import Any

import numpy as np

from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from tests.support.kernels import load_pool_kernels
from tests.support.ray_cluster import ray_cluster
from tests.support.ray_server import serve_on_ray
from tests.support.server import Server
from tests.support.waiting import wait_until

GPUS = 8
PROBES = 12
CLUSTER = "/v1/clusters/benchmark"
# Far from every job's size, so that the overhead moves none to another queue in the simulation.
CONFIG = Config.parse({"queues": [{"weight": 3, "max_size": 15}, {"weight": 1}]})


def draw(jobs: int, load: float, seed: int) -> Workload:
    rng = np.random.default_rng(seed)
    large = rng.permutation(jobs) < 0.3 * jobs
    gpus = rng.choice([1, 2], jobs) * np.where(large, 2, 1)
    duration = np.where(large, rng.uniform(8, 14, jobs), rng.uniform(1, 4, jobs)).round(2)
    gaps = rng.exponential(np.mean(gpus * duration) / (GPUS * load), jobs)
    return Workload.from_columns(np.cumsum(gaps) - gaps[0], gpus, duration=duration)


def run_on_ray(server: Server, workload: Workload) -> list[dict[str, Any]]:
    began, ids = time.monotonic(), []
    for submit, gpus, duration in zip(
        workload.submit_time, workload.gpus, workload.duration, strict=True
    ):
        time.sleep(max(began + submit - time.monotonic(), 0))
        body = {"gpus": gpus, "duration": duration, "command": ["sleep", str(duration)]}
        ids.append(server.client.post(f"{CLUSTER}/jobs", json=body).raise_for_status().json()["id"])
    wait_until(lambda: not server.get(f"{CLUSTER}/jobs?state=unfinished")["total"], 600, pause=1)
    jobs = [server.get(f"{CLUSTER}/jobs/{id_}") for id_ in ids]
    assert all(job["state"] == "finished" and job["attempts"] == 1 for job in jobs), jobs
    return jobs


def overhead(jobs: list[dict[str, Any]]) -> float:
    """How much longer than its command a job keeps its GPUs, on average."""
    held = [job["ended"] - job["last_scheduled"] - job["spec"]["duration"] for job in jobs]
    return float(np.mean(held))


def simulated_jct(workload: Workload, extra: float) -> float:
    longer = Workload.from_columns(
        workload.submit_time, workload.gpus, duration=workload.duration + extra
    )
    return Simulator(longer, Settings(gpus=GPUS)).evaluate(CONFIG).metrics["avg_jct"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=64)
    parser.add_argument("--load", type=float, default=1.2, help="before the overhead")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    load_pool_kernels()
    workload = draw(arguments.jobs, arguments.load, arguments.seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        ray_cluster(cpus=2, gpus=GPUS) as ray,
        serve_on_ray(f"{folder}/live.db", ray.address) as server,
    ):
        body = {"gpus": GPUS, "backend": "ray", "config": CONFIG.to_dict()}
        server.client.put(CLUSTER, json=body).raise_for_status()
        # These wait for the dispatcher to connect, and use up the workers that Ray starts ahead.
        run_on_ray(server, Workload.from_columns([0, 0], [1, 1], duration=[0.1, 0.1]))
        measured = overhead(run_on_ray(server, draw(PROBES, arguments.load, arguments.seed + 1)))
        jobs = run_on_ray(server, workload)

    actual = np.mean([job["ended"] - job["submitted"] for job in jobs])
    print(f"{len(jobs)} jobs on {GPUS} logical GPUs: avg_jct {actual:.2f} s on Ray")
    for label, extra in (
        (f"the overhead of {PROBES} earlier jobs", measured),
        ("the overhead of these jobs", overhead(jobs)),
        ("no overhead", 0.0),
    ):
        simulated = simulated_jct(workload, extra)
        print(
            f"simulated with {label:32}({extra:.2f} s a job) {simulated:6.2f} s;"
            f" Ray is off by {actual / simulated - 1:+.1%}"
        )


if __name__ == "__main__":
    main()
