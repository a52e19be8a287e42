"""What any released version stored must still work. record.py makes each version's folder."""

import json
import shutil
from pathlib import Path

import pytest

from queuetune.scheduler.job import QuoteRequest, Report
from queuetune.simulator.analysis.metric_names import RETIRED
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import format_metric
from queuetune.storage.database import Database
from queuetune.storage.reviews import past_reviews
from queuetune.storage.tables import studies
from queuetune.storage.workloads import add_workload, get_workload, load_workload
from queuetune.traces import read_config
from queuetune.usecases.fronts.export import export_point
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.report import write_report
from queuetune.usecases.fronts.results import get_point
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.optimize import resume
from queuetune.usecases.reviews.concluding import review_of
from queuetune.usecases.reviews.page import write_review
from queuetune.usecases.searching.studies import get_study, list_studies, study_split
from tests.compatibility.record import BOUNDS, NOW, SITE, VERSION, kinds_of_bound, watched_answer

VERSIONS = sorted(path.parent.name for path in Path(__file__).parent.glob("*/queuetune.db"))
WITH_REVIEWS = [name for name in VERSIONS if name not in ("0.1.0", "0.2.0")]


@pytest.fixture(params=VERSIONS)
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "copy")


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def db(folder):
    with Database(folder / "queuetune.db") as database:
        yield database


def test_this_version_is_recorded():
    assert VERSION in VERSIONS


def test_its_studies_are_listed_queried_and_reported(db, expected, tmp_path):
    assert [study.state for study in list_studies(db).items][-2:] == ["cancelled", "done"]
    best = query(db, 1, expected["query"]).best
    assert (best.id, best.metrics) == (expected["best"], expected["metrics"])
    assert "training" in write_report(db, 1, tmp_path / "report.html").read_text()


def test_its_jobs_load_and_are_not_stored_twice(db):
    stored, jobs = get_workload(db, 1), load_workload(db, 1)
    assert (len(jobs), jobs.gpu_seconds) == (stored.jobs, stored.gpu_seconds)
    assert not jobs.has("account")
    assert add_workload(db, jobs, stored.name, reuse=True) == stored


def test_its_configuration_file_gives_the_same_figures(db, folder, expected):
    config = read_config(folder / "config.json")
    exported = expected["exported"]
    assert config == get_point(db, exported["id"]).config
    assert kinds_of_bound(config) == BOUNDS
    metrics = study_split(db, 1).search.evaluate(config).metrics
    stored = {name: value for name, value in exported["metrics"].items() if name not in RETIRED}
    assert {name: metrics[name] for name in stored} == pytest.approx(stored, abs=1e-6)


def test_its_studies_are_resumed_and_extended(db):
    assert 0 < get_study(db, 2).evaluations < 16
    assert resume(db, 2).front
    assert resume(db, 1, evaluations=4).front
    ended = [(study.state, study.evaluations) for study in list_studies(db).items]
    assert ended[-2:] == [("done", 16), ("done", 20)]


def test_its_cluster_goes_on(db, expected):
    clusters = Clusters(db, clock=lambda: expected["now"] + 60)
    states = [clusters.job("lab", job).state for job in (1, 2, 3)]
    assert states == ["finished", "running", "blocked"]
    clusters.report("lab", 2, Report(event="finished"))
    assert clusters.job("lab", 3).state == "waiting"
    assert clusters.accuracy("lab").scored == 2


@pytest.mark.parametrize("folder", [name for name in VERSIONS if name != "0.1.0"], indirect=True)
def test_its_site_and_what_its_watched_cluster_learned_are_whole(db, expected):
    assert get_study(db, 3).settings.site == Site.parse(SITE)
    assert query(db, 3, "jct <= 1x today").best
    assert watched_answer(db) == pytest.approx(expected["watched"], abs=1)
    asked = QuoteRequest(gpus=1, user="ada", time_limit=20_000)
    assert Clusters(db, clock=lambda: NOW).quote("watched", asked).p90_basis == "learned"


@pytest.mark.parametrize("folder", WITH_REVIEWS, indirect=True)
def test_its_change_of_settings_is_whole_and_gives_the_same_figures(db, folder, expected):
    recorded = expected["review"]
    point = get_point(db, recorded["point"])
    assert point.config.site
    assert point.config.to_dict()["site"] == recorded["config"]["site"]
    assert point.config == read_config(folder / "change.json")
    assert point.metrics == recorded["metrics"]
    # Prediction errors may come from a sample, and later versions may learn better.
    waits = {name: value for name, value in point.metrics.items() if name.endswith("_wait")}
    metrics = study_split(db, point.study).search.evaluate(point.config).metrics
    assert {name: metrics[name] for name in waits} == pytest.approx(waits, abs=1e-6)
    assert {"install.sh", "uninstall.sh"} <= set(export_point(db, point.id, "slurm").files)


@pytest.mark.parametrize("folder", WITH_REVIEWS, indirect=True)
def test_its_review_is_remembered_and_opens_with_every_part(db, expected, tmp_path):
    recorded = expected["review"]
    assert past_reviews(db) == [(recorded["study"], "change", recorded["point"])]
    review = review_of(db, recorded["study"])
    assert None not in (review.explanation, review.capacity, review.backtest)
    assert {finding.topic for finding in review.findings} >= set(recorded["topics"])
    write_review(db, review, tmp_path / "review.html")
    assert "reviewed" in (tmp_path / "review.html").read_text()


@pytest.mark.parametrize("folder", ["0.2.0"], indirect=True)
def test_a_study_of_a_retired_metric_is_still_shown(db, cli, folder, tmp_path):
    options = get_study(db, 1).options.replace(objectives=("avg_jct", "coverage"))
    with db.write() as connection:
        connection.execute(studies.update().values(options=options.model_dump(mode="json")))
    kept = get_point(db, query(db, 1, "coverage >= 0.5").best.id).metrics["coverage"]
    assert format_metric("coverage", kept) in cli("show", 1, "--db", folder / "queuetune.db").out
    assert "90% times kept" in write_report(db, 1, tmp_path / "report.html").read_text()
