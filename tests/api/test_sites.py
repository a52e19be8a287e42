from queuetune.usecases.searching.worker import Worker
from tests.support.server import EXAMPLES, problem


def test_a_site_is_read_checked_and_kept_by_a_study(open_api):
    api = open_api()
    workload = api.upload(EXAMPLES / "sacct.txt")
    dump = {"files": (EXAMPLES / "slurm.txt").read_bytes()}
    read = api.client.post("/v1/sites/read", data={"scheduler": "slurm"}, files=dump).json()
    assert "Each user runs at most 6 jobs at once in QOS normal." in read["description"]
    file = {"file": read["file"].encode()}
    checked = api.client.post("/v1/sites/check", data={"workload": workload}, files=file).json()
    assert (checked["site"], checked["trust"]["policy"]) == (read["site"], "today")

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
