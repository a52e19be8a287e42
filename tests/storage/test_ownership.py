import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import pytest

from queuetune.storage.ownership import (
    MAX_TAKEOVERS,
    Ownership,
    OwnershipLostError,
    claim_next,
    record_death,
)
from queuetune.storage.presence import Presence, is_present
from queuetune.usecases.searching.studies import (
    cancel_study,
    delete_study,
    get_study,
    interrupted_studies,
    resume_study,
)
from tests.support.studies import found, new_study, step
from tests.support.waiting import wait_until

DEAD = 12345


def test_presence_lasts_while_it_is_open(db, tmp_path):
    with Presence(db) as presence:
        assert is_present(db, presence.token)
        assert is_present(db, presence.token), "asking must not free the lock"
        assert not is_present(db, DEAD)
    wait_until(lambda: not is_present(db, presence.token))
    assert not list(tmp_path.glob("*owner*"))


def test_the_oldest_study_is_claimed_first_and_a_live_owner_keeps_it(db):
    first, second = new_study(db).id, new_study(db).id
    with Presence(db) as one, Presence(db) as other:
        assert claim_next(db, one.token).study_id == first
        assert claim_next(db, other.token).study_id == second
        assert claim_next(db, other.token) is None
        assert get_study(db, first).state == "running"
        assert interrupted_studies(db) == []


@pytest.mark.parametrize("former_owner", [None, DEAD], ids=["queued", "interrupted"])
def test_racing_workers_never_share_a_study(db, former_owner):
    studies = [new_study(db, owner=former_owner).id for _ in range(12)]
    together = Barrier(6)

    def claim_all(presence):
        together.wait()
        return [each.study_id for each in iter(lambda: claim_next(db, presence.token), None)]

    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        claims = pool.map(claim_all, [stack.enter_context(Presence(db)) for _ in range(6)])
        assert sorted(study for claimed in claims for study in claimed) == studies


def test_an_owner_taken_for_dead_can_write_no_more(db):
    former = Ownership(db, new_study(db, owner=DEAD).id, DEAD)
    former.commit(step([found(0)]))
    assert interrupted_studies(db) == [former.study_id]
    with Presence(db) as presence:
        heir = claim_next(db, presence.token)
        with pytest.raises(OwnershipLostError):
            former.commit(step([found(1)]))
        with pytest.raises(OwnershipLostError):
            former.release("failed")
        assert heir.checkpoint().points == [found(0)]
        assert get_study(db, heir.study_id).state == "running"


@pytest.mark.parametrize("stop", [cancel_study, delete_study])
def test_stopping_a_study_shuts_its_owner_out(db, stop):
    with Presence(db) as presence:
        owner = Ownership(db, new_study(db, owner=presence.token).id, presence.token)
        stop(db, owner.study_id)
        with pytest.raises(OwnershipLostError):
            owner.commit(step([found(0)]))


def test_a_hung_owner_is_replaced_by_cancel_and_resume(db):
    with Presence(db) as hung, Presence(db) as fresh:
        former = Ownership(db, new_study(db, owner=hung.token).id, hung.token)
        cancel_study(db, former.study_id)
        resume_study(db, former.study_id)
        claim_next(db, fresh.token).commit(step([found(0)]))
        with pytest.raises(OwnershipLostError):
            former.commit(step([found(0)]))


def test_a_study_that_kills_every_owner_fails_unless_it_gets_further(db):
    study = new_study(db, owner=DEAD).id
    for _ in range(MAX_TAKEOVERS - 1):
        owner = claim_next(db, DEAD)
    owner.commit(step([found(0)]))
    for _ in range(MAX_TAKEOVERS - 1):
        assert claim_next(db, DEAD)
    assert claim_next(db, DEAD) is None
    assert get_study(db, study).state == "failed"
    assert "died in the same step" in get_study(db, study).error
    assert "memory" not in get_study(db, study).error
    assert resume_study(db, study).error is None


def test_a_failed_study_counts_only_the_deaths_of_its_last_step(db):
    study = new_study(db, owner=DEAD).id
    record_death(db, DEAD, -signal.SIGBUS)
    claim_next(db, DEAD).commit(step([found(0)]))
    for status in (-signal.SIGKILL, -signal.SIGSEGV, -signal.SIGSEGV, 1, None):
        record_death(db, DEAD if status else DEAD + 1, status or -signal.SIGHUP)
        claim_next(db, DEAD)
    assert get_study(db, study).error.startswith(
        "5 processes in a row died in the same step: 2 with SIGSEGV (Segmentation fault), "
        "1 with SIGKILL (Killed), 1 with exit status 1, 1 with no record of how."
    )
    resume_study(db, study)
    while claim_next(db, DEAD):
        pass
    assert "How is not known" in get_study(db, study).error
