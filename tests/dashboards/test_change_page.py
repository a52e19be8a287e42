"""A whole change on its study's page."""

from playwright.sync_api import expect

from queuetune.simulator.model.config import Config
from queuetune.storage.database import Database
from queuetune.usecases.fronts.advise import advise
from queuetune.usecases.fronts.measuring import Inquiry
from tests.api.changes import study_of_caps, study_of_the_change
from tests.dashboards.visitor import MARKUP, assert_fits, assert_markup_is_inert, trace
from tests.support.server import serve


def test_a_change_is_shown_in_words_and_a_users_name_stays_text(visit, tmp_path):
    url = f"sqlite:///{tmp_path / 'change.db'}"
    with Database(url) as db:
        study_of_the_change(db)
    with serve(url, "--no-run-studies") as server:
        page = visit(server.url, "/studies/1?point=1", width=380).page
        expect(page.locator("#point-words .sentences li")).to_have_text(
            [
                "Jobs with a time limit of at most 2h get 1,000 priority points.",
                "All other jobs get 250 priority points.",
            ]
        )
        rules = page.locator("#point-words .limits")
        expect(rules).to_contain_text(
            "The jobs of queue long hold at most 50% of the GPUs at once, "
            "and a wider job is refused."
        )
        expect(rules).to_contain_text(": no limit, in place of ")
        expect(rules).to_contain_text(MARKUP)
        expect(page.locator("#breakdown tbody th").first).to_have_text("short")
        expect(page.locator("#points .change")).to_contain_text("2 queues, 1 held to 50%")
        assert "<img" not in trace(page, "Front")["hovertext"][0]
        assert_markup_is_inert(page)
        assert_fits(page)
        page.close()


def test_settings_alone_read_as_settings_and_a_teams_wait_works_like_any_metric(visit, tmp_path):
    team = "wait_of_über-1.x"
    with Database(tmp_path / "x.db") as db, serve(str(db), "--no-run-studies") as server:
        study_of_caps(db, objectives=f"{team},short_wait", preference="minimize wait")
        advised = advise(db, 1).point.id
        # As advice stores a change that it made from another.
        made = Inquiry(db, 1).point_of(Config(site={"limits": {"user": {"jobs": 11}}})).id
        page = visit(server.url, f"/studies/1?point={made}&compare={made},{advised}", 420).page
        expect(page.locator("#status")).to_contain_text("may vary caps")
        expect(page.locator("#searched-for code")).to_have_text("minimize wait")
        expect(page.locator("#point-words .limits")).to_contain_text("user: 11, in place of 4.")
        expect(page.locator("#comparison")).to_contain_text("Average wait of r_d_b_")
        expect(page.locator("#breakdown")).to_contain_text("Use over time")
        expect(page.locator("#advice-text th").nth(5)).to_contain_text("8, in place of 4.")
        assert "user cap 4→8 jobs" in "".join(trace(page, "Front")["hovertext"])
        for wrong in ("1 queue", "priority points", "arrival order"):
            expect(page.locator("#results")).not_to_contain_text(wrong)
        page.get_by_role("button", name="Slurm").click()
        expect(page.locator("#export-result .files")).to_contain_text("check.sh")

        page.get_by_label("Preference").fill("wait of Über-1.x <= 9h")
        page.keyboard.press("Enter")
        expect(page.locator("#answer .change")).to_contain_text("cap 4→8 jobs")
        expect(page.locator(".slider.set")).to_contain_text("Average wait of über-1.x≤ 9h")
        assert_fits(page)

        report = tmp_path / "report.html"
        report.write_text(server.client.get("/studies/1/report").text)
        page.close()
    page = visit(report.as_uri(), offline=True).page
    page.get_by_role("slider", name="Average wait of über-1.x").press("ArrowLeft")
    expect(page.locator("#answer")).to_contain_text(f"Read as: {team} ≤")
