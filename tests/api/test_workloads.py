import gzip

from tests.support.server import EXAMPLES, problem

TRACE = EXAMPLES / "jobs.csv"


def test_an_upload_says_what_inspect_says(open_api, cli):
    api = open_api()
    response = api.client.post(
        "/v1/workloads", files={"file": ("march.csv.gz", gzip.compress(TRACE.read_bytes()))}
    )
    workload, inspected = response.json(), cli("inspect", TRACE, "--json").json
    assert response.status_code == 201
    assert workload["name"] == "march.csv.gz"
    for figure in ("jobs", "gpu_seconds", "span_seconds", "skipped"):
        assert workload["summary"][figure] == inspected[figure]
    assert api.get(response.headers["location"]) == workload


def test_read_options_are_form_fields(open_api, tmp_path):
    api = open_api()
    trace = tmp_path / "odd.csv"
    trace.write_text("at,chips,took\n0,2,1\n10,4,2\n20,8,3\n")
    fields = {"map": ["submit_time=at", "gpus=chips", "duration=took:min"], "first_jobs": 2}
    workload = api.get(f"/v1/workloads/{api.upload(trace, name='odd', **fields)}")
    assert (workload["name"], workload["gpu_seconds"]) == ("odd", 2 * 60 + 4 * 120)


def test_a_browsers_empty_fields_count_as_left_out(open_api):
    empty = ("name", "first_jobs", "date_order", "since", "map", "users")
    parts = [f'name="{name}"\r\n\r\n' for name in empty] + [
        'name="speedups"; filename=""\r\nContent-Type: application/octet-stream\r\n\r\n',
        f'name="file"; filename="jobs.csv"\r\n\r\n{TRACE.read_text()}',
    ]
    body = "".join(f"--x\r\nContent-Disposition: form-data; {part}\r\n" for part in parts)
    response = open_api().client.post(
        "/v1/workloads",
        content=body + "--x--\r\n",
        headers={"Content-Type": "multipart/form-data; boundary=x"},
    )
    assert (response.status_code, response.json().get("name")) == (201, "jobs.csv"), response.text


def test_curves_make_studies_elastic(open_api):
    api = open_api()
    studies = [
        api.start_study(api.upload(TRACE, curves), gpus=32)
        for curves in (None, EXAMPLES / "speedups.csv")
    ]
    modes = [api.get(f"/v1/studies/{study}")["settings"]["mode"] for study in studies]
    assert modes == ["gang", "elastic"]


def test_a_bad_upload_is_refused_and_stores_nothing(open_api):
    api = open_api()
    post = api.client.post
    assert "gpus" in problem(post("/v1/workloads", files={"file": b"submit_time,x\n1,2\n"}), 422)
    assert "file=@" in problem(post("/v1/workloads", data={"name": "no file"}), 422)
    assert "file=@" in problem(post("/v1/workloads", data={"file": str(TRACE)}), 422)
    misspelt = post("/v1/workloads", files={"file": TRACE.read_bytes()}, data={"frist_jobs": 1})
    assert "frist_jobs" in problem(misspelt, 422)
    assert api.get("/v1/workloads")["total"] == 0


def test_lists_are_paged_newest_first(open_api):
    api = open_api()
    ids = [api.upload(TRACE, first_jobs=jobs) for jobs in (1, 2, 3)]
    pages = [api.get(f"/v1/workloads?limit=2&offset={offset}") for offset in (0, 2, 4)]
    assert [[item["id"] for item in page["items"]] for page in pages] == [ids[:0:-1], ids[:1], []]
    assert {page["total"] for page in pages} == {3}
    problem(api.client.get("/v1/workloads?limit=0"), 422)


def test_a_workload_can_be_deleted_once_no_study_uses_it(finished):
    delete = finished.client.delete
    problem(delete("/v1/workloads/1"), 409)
    assert delete("/v1/studies/1").status_code == delete("/v1/workloads/1").status_code == 204
    for gone in ("workloads/1", "studies/1", "studies/1/front", "studies/1/events", "configs/1"):
        problem(finished.client.get(f"/v1/{gone}"), 404)


def test_a_receipt_takes_back_only_what_nobody_else_uploaded_or_uses(open_api):
    api = open_api()

    def upload(jobs, **fields):
        fields = {"first_jobs": jobs, "reuse": True, **fields}
        response = api.client.post("/v1/workloads", files={"file": TRACE.read_bytes()}, data=fields)
        return response.json()["id"], response.headers.get("x-receipt")

    def stored():
        return [item["id"] for item in api.get("/v1/workloads")["items"]]

    first, receipt = upload(5)
    assert upload(5, replaces=receipt) == (first, receipt)
    other, _ = upload(6, replaces="0" * len(receipt))
    assert stored() == [other, first]
    second, receipt = upload(7, replaces=receipt)
    assert stored() == [second, other]
    api.start_study(second, gpus=32)
    third, _ = upload(8, replaces=receipt)
    assert stored() == [third, second, other]

    shared, receipt = upload(9)
    assert upload(9) == (shared, None)
    assert upload(9, replaces=receipt) == (shared, None)
    last, _ = upload(10, replaces=receipt)
    assert stored() == [last, shared, third, second, other]
