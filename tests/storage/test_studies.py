import pytest
from sqlalchemy import func, select, update
from sqlalchemy.exc import StatementError

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.storage import points, tables
from queuetune.storage.evidence import read_evidence
from queuetune.storage.ownership import Ownership
from queuetune.storage.presence import Presence
from queuetune.storage.tables import studies
from queuetune.usecases.fronts.results import dominated_metrics, get_front, get_point
from queuetune.usecases.searching.studies import (
    cancel_study,
    count_studies,
    delete_study,
    extend_study,
    get_study,
    list_studies,
    resume_study,
)
from tests.support.studies import STARVING, figures, finished_study, found, new_study, step


@pytest.fixture
def owner(db):
    with Presence(db) as presence:
        yield Ownership(db, new_study(db, owner=presence.token).id, presence.token)


def test_a_checkpoint_comes_back_exactly(owner):
    points = [found(0, figures(avg_jct=1 / 3, p99_jct=1e-300)), found(1, holdout=figures(x=2))]
    state = {"generator": 2**127 + 1, "genes": [0.1 + 0.2], "text": "θ"}
    owner.commit(step(points, state=state))
    saved = owner.checkpoint()
    assert (saved.points, saved.state) == (points, state)


def test_a_point_measured_again_keeps_its_id(db, owner):
    owner.commit(step([found(0), found(1)], front=[0, 1]))
    before = get_front(db, owner.study_id).front
    owner.commit(step([found(1, figures(avg_jct=7), figures(avg_jct=8)), found(2)], front=[1]))
    (after,) = get_front(db, owner.study_id).front
    assert (after.id, after.metrics, after.holdout) == (
        before[1].id,
        {"avg_jct": 7},
        {"avg_jct": 8},
    )
    assert get_point(db, after.id) == after
    assert not get_point(db, before[0].id).on_front


def test_a_step_that_fails_at_its_last_write_leaves_no_trace(db, owner):
    owner.commit(step([found(0)], front=[0], state={"generation": 1}))
    before = owner.checkpoint(), get_study(db, owner.study_id), get_front(db, owner.study_id)
    baselines = {"fcfs": (figures(avg_jct=1), None)}
    with pytest.raises((StatementError, OverflowError)):
        owner.commit(step([found(1)], [2**70], baselines, state={"generation": 2}))
    after = owner.checkpoint(), get_study(db, owner.study_id), get_front(db, owner.study_id)
    assert after == before


def test_what_a_query_measured_is_shown_but_hidden_from_the_search(db, owner):
    sampled = found(0, figures(exact=False, avg_prederr=4))
    owner.commit(step([sampled], front=[0]))
    (point,) = get_front(db, owner.study_id).front
    points.write_queried(db, point, figures(avg_prederr=6), figures(avg_prederr=7))
    shown = get_point(db, point.id)
    assert (shown.exact, shown.metrics, shown.holdout) == (
        True,
        {"avg_prederr": 6},
        {"avg_prederr": 7},
    )
    assert owner.checkpoint().points == [sampled]


def test_cached_figures_follow_the_database(db, owner):
    owner.commit(step([found(0), found(1)], front=[0]))
    _, before = read_evidence(db, owner.study_id)
    assert read_evidence(db, owner.study_id)[1] is before
    owner.commit(step([found(0, figures(avg_jct=5), figures(avg_jct=6)), found(2)], front=[2]))
    _, after = read_evidence(db, owner.study_id)
    assert after.searched.column("avg_jct").tolist() == [5, 101, 102]
    assert after.held_out == (after.searched.ids[0],)
    assert after.front == (after.searched.ids[2],)
    assert before.searched.column("avg_jct").tolist() == [100, 101]
    delete_study(db, owner.study_id)
    with pytest.raises(NotFoundError):
        read_evidence(db, owner.study_id)


def test_the_points_behind_the_front_are_sampled_evenly(db):
    evaluations = [figures(STARVING if n == 30 else None, avg_jct=n) for n in range(50)]
    study = finished_study(db, evaluations, front=[0])
    assert [each["avg_jct"] for each in dominated_metrics(db, study, 5)] == [10, 20, 40]


def test_cancel_then_resume(db):
    study = new_study(db).id
    assert cancel_study(db, study).state == cancel_study(db, study).state == "cancelled"
    assert resume_study(db, study).state == "queued"


def test_a_finished_study_can_only_be_extended(db):
    study = finished_study(db, [figures(avg_jct=1)] * 3)
    with pytest.raises(ConflictError, match="nothing to stop"):
        cancel_study(db, study)
    with pytest.raises(ConflictError, match="--evaluations"):
        resume_study(db, study)
    for nothing in ({}, {"evaluations": 0}, {"time_limit": float("nan")}, {"evaluations": 10**9}):
        with pytest.raises(InputError, match="evaluations"):
            extend_study(db, study, **nothing)
    assert get_study(db, study).state == "done"
    longer = extend_study(db, study, evaluations=10, time_limit=60)
    assert (longer.state, longer.options.evaluations) == ("queued", 13)
    assert longer.options.time_limit == 62


def test_a_running_study_is_neither_resumed_nor_extended(db, owner):
    with pytest.raises(ConflictError, match="is running"):
        resume_study(db, owner.study_id)
    with pytest.raises(ConflictError, match="is running"):
        extend_study(db, owner.study_id, evaluations=1)


def test_deleting_a_study_takes_its_results_and_no_others(db):
    baselines = {"fcfs": (figures(avg_jct=2), None)}
    kept, doomed = (finished_study(db, [figures(avg_jct=1)], baselines=baselines) for _ in "ab")
    old_point = get_front(db, doomed).front[0].id
    delete_study(db, doomed)
    with db.read() as connection:
        for table in (tables.points, tables.baselines):
            assert connection.scalar(select(func.count()).select_from(table)) == 1
    assert len(get_front(db, kept).front) == 1
    newer = finished_study(db, [figures(avg_jct=1)])
    assert newer > doomed
    assert get_front(db, newer).front[0].id > old_point


def test_studies_are_paged_and_counted(db):
    ids = [new_study(db).id for _ in range(3)]
    cancel_study(db, ids[0])
    page = list_studies(db, limit=2, offset=1)
    assert ([study.id for study in page.items], page.total) == ([ids[1], ids[0]], 3)
    assert count_studies(db) == {"queued": 2, "running": 0, "done": 0, "failed": 0, "cancelled": 1}


def test_an_unknown_id_is_not_found(db):
    for action in (get_study, get_front, get_point, cancel_study, resume_study, delete_study):
        for unknown in (1, 0, 2**70):
            with pytest.raises(NotFoundError, match=str(unknown)):
                action(db, unknown)


def test_a_stored_site_opens_although_it_is_past_the_limit_on_depth(db, owner):
    site = {"gpus": 8, "accounts": {f"a{n}": {"parent": f"a{n + 1}"} for n in range(1500)}}
    with db.write() as connection:
        connection.execute(update(studies).values(settings={"gpus": 8, "site": site}))
    settings = get_study(db, owner.study_id).settings
    assert len(settings.replace(lease=60).site.accounts) == 1500
    with pytest.raises(InputError, match="levels deep"):
        settings.replace(site=site)
