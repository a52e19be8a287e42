import json

import httpx2
import optuna
import optuna_dashboard
import pytest

from queuetune.base.errors import ConflictError, InputError
from queuetune.optimizer.engines.optuna_storage import to_optuna
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES
from queuetune.simulator.model.config import Config
from tests.support.searches import run_search, small_split

OBJECTIVES = DEFAULT_OBJECTIVES


@pytest.fixture(scope="module", params=["elastic", "gang"])
def written(request, tmp_path_factory):
    record = run_search(small_split(mode=request.param), evaluations=12)
    url = f"sqlite:///{tmp_path_factory.mktemp('optuna') / 'optuna.db'}"
    to_optuna(list(record.points.values()), OBJECTIVES, url, "ours")
    assert len(optuna.load_study(study_name="ours", storage=url).trials) == 12
    return record, url


def test_optuna_finds_the_same_front(written):
    record, url = written
    study = optuna.load_study(study_name="ours", storage=url)
    assert {tuple(trial.values) for trial in study.best_trials} == {
        tuple(trial.evaluation.metrics[name] for name in OBJECTIVES) for trial in record.front
    }
    for theirs in study.trials:
        config = record.points[theirs.number].config
        assert Config.parse(json.loads(theirs.user_attrs["config"])) == config
        assert theirs.params["queues"] == len(config.queues)
        assert theirs.params["weight_0"] == config.queues[0].weight


def test_optuna_dashboard_opens_it(written):
    record, url = written
    transport = httpx2.WSGITransport(optuna_dashboard.wsgi(url))
    with httpx2.Client(transport=transport, base_url="http://localhost") as client:
        (listed,) = client.get("/api/studies").json()["study_summaries"]
        detail = client.get(f"/api/studies/{listed['study_id']}").json()
    assert detail["objective_names"] == list(OBJECTIVES)
    assert detail["directions"] == ["minimize", "minimize", "maximize"]
    assert len(detail["trials"]) == len(record.points)
    assert set(record.last.front) <= {trial["number"] for trial in detail["best_trials"]}


def test_an_existing_study_is_never_overwritten(written):
    record, url = written
    with pytest.raises(ConflictError, match="another name"):
        to_optuna([record.points[0]], OBJECTIVES, url, "ours")
    assert len(optuna.load_study(study_name="ours", storage=url).trials) == 12


@pytest.mark.parametrize("url", ["optuna.db", "sqlite:////no/such/folder/optuna.db"])
def test_a_bad_url_names_the_remedy(url):
    with pytest.raises(InputError, match=r"sqlite:///optuna\.db"):
        to_optuna([], OBJECTIVES, url, "ours")
