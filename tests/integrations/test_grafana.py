"""The dashboard's queries, run by a real Prometheus that scrapes a real server."""

import json
import re

import httpx2
import pytest

from tests.integrations.parts import INTEGRATIONS, ME, OTHER
from tests.support.daemons import daemon, is_listening, missing_programs
from tests.support.server import TOKENS, bearer
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs("prometheus")), reason="needs Prometheus"),
]

DASHBOARD = json.loads((INTEGRATIONS / "grafana.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}
JOBS = "When jobs will start and finish"
PORT = 20_990  # The network is our own.


@pytest.fixture(scope="module")
def prometheus(server, tmp_path_factory):
    """With the shipped configuration, and its last job once more for the private cluster."""
    folder = tmp_path_factory.mktemp("prometheus")
    (folder / "token").write_text(TOKENS["read"])
    text = (INTEGRATIONS / "prometheus.yml").read_text()
    text += text[text.rindex("  - job_name") :].replace("main", "private")
    for sample, ours in (
        ("https", "http"),
        ("queuetune.example.org", f"'{server.url.removeprefix('http://')}'"),
        ("/etc/prometheus/queuetune-token", str(folder / "token")),
    ):
        text = text.replace(sample, ours)
    (folder / "prometheus.yml").write_text("global: {scrape_interval: 2s}\n" + text)
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append(f"--web.listen-address=127.0.0.1:{PORT}")
    address = f"http://127.0.0.1:{PORT}/api/v1"
    with httpx2.Client(base_url=address, trust_env=False, timeout=120) as client:

        def scraped():
            found = is_listening(PORT) and client.get("/query", params={"query": "up == 1"})
            return found and found.is_success and len(found.json()["data"]["result"]) == 3

        with daemon(folder, command, scraped):
            yield client


def filled(query, cluster, user=".*"):
    return query.replace("$cluster", cluster).replace("$user", user)


def table(prometheus, title, cluster="main", **variables):
    """Each target's values, by their labels. It waits, since a scrape may have run out of time."""

    def values(target):
        query = {"query": filled(target["expr"], cluster, **variables)}
        found = prometheus.get("/query", params=query).raise_for_status().json()["data"]["result"]
        return {tuple(one["metric"].values()): float(one["value"][1]) for one in found}

    def read():
        up = {"query": "min(min_over_time(up[3s])) == 1"}
        found = [values(target) for target in PANELS[title]["targets"]]
        return prometheus.get("/query", params=up).json()["data"]["result"] and found

    return wait_until(read)


def test_every_query_has_an_answer_and_only_the_jobs_are_private(prometheus):
    for title in PANELS:
        assert all(table(prometheus, title)), title
        assert any(table(prometheus, title, "private")) == (title != JOBS), title


def test_the_panels_show_what_the_server_says(server, prometheus):
    def get(route):
        return server.client.get(f"/v1/clusters/main/{route}", headers=bearer("read")).json()

    accuracy, waiting = get("accuracy"), get("eta?job=3")["jobs"][0]
    for title, value in {
        "GPUs in use": 4,
        "Running": 1,
        "Waiting": 2,
        "Times are": 0,
        "Typical error": accuracy["typical_error"],
        "90% time kept": accuracy["p90_coverage"],
        "90% time / real": accuracy["p90_width"],
    }.items():
        assert table(prometheus, title) == [{(): pytest.approx(value)}], title
    names = PANELS[JOBS]["transformations"][-1]["options"]["renameByName"]
    titles = (names[f"Value #{target['refId']}"] for target in PANELS[JOBS]["targets"])
    columns = dict(zip(titles, table(prometheus, JOBS), strict=True))
    assert set(columns["Likely finish"]) == {("2", OTHER), ("3", ME)}
    for title, field in {"Likely start": "predicted_start", "90% finish by": "p90_finish"}.items():
        assert columns[title]["3", ME] == pytest.approx(1000 * waiting[field], abs=1000)
    assert {key for x in table(prometheus, JOBS, user=ME) for key in x} == {("3", ME)}


def test_the_variables_list_the_clusters_and_their_users(prometheus):
    listed = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        found = prometheus.get(f"/label/{label}/values", params={"match[]": filled(series, "main")})
        listed[variable["name"]] = set(found.json()["data"])
    assert listed == {"cluster": {"main", "private"}, "user": {ME, OTHER}}
