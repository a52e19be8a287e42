"""The front, events, queries and exports of a finished study."""

import csv
import io
import json
import zipfile

import pytest

from queuetune.api.downloads import download
from queuetune.usecases.searching.worker import Worker
from tests.support.server import EXAMPLES, SMALL_STUDY, problem, serve

QUERY = "/v1/studies/1/query"


def test_the_front_is_the_one_that_the_command_line_shows(finished, cli):
    front = finished.get("/v1/studies/1/front")
    shown = cli("show", 1, "--db", finished.database.url, "--json").json
    assert front["front"]
    assert (front["front"], front["baselines"]) == (shown["front"], shown["baselines"])
    assert finished.get(f"/v1/configs/{front['front'][0]['id']}") == front["front"][0]


def test_the_front_downloads_as_csv(finished):
    response = finished.client.get("/v1/studies/1/front.csv")
    assert response.headers["content-disposition"] == 'attachment; filename="study-1-front.csv"'
    rows = list(csv.DictReader(io.StringIO(response.text)))
    for point, row in zip(finished.get("/v1/studies/1/front")["front"], rows, strict=False):
        assert float(row["avg_jct"]) == point["metrics"]["avg_jct"]
    assert len(rows) > 1


def test_markup_and_formulas_in_names_stay_text(open_api):
    name = '=cmd|"/c calc"!A1<script>alert(1)</script>;\r\nX-Injected: 1'
    api = open_api()
    workload = api.upload(EXAMPLES / "jobs.csv", first_jobs=40, name=name)
    study = api.start_study(workload, name=name, gpus=32, evaluations=4)
    Worker(api.database).run_next()
    assert api.get(f"/v1/studies/{study}")["name"].startswith(name.splitlines()[0])
    for path in (f"/v1/studies/{study}/front.csv", "/v1/configs/1/export.zip?to=volcano"):
        response = api.client.get(path).raise_for_status()
        assert not any("script>" in value or "cmd" in value for value in response.headers.values())
        assert "x-injected" not in response.headers
    table = csv.reader(io.StringIO(api.client.get(f"/v1/studies/{study}/front.csv").text))
    assert not any(cell.startswith(("=", "+", "@")) for row in table for cell in row)
    header = download("", name + "θ.csv", "text/csv").headers["content-disposition"]
    assert header == 'attachment; filename="cmd-c-calc-A1-script-alert-1-script-X-Injected-1-.csv"'


def test_text_and_structured_queries_agree(finished):
    point = finished.get("/v1/studies/1/front")["front"][-1]["metrics"]
    error, fairness = point["avg_prederr"] + 1, round(point["avg_fairness"] - 0.01, 3)
    text = {"query": f"prederr ≤ {error}% and fairness ≥ θ", "params": {"θ": fairness}}
    bounds = [
        {"metric": "prederr", "op": "<=", "value": error},
        {"metric": "fairness", "op": ">=", "value": fairness},
    ]
    first, second = (
        finished.client.post(QUERY, json=body).json() for body in (text, {"query": {"and": bounds}})
    )
    assert first["best"]["metrics"]["avg_prederr"] <= error
    assert first["best"]["metrics"]["avg_fairness"] >= fairness
    assert first["best"] == second["best"]


def test_no_match_is_an_answer_and_a_bad_query_a_problem(finished):
    def ask(text):
        return finished.client.post(QUERY, json={"query": text})

    answer = ask("jct < 1s").json()
    assert (answer["best"], answer["matches"]) == (None, [])
    assert answer["nearest"]
    unbound = ask("fairness ≥ θ")
    assert "θ" in problem(unbound, 422)
    assert unbound.json()["parameters"][0]["metric"] == "avg_fairness"
    assert "2000" in problem(ask("jct < 1s or " * 200), 422)
    assert "16" in problem(ask("(" * 50 + "jct < 1s" + ")" * 50), 413)


@pytest.mark.parametrize("to", ["json", "volcano", "kueue", "slurm"])
def test_an_export_comes_whole_zipped_or_by_the_file(finished, to):
    options = f"to={to}&prefix=lab&namespaces=a&namespaces=b"
    files = finished.get(f"/v1/configs/1/export?{options}")["files"]
    archive = finished.client.get(f"/v1/configs/1/export.zip?{options}")
    with zipfile.ZipFile(io.BytesIO(archive.content)) as unpacked:
        assert {name: unpacked.read(name).decode() for name in unpacked.namelist()} == files
    name = min(files)
    single = finished.client.get(f"/v1/configs/1/export?{options}&file={name}")
    assert single.text == files[name]
    assert name in single.headers["content-disposition"]
    assert to == "json" or "lab-0" in "".join(files.values())


def test_a_posted_volcano_conf_is_merged(finished):
    conf = '# ours\nactions: "enqueue, allocate"\ntiers:\n- plugins:\n  - name: binpack\n'
    body = {"to": "volcano", "volcano_conf": conf}
    export = finished.client.post("/v1/configs/1/export", json=body).json()
    assert "capacity" in export["diff"]
    assert any("# ours" in text and "binpack" in text for text in export["files"].values())
    archive = finished.client.post("/v1/configs/1/export.zip", json=body)
    assert set(zipfile.ZipFile(io.BytesIO(archive.content)).namelist()) == set(export["files"])


def test_a_bad_export_request_says_what_there_is(finished):
    def refusal(query, status):
        return problem(finished.client.get(f"/v1/configs/1/export?{query}"), status)

    assert "volcano" in refusal("to=volcan", 422)
    assert "volcano_conf" in refusal("to=volcano&volcano_conf=x", 422)
    assert "lower-case" in refusal("to=kueue&prefix=%3Cb%3E", 422)
    assert "README.md" in refusal("to=kueue&file=../x", 404)


def read_events(lines):
    for line in lines:
        if line.startswith("event: "):
            yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))


def test_events_follow_a_study_that_another_process_runs(finished):
    with serve(str(finished.database.url), "--no-run-studies") as server:
        study, doomed = (server.start_study(1, **SMALL_STUDY) for _ in range(2))
        with server.client.stream("GET", f"/v1/studies/{study}/events") as stream:
            events = read_events(stream.iter_lines())
            (_, queued), (_, empty) = next(events), next(events)
            assert (queued["state"], empty["front"]) == ("queued", [])
            Worker(finished.database).run_next()
            rest = list(events)
        assert rest[-1] == ("end", {"state": "done"})
        assert dict(rest)["study"] == server.get(f"/v1/studies/{study}")
        assert dict(rest)["front"] == server.get(f"/v1/studies/{study}/front")

        with server.client.stream("GET", f"/v1/studies/{doomed}/events") as stream:
            server.client.delete(f"/v1/studies/{doomed}")
            assert list(read_events(stream.iter_lines()))[-1] == ("end", {"state": "deleted"})
