"""A whole change on its study's page."""

from playwright.sync_api import expect

from queuetune.storage.database import Database
from tests.api.changes import study_of_the_change
from tests.dashboards.visitor import MARKUP, assert_fits, assert_markup_is_inert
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
        rules = page.locator("#point-words p.muted").first
        expect(rules).to_contain_text(
            "The jobs of queue long hold at most 50% of the GPUs at once."
        )
        expect(rules).to_contain_text(": no limit, in place of ")
        expect(rules).to_contain_text(MARKUP)
        expect(page.locator("#breakdown tbody th").first).to_have_text("short")
        assert_markup_is_inert(page)
        assert_fits(page)
        page.close()
