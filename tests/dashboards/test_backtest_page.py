from playwright.sync_api import expect

import queuetune
from queuetune.api.routes import backtests
from queuetune.dashboards.backtest_page import backtest_page
from tests.dashboards.visitor import MARKUP, assert_fits, assert_markup_is_inert, drop, trace
from tests.support.histories import GPUS, habits
from tests.support.server import EXAMPLES, problem, serve, serve_here


def test_the_page_plots_the_calibration_offline_and_keeps_names_as_text(visit, tmp_path):
    result = queuetune.backtest(habits(120), GPUS)
    path = tmp_path / "backtest.html"
    path.write_text(backtest_page(result, MARKUP, stand_alone=True), "utf-8")
    page = visit(path.as_uri(), width=380, offline=True).page
    expect(page.locator("h1")).to_have_text(f"Backtest of {MARKUP}")
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(result.scores.cells())
    expect(page.locator(".legendtext").get_by_text("Finishes")).to_be_visible()
    kept = trace(page, "Finishes", ".plot")["y"]
    assert kept[-1] == float(f"{100 * result.scores.coverage:.5g}")
    assert_markup_is_inert(page)
    assert_fits(page)


def uploaded(api, folder):
    with (folder / "jobs.csv").open("w") as file:
        queuetune.write_trace(habits(60), file)
    return api.upload(folder / "jobs.csv")


def test_an_uploaded_history_is_backtested_from_the_home_page(visit, tmp_path):
    with serve(f"sqlite:///{tmp_path}/x.db", "--no-run-studies") as server:
        uploaded(server, tmp_path)
        page = visit(server.url, "/").page
        page.get_by_role("link", name="Backtest predictions").click()
        page.get_by_label("GPUs in the cluster").fill(str(GPUS))
        page.get_by_role("button", name="Run the backtest").click(timeout=300_000)
        expect(page.locator(".facts")).to_contain_text("60 jobs on 16 GPUs")
        expect(page.locator(".legendtext").get_by_text("Finishes")).to_be_visible()
        page.reload()
        expect(page.locator(".facts")).to_contain_text("60 jobs on 16 GPUs")

        drop(page, {"site.yaml": "version: 1\ngpus: 24\n"})
        expect(page.locator("#site-words")).to_contain_text("24 GPUs")
        page.get_by_role("button", name="Run the backtest").click()
        expect(page.locator(".facts")).to_contain_text("60 jobs on 24 GPUs")
        expect(page.locator("#scores")).to_contain_text("the given site")


def test_no_backtest_is_offered_without_starts_and_a_refusal_keeps_the_form(tmp_path):
    (path := tmp_path / "wide.csv").write_text("submit,start,gpus,duration\n0,1,8,9\n1,2,8,9\n")
    with serve_here(tmp_path / "x.db") as api:
        without, wide = map(api.upload, (EXAMPLES / "jobs.csv", path))
        pages = "".join(api.client.get(x).text for x in ("/", "/workloads/1", "/workloads/2"))
        assert [pages.count(f"/workloads/{x}/backtest") for x in (without, wide)] == [0, 2]
        asked = api.client.get(f"/workloads/{without}/backtest?gpus=32").text
        assert ("has no start times" in asked, "Run the backtest" in asked) == (True, False)
        refused = api.client.get(f"/workloads/{wide}/backtest?gpus=4").text
        assert ("fit on 4 GPUs" in refused, "Run the backtest" in refused) == (True, True)


def test_the_route_gives_the_librarys_scores_and_refuses_a_huge_history(tmp_path, monkeypatch):
    with serve_here(tmp_path / "x.db") as api:
        request = {"workload": uploaded(api, tmp_path), "gpus": GPUS}
        scores = api.client.post("/v1/backtests", json=request).json()["scores"]
        assert scores == queuetune.backtest(habits(60), GPUS).scores.model_dump()
        monkeypatch.setattr(backtests, "MAX_JOBS", 59)
        assert "queuetune backtest" in problem(api.client.post("/v1/backtests", json=request), 413)
