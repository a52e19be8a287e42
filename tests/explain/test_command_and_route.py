from tests.support.server import EXAMPLES, TOKENS, bearer, problem, serve_here

SACCT = EXAMPLES / "sacct.txt"


def test_the_command_leads_with_sentences_and_writes_a_page(cli, tmp_path):
    outcome = cli("explain", SACCT, "--short", "1h", "--out", tmp_path / "why.html")
    assert (outcome.code, outcome.out.split()[:2]) == (0, ["Jobs", "waited"])
    for words in ("What would help", "Short jobs (limit up to 1h)", "Cluster full"):
        assert words in outcome.out
    assert "taken to have 32 GPUs" in outcome.err
    assert "Time limits against run times" in (tmp_path / "why.html").read_text()


def test_bad_input_is_one_message(cli, tmp_path):
    (site := tmp_path / "site.yaml").write_text("{version: 1, gpus: 32}")
    for words, *arguments in (
        ("no recorded starts", EXAMPLES / "jobs.csv"),
        ("no recorded starts", EXAMPLES / "jobs.csv", "--site", "fit"),
        ("gpus", SACCT, "--gpus", 0),
        ("has 32 GPUs, not 8", SACCT, "--gpus", 8, "--site", site),
        ("--short", SACCT, "--short", "soon"),
        ("above 0", SACCT, "--short", 0),
    ):
        outcome = cli("explain", *arguments)
        assert (outcome.code, outcome.out) == (2, "")
        assert words in outcome.err.splitlines()[-1]


def test_the_route_agrees_with_the_command_and_a_reader_may_see_the_page(cli, tmp_path):
    with serve_here(tmp_path / "api.db") as api:
        workload, no_starts = api.upload(SACCT), api.upload(EXAMPLES / "jobs.csv")
        answer = api.client.post("/v1/explanations", json={"workload": workload, "gpus": 40})
        assert answer.json() == cli("explain", SACCT, "--gpus", 40, "--json").json
        refused = api.client.post("/v1/explanations", json={"workload": no_starts})
        assert "no recorded starts" in problem(refused, 422)
    with serve_here(tmp_path / "api.db", read_tokens=[TOKENS["read"]]) as api:
        page, fit, empty = (
            api.client.get(f"/workloads/{path}", headers=bearer("read"))
            for path in (workload, f"{workload}?site=fit", no_starts)
        )
        assert ("Causes over time" in page.text, "Fit a site too" in page.text) == (True, False)
        assert (fit.status_code, empty.status_code) == (403, 200)
        assert "no recorded starts" in empty.text
