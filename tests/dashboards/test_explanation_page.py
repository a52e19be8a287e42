"""Why jobs waited: as a file, and as a workload's page."""

from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

import queuetune
from queuetune.dashboards.rendering import render
from queuetune.storage.workloads import add_workload
from tests.dashboards.visitor import MARKUP, assert_fits, assert_markup_is_inert
from tests.support.server import EXAMPLES, serve

TRACE = EXAMPLES / "sacct.txt"


def test_the_file_fits_a_phone_and_keeps_names_as_text(visit, tmp_path):
    jobs = queuetune.read_trace(TRACE).workload
    jobs = replace(jobs, user=MARKUP + jobs.user, qos=np.full(len(jobs), MARKUP))
    site = {"gpus": 32, "qos": {MARKUP: {"user": {"jobs": 2}, "total": {"gpus": 20}}}}
    found = queuetune.explain(jobs, site=site, priced=False)
    page = render("explanation.html", title=MARKUP, explanation=found, stand_alone=True)
    (path := tmp_path / "why.html").write_text(page, "utf-8")
    page = visit(path.as_uri(), width=360, offline=True).page
    expect(page.locator(".why-plot > svg")).to_have_count(4)
    expect(page.locator(".why-levers")).to_contain_text(f"20 GPUs for QOS {MARKUP}")
    assert_markup_is_inert(page)
    assert_fits(page)


def test_the_list_leads_to_a_workloads_page_where_its_size_can_be_corrected(visit, tmp_path):
    with queuetune.Database(url := f"sqlite:///{tmp_path / 'one.db'}") as db:
        add_workload(db, queuetune.read_trace(TRACE), "last month")
    with serve(url, "--no-run-studies") as server:
        page = visit(server.url).page
        page.get_by_role("link", name="last month").click()
        expect(page.get_by_label("GPUs in the cluster")).to_have_value("32")
        expect(page.locator(".why-causes")).to_contain_text("Cluster full")
        page.get_by_label("GPUs in the cluster").fill("320")
        page.get_by_role("button", name="Explain again").click()
        expect(page.locator(".why-lead")).to_contain_text("320 GPUs")
        expect(page.locator(".why-causes")).not_to_contain_text("Cluster full")
