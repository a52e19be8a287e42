"""The dashboard's routes, without a browser. tests/dashboards drives the pages."""

from queuetune.dashboards.assets import fingerprint, get_asset
from tests.support.server import EXAMPLES, TOKENS, bearer, problem

PAGES = {
    "/": "All studies",
    "/studies/1": "What do you need?",
    "/clusters": 'href="/clusters/main"',
    "/clusters/main": "<h1>main</h1>",
    "/pages/lists": 'href="/studies/1"',
    "/pages/workloads/1": "What was read from jobs.csv",
    "/pages/sample.csv": "submit_time",
    "/pages/studies/1/status": "48 evaluations",
    "/pages/studies/1/front": '"highlights"',
    "/pages/studies/1/answer?query=queues<=3": '"front_matches"',
    "/pages/studies/1/advice": '"recommendation"',
    "/studies/1/brief": "How far to trust this",
    "/pages/studies/1/points/1": '"sentence"',
    "/pages/studies/1/points/1/breakdown": "Who gains and who loses",
    "/pages/clusters/main": '"queues"',
    "/studies/1/report": "What you will really get",
}


def test_pages_and_their_parts_need_a_token(finished, open_api):
    assert finished.client.put("/v1/clusters/main", json={"gpus": 4}).status_code == 200
    client = open_api(read_tokens=[TOKENS["read"]]).client
    for path, content in PAGES.items():
        assert "needs a token" in problem(client.get(path), 401), path
        response = client.get(path, headers=bearer("read"))
        assert (response.status_code, content in response.text) == (200, True), path


def test_static_files_are_compressed_and_kept_only_under_their_own_version(open_api):
    client = open_api().client
    current = client.get(f"/static/{fingerprint()}/plotly.min.js")
    assert current.text == get_asset("plotly.min.js").text
    assert current.num_bytes_downloaded < len(current.content) / 2
    assert "immutable" in current.headers["cache-control"]
    older = client.get("/static/older/common/dom.js", headers={"Accept-Encoding": "identity"})
    assert older.headers["cache-control"] == "no-store"
    assert "content-encoding" not in older.headers
    assert "no file named" in problem(client.get("/static/older/assets.py"), 404)


def test_a_missing_study_gives_a_page_that_says_so(open_api):
    response = open_api().client.get("/studies/7", headers={"Accept": "text/html"})
    assert response.status_code == 404
    assert "There is no study 7. It may have been deleted." in response.text


def test_the_report_downloads_as_a_file(finished):
    response = finished.client.get("/studies/1/report")
    assert response.headers["content-disposition"] == 'attachment; filename="study-1.html"'
    assert 'src="/static' not in response.text
    assert "What you will really get" in response.text


def test_long_lists_come_in_pages(finished):
    for number in range(20):
        finished.start_study(1, gpus=32, name=f"later {number}")
    newest, oldest = (finished.client.get(path).text for path in ("/", "/?studies=20"))
    assert 'href="?studies=20"' in newest
    assert ('href="/studies/1"' in newest, 'href="/studies/1"' in oldest) == (False, True)
    past_the_end = finished.client.get("/?studies=40&workloads=20").text
    assert "21 to 21 of 21" in past_the_end
    assert 'href="/workloads/1"' in past_the_end
    for _ in range(21):
        finished.upload(EXAMPLES / "jobs.csv")
    assert (
        'href="?workloads=20&amp;studies=0"'
        in finished.client.get("/?workloads=20&studies=20").text
    )
    finished.client.put("/v1/clusters/main", json={"gpus": 4})
    assert 'href="/clusters/main"' in finished.client.get("/clusters?offset=50").text
