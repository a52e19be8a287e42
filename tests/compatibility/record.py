"""Records what this version stores, in a folder that every later version must be able to use.

    python -m tests.compatibility.record

Run it once for each release. Never change a folder after its version is released.
"""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.job import JobRequest, Report
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.traces import Trace, generate
from queuetune.traces.queues.queue_state import QueueState
from queuetune.usecases.fronts.export import export_point
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.results import get_point
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.past_jobs import ended_jobs, in_batches
from queuetune.usecases.live.setup import ClusterRequest
from queuetune.usecases.optimize import optimize
from queuetune.usecases.reviews.starting import review
from tests.support.histories import LIMIT, habits

ROOT = Path(__file__).resolve().parents[2]
# Not the installed version, which may still be the last release's, whose folder must stay.
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
QUERY = "prederr <= 5% and fairness >= 0.5"
NOW = 1_800_000_000.0
EVALUATIONS = 16
SITE = {
    "nodes": [{"count": 4, "gpus": 4, "type": "a100"}],
    "limits": {"user": {"jobs": 3}},
    "priority": {"age": 1000, "fair_share": 5000},
    "outages": [{"from": 90_000, "until": 99_000}],
}
BOUNDS = {"max_size", "max_gpus", "min_scaling"}


def record(folder):
    folder.mkdir()
    with Database(folder / "queuetune.db") as db:
        add_studies(db)
        best = query(db, 1, QUERY).best
        # The best point may be plain FIFO, which would leave most of the format unrecorded.
        points = [get_point(db, number) for number in range(1, EVALUATIONS + 1)]
        point = next(point for point in points if kinds_of_bound(point.config) == BOUNDS)
        add_cluster(db, point.id)
        add_site(db)
        answer = watched_answer(db)
        reviewed = add_review(db)
        change = export_point(db, reviewed["point"], "json").files["config.json"]
        (folder / "change.json").write_text(change)
        (folder / "config.json").write_text(export_point(db, point.id, "json").files["config.json"])
    with closing(sqlite3.connect(folder / "queuetune.db")) as connection:
        connection.execute("VACUUM")
    expected = {"query": QUERY, "best": best.id, "metrics": best.metrics, "now": NOW}
    expected["exported"] = {"id": point.id, "metrics": point.metrics}
    expected["watched"] = answer
    expected["review"] = reviewed
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


def kinds_of_bound(config):
    return {name for queue in config.queues for name in BOUNDS if getattr(queue, name) is not None}


def add_studies(db):
    """Study 1 is elastic and done. Study 2 is gang, and stopped after its first generation."""
    trace = Trace(generate("training", jobs=340, gpus=16, load=1.1))
    options = SearchOptions(evaluations=EVALUATIONS, generation_size=8)
    # So short a search does not come to every kind of bound by itself.
    bounded = {"weight": 4, "max_size": 10_000, "max_gpus": 4, "min_scaling": 0.9}
    start = Config(mode="elastic", queues=[bounded, {"weight": 1}])
    optimize(db, trace, Settings(gpus=16), options, name="training", warm_start=[start])

    def interrupt(study):
        if study.evaluations:
            raise KeyboardInterrupt

    gang = Settings(gpus=16, mode="gang", estimates="noisy", restart_cost=30)
    with suppress(KeyboardInterrupt):
        optimize(db, trace, gang, options, name="training", observer=interrupt)


def add_cluster(db, point_id):
    """Job 1 is finished, job 2 is running, and job 3 waits for job 2."""
    earlier = Clusters(db, clock=lambda: NOW - 100)
    earlier.set_up("lab", ClusterRequest(gpus=16, config=point_id))
    earlier.submit("lab", JobRequest(gpus=2, duration=100, user="ada"))
    earlier.submit("lab", JobRequest(gpus=8, duration=3600, key="long"))
    earlier.submit("lab", JobRequest(gpus=1, duration=60, dependencies=(2,)))
    for job in (1, 2):
        earlier.report("lab", job, Report(event="started"))
    Clusters(db, clock=lambda: NOW).report("lab", 1, Report(event="finished"))


def add_site(db):
    """Study 3 is on a site. Cluster `watched` mirrors its queue, and has learned from its past."""
    jobs, site = habits(340), Site.parse(SITE)
    optimize(db, jobs, Settings(site=site), SearchOptions(evaluations=8), name="habits")
    clusters = Clusters(db, clock=lambda: NOW)
    clusters.set_up("watched", ClusterRequest(site=site))
    for batch in in_batches(ended_jobs(jobs.take(slice(80)))):
        clusters.add_history("watched", batch)
    clusters.learn("watched")
    job = {"gpus": 16, "time_limit": LIMIT, "submitted": NOW - 60}
    running = job | {"id": 1, "user": "bob", "state": "running", "started": NOW - 60}
    queue = QueueState(jobs=[running, job | {"id": 2, "user": "ada"}], scheduler="slurm")
    clusters.take_queue("watched", queue)


def add_review(db):
    """Study 4 is the review of a site whose cap is plainly too tight, so the advice raises it."""
    site = Site.parse({"nodes": [{"count": 16, "gpus": 4}], "limits": {"user": {"jobs": 2}}})
    jobs, settings = habits(900), Settings(site=site, estimates="limit")
    today = Simulator(jobs, settings).run("today", predict=False)
    history = replace(jobs, recorded_start=today.start)
    found = review(db, history, settings, SearchOptions(evaluations=EVALUATIONS), name="reviewed")
    point = found.advice.point
    assert point, found.headline
    assert point.config.site, point.config
    return {
        "study": found.study,
        "point": point.id,
        "config": point.config.to_dict(),
        "metrics": point.metrics,
        "topics": [finding.topic for finding in found.findings],
    }


def watched_answer(db):
    (job,) = Clusters(db, clock=lambda: NOW).eta("watched", "2").jobs
    return job.model_dump(include={"predicted_finish", "p90_finish", "why"})


if __name__ == "__main__":
    destination = Path(__file__).with_name(VERSION)
    shutil.rmtree(destination, ignore_errors=True)
    record(destination)
    print(f"Wrote {destination}.")
