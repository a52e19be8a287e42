import json
import threading

import pytest

from queuetune.api.middleware.bodies import MAX_BODY_MB
from queuetune.simulator.model.sites import field_types
from queuetune.usecases.searching.worker import Worker
from tests.support.server import EXAMPLES, TOKEN_ENV, bearer, problem, serve
from tests.traces.sites.large_inputs import COSTLY_YAML, chain_of_accounts, slurm_dump

TAKE_A_SITE = {
    "/v1/studies": ("POST", {"workload": 1}),
    "/v1/simulations": ("POST", {"workload": 1, "policy": "today"}),
    "/v1/backtests": ("POST", {"workload": 1}),
    "/v1/configs/1/export": ("POST", {}),
    "/v1/configs/1/export.zip": ("POST", {}),
    "/v1/clusters/main": ("PUT", {}),
}


def test_a_site_is_read_checked_and_kept_by_a_study(open_api):
    api = open_api()
    workload = api.upload(EXAMPLES / "sacct.txt")
    dump = {"files": (EXAMPLES / "slurm.txt").read_bytes()}
    read = api.client.post("/v1/sites/read", data={"scheduler": "slurm"}, files=dump).json()
    assert "Each user runs at most 6 jobs at once in QOS normal." in read["description"]
    file = {"file": read["file"].encode()}
    checked = api.client.post("/v1/sites/check", data={"workload": workload}, files=file).json()
    assert (checked["site"], checked["trust"]["policy"]) == (read["site"], "today")
    assert checked["not_modelled"] == read["site"]["not_modelled"] != []

    study = api.start_study(workload, site=read["site"], evaluations=16)
    Worker(api.database).run_next()
    api.finish(study)
    assert api.get(f"/v1/studies/{study}")["settings"]["site"] == read["site"]
    assert "today" in [x["name"] for x in api.get(f"/v1/studies/{study}/front")["baselines"]]


def test_a_site_is_fitted_alone_or_on_the_way(open_api):
    api = open_api()
    request = {"workload": api.upload(EXAMPLES / "sacct.txt"), "gpus": 32}
    fitted = api.client.post("/v1/sites/fit", json=request).json()
    run = api.client.post("/v1/simulations", json=request | {"site": "fit", "policy": "today"})
    assert (run.json()["settings"]["site"], run.json()["trust"]) == (
        fitted["site"],
        fitted["trust"],
    )
    study = api.start_study(**request, site="fit")
    assert api.get(f"/v1/studies/{study}")["settings"]["site"] == fitted["site"]


def test_bad_sites_are_refused(open_api):
    api = open_api()
    workload = api.upload(EXAMPLES / "jobs.csv")
    post = api.client.post
    assert "no recorded starts" in problem(post("/v1/sites/fit", json={"workload": workload}), 422)
    assert "Line 2" in problem(post("/v1/sites/check", files={"file": b"version: 1\ngpu: 4"}), 422)
    assert "gpus" in problem(post("/v1/studies", json={"workload": workload}), 422)
    other = {"workload": workload, "gpus": 8, "site": {"gpus": 4}}
    assert "has 4 GPUs" in problem(post("/v1/studies", json=other), 422)


def test_costly_sites_are_refused_by_a_real_server(tmp_path):
    deep = {"site": {"gpus": 8, "accounts": chain_of_accounts(1500)}}
    with serve(f"sqlite:///{tmp_path / 'q.db'}", "--no-run-studies", env=TOKEN_ENV) as server:
        send = server.client.request
        for path, (method, fields) in TAKE_A_SITE.items():
            assert "100 levels deep" in problem(send(method, path, json=fields | deep), 422)
            answer = send(method, path, json=fields | deep, headers=bearer("read"))
            problem(answer, 422 if "export" in path else 403)
        for text, cause in COSTLY_YAML.values():
            upload = {"file": text.encode()}
            assert cause in problem(send("POST", "/v1/sites/check", files=upload), 413)
        problem(send("POST", "/v1/sites/check", files=upload, headers=bearer("read")), 403)

        large = {"site": {"gpus": 8, "not_modelled": [" " * MAX_BODY_MB * 10**6]}}
        answer = send("POST", "/v1/configs/1/export", json=large, headers=bearer("read"))
        assert f"{MAX_BODY_MB} MB" in problem(answer, 413)
        flood = {"namespaces": [0] * 100_000, "site": {"gpus": 8, "nodes": [0] * 100_000}}
        errors = send("POST", "/v1/configs/1/export", json=flood).json()["errors"]
        assert {error["field"] for error in errors if error["field"][-1].isdigit()} == {
            "namespaces.0",
            "site.nodes.0",
        }
        many = {"site": {"nodes": [0] * 3_000_000}}
        assert "3,000,000 values" in problem(send("POST", "/v1/studies", json=many), 413)


@pytest.mark.parametrize("path", TAKE_A_SITE)
def test_a_site_is_validated_off_the_event_loop(open_api, monkeypatch, path):
    api, threads = open_api(), set()
    loop = api.client.portal.call(threading.get_ident)

    def seconds_in(text):
        threads.add(threading.get_ident())

    monkeypatch.setattr(field_types, "seconds_in", seconds_in)
    method, fields = TAKE_A_SITE[path]
    site = {"gpus": 8, "backfill": {"window": "soon"}}
    assert "7d" in problem(api.client.request(method, path, json=fields | {"site": site}), 422)
    assert threads
    assert loop not in threads


def test_a_site_is_read_with_a_further_gpu_resource(open_api):
    dump = b"kind: Queue\nmetadata: {name: lab}\nspec: {deserved: {habana.ai/gaudi: 16}}"
    form = {"scheduler": "volcano", "gpu_resources": "habana.ai/gaudi"}
    read = open_api().client.post("/v1/sites/read", data=form, files={"files": dump}).json()
    assert read["site"]["gpus"] == 16


def test_a_large_site_is_read_checked_and_studied(open_api):
    api = open_api()
    workload = api.upload(EXAMPLES / "sacct.txt")
    dump = {"files": slurm_dump(18_000).encode()}
    read = api.client.post("/v1/sites/read", data={"scheduler": "slurm"}, files=dump).json()
    checked = api.client.post("/v1/sites/check", files={"file": read["file"].encode()}).json()
    assert checked["site"] == read["site"]

    body = json.dumps({"workload": workload, "site": read["site"], "evaluations": 4}, indent=12)
    assert len(body) > MAX_BODY_MB * 10**6
    made = api.client.post(
        "/v1/studies", content=body, headers={"Content-Type": "application/json"}
    )
    Worker(api.database).run_next()
    api.finish(study := made.json()["id"])
    assert api.get(f"/v1/studies/{study}")["settings"]["site"] == read["site"]
