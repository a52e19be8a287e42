"""Reviews of a cluster whose cap binds, month after month."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.base.errors import ConflictError
from queuetune.optimizer.review.differences import differences
from queuetune.storage.reviews import past_reviews
from queuetune.storage.tables import studies as studies_table
from queuetune.storage.workloads import add_workload
from queuetune.usecases.reviews.concluding import review_of
from queuetune.usecases.reviews.earlier import last_review
from queuetune.usecases.reviews.starting import queue_review
from tests.support import capped
from tests.support.months import recorded

SITE = capped.slurm(gpus=None, nodes=[{"count": 8, "gpus": 2}])
FEW = queuetune.SearchOptions(evaluations=6, vary="caps")
JARGON = re.compile(r"(?i)\bpoint \d|\bJCT|held.out|replica|\bp\d\d\b|_wait|stud(y|ies) \d")


def review(db, jobs, site=SITE, **more):
    return queuetune.review(db, jobs, capped.settings_on(site), FEW, **more)


def answers(found):
    said = {each.topic: each.answer for each in found.findings}
    assert not JARGON.search(" ".join([found.headline, *said.values()]))
    return said


@pytest.fixture(scope="module")
def march(tmp_path_factory):
    path, steps = tmp_path_factory.mktemp("march") / "q.db", []
    with queuetune.Database(path) as db:
        return path, review(db, recorded(SITE), name="march", on_step=steps.append), steps


@pytest.fixture
def first(march):
    return march[1]


@pytest.fixture
def db(march, tmp_path):
    with queuetune.Database(shutil.copy(march[0], tmp_path)) as copy:
        yield copy


def test_it_answers_a_director(march, first):
    said, gain = answers(first), first.advice.gain["avg_wait"]
    assert list(said) == ["waits", "advice", "capacity", "finish_times", "trust"]
    assert first.headline.endswith(f"cut the average wait by about {1 - gain.ratio:.0%}.")
    assert "Raise the user cap from 4 to 8 jobs." in said["advice"]
    assert first.explanation.ranked[0] == "cap"
    assert "8 nodes" in said["waits"]
    assert f"held for {first.backtest.scores.coverage:.0%}" in said["finish_times"]
    assert (first.follow_up, first.since_last, first.notices) == (None, None, ())
    assert len(set(march[2])) == 4


def test_it_says_that_jobs_in_reservations_were_left_out(db):
    jobs = recorded(SITE)
    start = float(jobs.submit_time[0])
    site = SITE.replace(reservations=[{"name": "class", "from": start, "until": start + 60}])
    jobs = replace(jobs, reservation=np.where(np.arange(len(jobs)) < 3, "class", ""))
    notices = review(db, jobs, site).explanation.notices
    assert "Left out 3 jobs that ran in the site's reservations." in notices


def test_the_export_goes_beside_the_page(db, first, tmp_path):
    folder = queuetune.write_review(db, first, tmp_path / "march.html")
    assert folder == tmp_path / f"march-change-{first.advice.point.id}"
    assert (folder / "install.sh").exists()
    page = (tmp_path / "march.html").read_text()
    assert f"{folder.name}/" in page
    assert not re.search(r"(src|href)=\"(?!#|data:)", page)


def test_a_file_in_the_exports_way_is_kept_and_the_page_says_so(db, first, tmp_path):
    own = tmp_path / f"march-change-{first.advice.point.id}" / "install.sh"
    own.parent.mkdir()
    own.write_text("mine")
    assert queuetune.write_review(db, first, tmp_path / "march.html") is None
    assert own.read_text() == "mine"
    assert "The change was not exported" in (tmp_path / "march.html").read_text()


def test_the_next_review_finds_the_change_in_the_site_and_follows_it_up(db, first, tmp_path):
    point = first.advice.point
    changed = point.config.applied_to(SITE)
    april = review(db, recorded(changed, 1), changed, name="april")
    said, last = answers(april), april.since_last
    assert (april.installed.point, april.follow_up.result) == (point.id, "came")
    assert said["follow_up"].startswith("Yes. The change was to raise the user cap from 4 to 8")
    assert (last.study, last.applied) == (first.study, True)
    assert last.now.mean_wait < last.then.mean_wait / 2
    assert "user cap 4→8 jobs" in said["since_last"]
    with db.read() as connection:
        starts = [row.warm_start for row in connection.execute(studies_table.select())]
    front = queuetune.get_front(db, first.study).front
    assert starts == [[], [x.config.to_dict() for x in sorted(front, key=lambda x: x.id)]]
    queuetune.write_review(db, april, tmp_path / "april.html")
    assert "Since the review of march" in (tmp_path / "april.html").read_text()


def test_a_change_that_was_said_to_be_installed_and_did_nothing_is_not_praised(db, first):
    april = review(db, recorded(SITE, 1), installed=first.advice.point.id)
    assert april.follow_up.result == "did_not_come"
    assert answers(april)["follow_up"].startswith("No.")


def test_advice_that_was_not_followed_is_recalled(db, first):
    april = review(db, recorded(SITE, 1), name="april")
    assert (april.installed, april.since_last.applied) == (None, False)
    assert "not known to have been applied: raise the user cap" in answers(april)["since_last"]


def test_the_last_review_is_an_earlier_one_of_the_same_cluster(db, first):
    def last(jobs, site=SITE):
        past = last_review(db, "march", jobs, capped.settings_on(site).resolved(jobs))
        return past and past.study

    strangers = {name: name.upper() for name in ("ana", "bo", "cy", "di")}
    assert last(recorded(SITE, 1)) == first.study
    assert last(recorded(SITE)) is None
    assert last(recorded(SITE, 1, strangers)) is None
    assert last(recorded(SITE, 1), capped.slurm(gpus=64)) is None
    assert last(recorded(SITE, 1), capped.kueue()) is None
    queuetune.delete_study(db, first.study)
    assert past_reviews(db) == []


def test_a_history_with_no_starts_is_explained_in_simulation_and_says_so(db, tmp_path):
    found = review(db, capped.bursts(), capped.kueue())
    said = answers(found)
    assert (found.simulated_waits, found.backtest) == (True, None)
    assert "these waits are simulated" in said["waits"]
    assert "cannot be checked" in said["trust"]
    assert found.explanation.ranked[0] == "cap"
    assert list(queuetune.write_review(db, found, tmp_path / "teams.html").glob("*.sh"))


def test_a_model_that_the_record_contradicts_advises_nothing(db, tmp_path):
    found = review(db, recorded(capped.slurm(limits={})))
    assert (found.advice.recommendation, found.headline[:14]) == ("unsure", "Change nothing")
    assert answers(found)["advice"].startswith("Not on this evidence.")
    assert queuetune.write_review(db, found, tmp_path / "page.html") is None


def test_a_queued_review_is_not_given_or_remembered_before_its_search(db, first):
    stored = add_workload(db, recorded(SITE, 1), "april")
    study = queue_review(db, stored.id, capped.settings_on(SITE), queuetune.SearchOptions())
    assert study.options.time_limit == 60
    with pytest.raises(ConflictError, match="still queued"):
        review_of(db, study.id)
    assert [each.study for each in past_reviews(db)] == [first.study]


def test_differences_of_two_fits_leave_out_their_guesses():
    fit = SITE.replace(fitted={"until": 0})
    other = {"priority": {"age": 5}, "nodes": [{"count": 10, "gpus": 2}]}
    assert differences(fit, fit.replace(**other)) == ["The cluster went from 8 nodes to 10 nodes."]
    assert "age weight" in differences(SITE, SITE.replace(**other))[1]
