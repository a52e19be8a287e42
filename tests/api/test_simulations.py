from tests.support.server import problem, serve_here


def simulate(api, **request):
    return api.client.post("/v1/simulations", json=request)


def test_a_stored_point_and_a_baseline_give_their_stored_figures_again(finished):
    front = finished.get("/v1/studies/1/front")
    point, baseline = front["front"][0], front["baselines"][1]
    for stored, request in (
        (point, {"config": point["id"]}),
        (point, {"config": point["config"]}),
        (baseline, {"policy": baseline["name"]}),
    ):
        again = simulate(finished, study=1, **request).json()
        assert (again["metrics"], again["holdout"]) == (stored["metrics"], stored["holdout"])


def test_a_workload_can_be_tried_on_another_cluster(finished):
    small, large = (
        simulate(finished, workload=1, gpus=gpus, policy="fcfs", metrics=["p75_jct"]).json()
        for gpus in (32, 1000)
    )
    assert large["metrics"]["avg_wait"] == 0 < small["metrics"]["avg_wait"]
    assert large["metrics"]["p75_jct"] < small["metrics"]["p75_jct"]


def test_an_unclear_request_is_refused(finished):
    def refusal(**request):
        return problem(simulate(finished, **request), 422)

    assert "study or workload" in refusal(study=1, workload=1, policy="easy")
    assert "policy or config" in refusal(study=1)
    assert "Leave out gpus" in refusal(study=1, gpus=8, policy="easy")
    assert "gpus" in refusal(workload=1, policy="easy")
    assert "fcfs" in refusal(study=1, policy="lottery")


def test_a_run_past_the_limit_is_refused(finished, monkeypatch):
    monkeypatch.setattr("queuetune.api.routes.simulations.MAX_EFFORT", 10)
    problem(simulate(finished, study=1, config=1), 413)


def test_a_comparison_holds_what_ifs_against_today_and_counts_nodes(finished, monkeypatch):
    def compared(**request):
        request = {"workload": 1, "baselines": [], **request}
        return finished.client.post("/v1/comparisons", json=request)

    found = compared(
        site={"gpus": 32},
        configs={"shorter": {"site": {"max_time": "4h"}}},
        sites={"large": {"gpus": 1000}},
        nodes_for="wait <= 0.5x today",
    ).json()
    assert found["what_ifs"]["today on large"]["gain"]["avg_wait"]["point"] == 0
    assert "chains" in found["what_ifs"]["shorter"]["notices"][-1]
    assert found["nodes_needed"]["count"] > 0
    same = compared(installed=1, configs={"again": 1}).json()
    assert same["what_ifs"]["again"]["gain"]["avg_jct"]["ratio"] == 1
    assert "Give bounds" in problem(compared(gpus=32, nodes_for=""), 422)
    monkeypatch.setattr("queuetune.api.routes.simulations.MAX_EFFORT", 100)
    problem(compared(gpus=32, nodes_for="wait <= 1h"), 413)


def test_from_a_real_trace_to_a_posted_query_and_back(shared, cli, tmp_path):
    philly, url = shared / "data/philly", f"sqlite:///{tmp_path / 'philly.db'}"
    trace = (philly / "0e4a51.csv", "--gpus", 64, "--speedups", philly / "speedups.csv")
    study = cli("optimize", *trace, "--evaluations", 96, "--db", url, "--json").json["study"]
    query = {"query": "prederr ≤ 5% and fairness ≥ θ", "params": {"θ": 0.8}}
    with serve_here(url) as api:
        best = api.client.post(f"/v1/studies/{study}/query", json=query).json()["best"]
        export = api.client.get(f"/v1/configs/{best['id']}/export?to=json&file=config.json")
    assert best["metrics"]["avg_prederr"] <= 5
    assert best["metrics"]["avg_fairness"] >= 0.8

    config = tmp_path / "config.json"
    config.write_bytes(export.raise_for_status().content)
    again = cli("simulate", "--study", study, "--config", config, "--db", url, "--json").json
    assert (again["metrics"], again["holdout"]) == (best["metrics"], best["holdout"])
